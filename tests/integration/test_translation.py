"""A trained model through Python and the command line."""

import subprocess
import sys

import pytest
from files import write_corpus
from processes import get_stdout, run_semdraft
from sample_sources import EDGE_CASES, SOURCES

from semdraft_tf import demo_corpus, load
from semdraft_tf.inference import engines
from semdraft_tf.inference.compiled_search import CALLS_BEFORE_COMPILING, WIDTHS


def test_evaluate_report_labels_each_metric(demo_run, tmp_path):
    files = write_corpus(tmp_path, demo_corpus("valid"))
    report = get_stdout(run_semdraft("evaluate", demo_run, "--test", *files, "--beam", 1))
    for label in ("sacreBLEU", "tok:13a", "chrF", "tokenised BLEU", "moses-de", "200 sentences"):
        assert label in report


def test_translate_command_matches_python(demo_model, demo_run):
    lines = SOURCES + EDGE_CASES
    texts = demo_model.translate(lines)
    result = run_semdraft("translate", demo_run, stdin="\n".join(lines).encode())
    assert get_stdout(result) == "".join(text + "\n" for text in texts)
    assert result.stderr == b""


def test_only_empty_lines_give_empty_translations(demo_model):
    assert [bool(text) for text in demo_model.translate(EDGE_CASES)] == [
        bool(x.strip()) for x in EDGE_CASES
    ]
    assert demo_model.translate([]) == []
    assert demo_model.translate(["", " "]) == ["", ""]


def test_paragraph_translation_joins_sentence_translations(demo_model):
    sentences = demo_model.translate(SOURCES)
    actual = demo_model.translate([SOURCES[0], " ".join(SOURCES * 4), SOURCES[1]])
    assert actual == [sentences[0], " ".join(sentences * 4), sentences[1]]
    assert demo_model.translate([" ".join(SOURCES[:2])]) == [" ".join(sentences[:2])]


def test_translation_is_independent_of_order_and_batch(demo_model):
    lines = SOURCES[:10] + EDGE_CASES
    expected = demo_model.translate(lines)
    assert demo_model.translate(lines[::-1]) == expected[::-1]
    assert [demo_model.translate([line])[0] for line in lines] == expected


@pytest.mark.slow
def test_repeated_single_sentences_are_compiled_and_track_weight_changes(demo_run):
    model = load(demo_run)
    compiled = model.get_engine(n_best=2).compiled_search.functions
    lines = [*SOURCES, *EDGE_CASES, *("the dog " * count for count in range(1, 50))]
    expected = model.translate_n_best(lines, 2)
    model.translate_n_best(lines[:1], 2)
    assert not compiled
    for _ in range(CALLS_BEFORE_COMPILING):
        model.translate_n_best(lines[:1], 2)
    for line, hypotheses in zip(lines, expected, strict=True):
        (actual,) = model.translate_n_best([line], 2)
        assert actual == [(text, pytest.approx(score, abs=1e-3)) for text, score in hypotheses]
    assert compiled
    assert compiled.keys() <= set(WIDTHS)

    model.decoder.final_norm.gain.assign(model.decoder.final_norm.gain / 2)
    ((single, _),), ((batched, _), _) = (model.translate_n_best(lines[:n], 2) for n in (1, 2))
    assert single.score == pytest.approx(batched.score, abs=1e-3)
    assert single.score < expected[0][0].score - 1


def test_partitioned_matmuls_match_unpartitioned_result(demo_run, monkeypatch):
    monkeypatch.setattr(engines, "MAX_WEIGHT_COUNT", 0)
    monkeypatch.setattr(engines, "count_parallel_parts", lambda: 2)
    model = load(demo_run)
    for line, (best,) in zip(EDGE_CASES, model.translate_n_best(EDGE_CASES, 1), strict=True):
        assert model.translate_n_best([line], 1) == [[(best.text, pytest.approx(best.score, 1e-4))]]
    assert model.get_engine()._translate_in_parts.experimental_get_tracing_count() == 1


def test_bfloat16_search_matches_float32_within_tolerance(demo_model):
    float32, bfloat16 = (
        [best for (best,) in demo_model.translate_n_best(SOURCES, 1, precision=precision)]
        for precision in ("float32", "bfloat16")
    )
    assert bfloat16 != float32
    assert bfloat16 == [(text, pytest.approx(score, abs=0.1)) for text, score in float32]


def test_translate_command_with_n_best_prints_ranked_rows(demo_model, demo_run):
    stdin = "\n".join(SOURCES[:2]).encode()
    output = get_stdout(run_semdraft("translate", demo_run, "--n-best", 3, stdin=stdin))
    line_numbers, scores, texts = zip(
        *(row.split("\t") for row in output.splitlines()), strict=True
    )
    assert line_numbers == ("1", "1", "1", "2", "2", "2")
    assert float(scores[0]) > float(scores[1]) > float(scores[2])
    assert list(texts[::3]) == demo_model.translate(SOURCES[:2])


def test_translate_command_prints_each_line_before_end_of_input(demo_model, demo_run):
    command = [sys.executable, "-m", "semdraft_tf", "translate", demo_run]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cli:
        for source in SOURCES[:2]:
            cli.stdin.write(source.encode() + b"\n")
            assert cli.stdout.readline().decode() == demo_model.translate([source])[0] + "\n"
    assert cli.returncode == 0


def test_translate_command_stops_at_line_with_invalid_utf8(demo_run):
    result = run_semdraft("translate", demo_run, stdin=b"The dog sees a cat.\nK\xfche\n")
    assert (result.returncode, result.stdout.count(b"\n")) == (1, 1)
    assert b"standard input, line 2" in result.stderr
