"""Tests of `compare`, its metrics, and the plots."""

import json
import re
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt
from processes import get_stdout, run_python

from semdraft_tf import (
    Config,
    InputError,
    compare,
    demo_corpus,
    plot_attention,
    plot_curves,
)
from semdraft_tf.evaluation import timing
from semdraft_tf.evaluation.breakdown import compute_bleu_by_length, compute_end_accuracy
from semdraft_tf.evaluation.significance import compute_p_value

SOURCES, REFERENCES = (column[:60] for column in demo_corpus("test").columns())
PNG_SIGNATURE = b"\x89PNG"


def truncate_references(indices):
    """Return `REFERENCES` with the last two words removed from the lines at `indices`."""
    return [
        " ".join(text.split()[:-2]) if i in indices else text for i, text in enumerate(REFERENCES)
    ]


def compute_p_values(*texts):
    return compute_p_value("bleu", *texts), compute_p_value("chrf", *texts)


def test_compute_p_value_matches_sacrebleu_command(tmp_path):
    texts = {
        "ref": REFERENCES,
        "a": truncate_references(range(10)),
        "b": truncate_references(range(8, 22)),
    }
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    flags = ["ref", "-i", "a", "b", "-m", "bleu", "chrf", "--paired-bs", "-f", "text"]
    output = get_stdout(run_python("-m", "sacrebleu", *flags, cwd=tmp_path))
    expected = list(map(float, re.findall(r"\(p = ([\d.]+)\)", output)))
    assert list(compute_p_values(texts["a"], texts["b"], REFERENCES)) == pytest.approx(
        expected, abs=1e-4
    )
    assert min(expected) > 0.05


def test_compute_p_value_is_one_for_equal_outputs_and_small_for_different():
    assert compute_p_values(truncate_references([1]), truncate_references([1]), REFERENCES) == (
        1,
        1,
    )
    assert max(compute_p_values(REFERENCES, truncate_references(range(40)), REFERENCES)) < 0.002


def test_compute_end_accuracy_aligns_tokens_from_each_end():
    translations, references = ["a b x d e e f.", "", "p q"], ["a b c d e f.", "u v", "p q"]
    assert compute_end_accuracy(translations, references) == (
        100 * (3 + 0 + 2) / 8,
        100 * (3 + 0 + 2) / 8,
    )
    assert compute_end_accuracy(["x a b c d"], ["a b c d"]) == (0, 100)


def test_compute_bleu_by_length_scores_each_group_separately():
    sources = ["w " * word_count for word_count in (1, 1, 1, 1, 1, 1, 2, 3, 8, 9)]
    translations = [*REFERENCES[:8], "", ""]
    scores = compute_bleu_by_length(sources, translations, REFERENCES[:10])
    assert scores == pytest.approx({"1": 100, "2–3": 100, "8–9": 0})


def test_measure_relative_times_cancels_drift_between_rounds(monkeypatch):
    clock, slowdown_factors = [0.0], iter([1, 1, 3, 3, 1, 2, 2, 2, 1, 1])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])

    def create_timed_function(seconds):
        return lambda _: clock.__setitem__(0, clock[0] + seconds * next(slowdown_factors))

    assert timing.measure_relative_times(
        [create_timed_function(1), create_timed_function(2)], []
    ) == [1, 2]


def create_stub_model(lines):
    draft = SimpleNamespace(supported_overrides=frozenset())
    return SimpleNamespace(config=Config(), draft=draft, translate=lambda sources, **search: lines)


def test_compare_renders_markup_in_names_as_literal_text():
    name = "_a|b $\\nonsense{$ <img src=x> [c](d) *e* `f` &amp;"
    models = {
        "first": create_stub_model(truncate_references(range(40))),
        name: create_stub_model(REFERENCES),
    }
    comparison = compare(models, SOURCES, REFERENCES, refine=1)
    assert [system.bleu_p for system in comparison.systems] == [None, 1 / 1001]
    tokens = MarkdownIt().enable("table").parse(comparison.to_markdown())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [(part.type, part.content) for part in cells[16]] == [("text", name)]
    for plot in (comparison.plot_bleu_by_length(), comparison.plot_end_accuracy()):
        assert plot._repr_png_().startswith(PNG_SIGNATURE)
        assert [text.get_text() for text in plot.legends[0].get_texts()] == ["first", name]
    with pytest.raises(InputError, match="20,000"):
        compare(models, ["a"] * 20_001, ["a"] * 20_001)


def test_plot_curves_matches_run_history(demo_run):
    panels = {axes.get_title(): axes.lines for axes in plot_curves(demo_run).axes}
    assert [title[0] for title in panels] == ["L", "B", "K", "c", "λ", "σ"]
    history = json.loads((demo_run / "checkpoints" / "history.json").read_text())
    for line, name in zip(panels["KL"], ("kl", "val_kl"), strict=True):
        assert line.get_xydata().tolist() == [[entry["step"], entry[name]] for entry in history]

    keras_history = SimpleNamespace(epoch=[0, 1], history={"loss": [2, 1], "lambda": [0, 1]})
    for history in (keras_history, keras_history.history):
        assert [axes.get_title() for axes in plot_curves(history).axes] == ["Loss"]


def test_plot_attention_labels_rows_with_target_pieces(demo_model):
    plot = plot_attention(demo_model, "The dog sees a cat.", "Der Hund.", layer=2)
    assert [label.get_text() for label in plot.axes[0].get_yticklabels()] == [
        *("Der", "Hund", ".", "</s>")
    ]
    assert plot._repr_png_().startswith(PNG_SIGNATURE)
    with pytest.raises(InputError, match="from 1 to 2"):
        plot_attention(demo_model, "The dog sees a cat.", layer=3)
