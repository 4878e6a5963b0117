"""The evaluate, score, compare and plot commands, on the stored demo run."""

import json
import math
import shutil

import pytest
from files import write_corpus
from processes import get_stdout, run_semdraft

from semdraft_tf import Corpus, demo_corpus

CORPUS = Corpus.from_pairs(list(demo_corpus("test"))[:60])
PNG_SIGNATURE = b"\x89PNG"


@pytest.mark.slow
def test_evaluate_command_reports_probes_and_missing_words(demo_run, tmp_path, command):
    def run_evaluate(*flags):
        test_paths = write_corpus(tmp_path, CORPUS)
        return json.loads(command("evaluate", demo_run, "--test", *test_paths, "--json", *flags))

    metrics = run_evaluate("--probe", "--refine", 1)
    assert {"kl", "kl_refined", "cosine", "bleu_z_zeroed", "bleu_z_shuffled"} < set(metrics)
    assert metrics["bleu"] > 90 > 70 > run_evaluate("--missing-words", 0.3)["bleu"] > 10
    result = run_semdraft("evaluate", demo_run, "--missing-words", 30)
    assert result.returncode == 1
    assert b"from 0 to 1" in result.stderr


def test_score_command_matches_search_and_reports_long_lines(demo_model, demo_run, tmp_path):
    sources = CORPUS.columns()[0][:2]
    (best,), (other,) = demo_model.translate_n_best(sources, 1)
    pairs = [(sources[0], best.text), ("dog " * 500, "Hund"), ("", ""), (sources[0], other.text)]
    test_paths = write_corpus(tmp_path, Corpus.from_pairs(pairs))
    result = run_semdraft("score", demo_run, "--test", *test_paths)
    correct, too_long, empty, incorrect = map(float, get_stdout(result).splitlines())
    assert (correct, empty) == (pytest.approx(best.score, abs=1e-3), 0)
    assert incorrect < correct - 3
    assert math.isnan(too_long)
    assert b"1 of 4 lines" in result.stderr


def test_compare_command_prints_and_saves_table_and_plots(demo_run, tmp_path):
    shutil.copy(demo_run / "checkpoints" / "step-400.keras", tmp_path / "early.keras")
    test_paths = write_corpus(tmp_path, CORPUS)
    result = run_semdraft("compare", "early.keras", demo_run, "--test", *test_paths, cwd=tmp_path)
    output_directory = tmp_path / "comparisons" / "1"
    assert get_stdout(result) == (output_directory / "comparison.md").read_text()
    early_scores, final_scores = json.loads((output_directory / "comparison.json").read_text())[
        "systems"
    ]
    assert (early_scores["name"], early_scores["relative_time"]) == ("early.keras", 1)
    assert final_scores["bleu"] > max(early_scores["bleu"], 90)
    assert [file.read_bytes()[:4] for file in output_directory.glob("*.png")] == [
        PNG_SIGNATURE,
        PNG_SIGNATURE,
    ]


def test_plot_command_writes_png_and_rejects_existing_path(demo_run, tmp_path):
    get_stdout(run_semdraft("plot", demo_run, "--to", tmp_path / "curves.png"))
    assert (tmp_path / "curves.png").read_bytes().startswith(PNG_SIGNATURE)
    assert (
        b"must be a new" in run_semdraft("plot", demo_run, "--to", tmp_path / "curves.png").stderr
    )
