"""The data flags of `train` and `evaluate`."""

import json
import types

import pytest
from processes import get_stdout, run_python, run_semdraft

from semdraft_tf import Config, demo_corpus
from semdraft_tf.cli.main import create_parser
from semdraft_tf.cli.scoring_data import load_test_corpus


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--train", "extra-cell.tsv"], "extra-cell.tsv, line 301"),
        (["--train", "b.csv", "--valid", "c.csv"], "opposite orders"),
        (["--train", "a.csv", "--columns", "en", "de", "fr"], "one source and one target"),
        (["--train", "a.csv", "--columns", "0", "1"], "counts from 1"),
        (["--train", "a.csv", "--split", "test"], "goes with --dataset"),
        (["--languages", "de", "en"], "require --train or --dataset"),
    ],
)
def test_bad_data_is_rejected_before_tensorflow_is_imported(tmp_path, flags, message):
    (tmp_path / "extra-cell.tsv").write_text("Yes.\tJa.\n" * 300 + "No.\tNein.\tNon.\n")
    (tmp_path / "a.csv").write_text("en,de,fr\nYes.,Ja.,Oui.\n")
    (tmp_path / "b.csv").write_text("de,en\nJa.,Yes.\n")
    (tmp_path / "c.csv").write_text("en,de\nYes.,Ja.\n")
    command = ["-X", "importtime", "-m", "semdraft_tf", "train", *flags, "--out", "run"]
    result = run_python(*command, cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr.decode().splitlines()[-1]
    assert b"tensorflow" not in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.fixture
def engine_inputs(monkeypatch):
    """Replaces the model with an engine that records its sources and scores by length."""
    inputs = []

    def translate_lines(lines):
        inputs.extend(lines)
        return [[("translation", 0.0)] for _ in lines], {}

    engine = types.SimpleNamespace(
        translate_with_errors=translate_lines,
        score=lambda sources, targets: list(map(len, sources)),
    )
    loader = types.SimpleNamespace(
        config=Config.from_preset("tiny"),
        load=lambda: types.SimpleNamespace(get_engine=lambda: engine),
    )
    for module in ("score", "translate"):
        monkeypatch.setattr(f"semdraft_tf.cli.{module}.ModelLoader", lambda options: loader)
    return inputs


@pytest.mark.usefixtures("engine_inputs")
def test_score_prints_a_line_for_blank_and_skipped_rows(command, tmp_path):
    (tmp_path / "a.tsv").write_text("en\tde\nYes.\tJa.\n\nA\tb\tc\nNo.\tNein.\n\n")
    output = command("score", tmp_path, "--test", tmp_path / "a.tsv", "--skip-bad-rows")
    assert output.split() == ["4.0000", "0.0000", "nan", "3.0000"]


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_translate_passes_lines_unchanged_without_endings(command, engine_inputs, line_ending):
    lines = [" A\tdog.", "", "Cafe\u0301\u2028x "]
    output = command("translate", "run", stdin="\ufeff" + line_ending.join(lines) + line_ending)
    assert (engine_inputs, output) == (lines, "translation\n" * 3)


@pytest.mark.parametrize(
    ("header", "flags", "expected"),
    [
        ("English,Chinese", [], "zh"),
        ("zh-CN,en", ["--languages", "en", "zh-CN"], "zh"),
        ("Target (JA),Source (EN)", [], "ja"),
        ("src,tgt", ["--columns", "src", "tgt"], "en"),
    ],
)
def test_loaded_target_language_is_normalized(tmp_path, header, flags, expected):
    (tmp_path / "a.csv").write_text(f"{header}\nYes.,Ja.\n")
    options = create_parser().parse_args(["evaluate", "run", "--test", f"{tmp_path}/a.csv", *flags])
    assert load_test_corpus(options, "run", Config.from_preset("tiny").model)[1] == [expected]


def test_evaluate_concatenates_several_test_tables(demo_run, tmp_path):
    pairs = list(demo_corpus("test"))[:10]
    records = [json.dumps({"translation": {"de": de, "en": en}}) for en, de in pairs]
    (tmp_path / "a.jsonl").write_text("\n".join(records))
    (tmp_path / "b.tsv").write_text("de\ten\n" + "".join(f"{de}\t{en}\n" for en, de in pairs))
    flags = ["--test", "a.jsonl", "--test", "b.tsv", "--languages", "en", "de", "--json"]
    metrics = json.loads(get_stdout(run_semdraft("evaluate", demo_run, *flags, cwd=tmp_path)))
    assert metrics["sentences"] == 20
    assert metrics["bleu"] > 50
    assert "moses-de" in metrics["tokenised_bleu_signature"]
