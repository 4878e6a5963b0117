"""The outputs of each signature, in a session such as TF Serving creates."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from processes import get_stdout, run_semdraft
from sample_sources import EDGE_CASES, SOURCES
from saved_graph import SavedGraph
from serving import SIGNATURES, compute_expected_outputs, parametrize_session_config

from semdraft_tf import InputError
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.inference.dynamic_loop import is_small_cpu_request
from semdraft_tf.tf_utils.hardware import has_gpu

pytestmark = pytest.mark.xdist_group("export")

LINES = SOURCES + EDGE_CASES


@functools.cache
def translate_with_cli(run, lines, *flags):
    stdin = "\n".join(lines).encode()
    return get_stdout(run_semdraft("translate", run, *flags, stdin=stdin)).split("\n")[:-1]


@parametrize_session_config
def test_serving_default_matches_cli_and_python(
    each_tensorflow, demo_export, demo_model, demo_run, config
):
    outputs = each_tensorflow("predict", demo_export, config=config, text=LINES)
    assert outputs["translation"] == translate_with_cli(demo_run, tuple(LINES))
    assert outputs == compute_expected_outputs(demo_model, LINES)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_signature_in_older_tensorflow_matches_current(
    older_tensorflow, current_tensorflow, demo_export, demo_model, signature
):
    inputs = {"text": LINES}
    if signature == "score":
        inputs["translation"] = demo_model.translate(LINES)
    outputs = older_tensorflow("predict", demo_export, signature, **inputs)
    expected = current_tensorflow("predict", demo_export, signature, **inputs)
    np.testing.assert_allclose(outputs.pop("score"), expected.pop("score"), rtol=1e-4, atol=1e-3)
    assert outputs == expected


def test_small_request_has_separate_loop_and_matches_python(
    each_tensorflow, demo_export, demo_model
):
    assert [bool(is_small_cpu_request(tf.constant(n))) for n in (4, 5)] == [not has_gpu(), False]
    nodes = SavedGraph(demo_export).get_nodes("serving_default")
    loops = [node for node in nodes if node.op.endswith("While")]
    assert {loop.attr["_lower_using_switch_merge"].b for loop in loops} == {True, False}
    for lines in (SOURCES[:1], SOURCES[1:5], ["", EDGE_CASES[0]], SOURCES[:5]):
        outputs = each_tensorflow("predict", demo_export, text=lines)
        assert outputs == compute_expected_outputs(demo_model, lines)


@pytest.mark.slow
def test_export_keeps_given_beam_and_precision(
    each_tensorflow, bfloat16_export, demo_model, demo_run
):
    predict = functools.partial(each_tensorflow, "predict", bfloat16_export)
    outputs = predict(text=SOURCES)
    flags = "--beam", 2, "--precision", "bfloat16"
    assert outputs["translation"] == translate_with_cli(demo_run, tuple(SOURCES), *flags)
    assert outputs["score"] != compute_expected_outputs(demo_model, SOURCES)["score"]
    assert len(predict("n_best", text=["a dog"])["score"][0]) == 2
    scored = predict("score", text=SOURCES, translation=outputs["translation"])
    assert scored["score"] == pytest.approx(outputs["score"], abs=0.1)


def test_export_loaded_by_saved_model_load_matches_python(demo_export, demo_model):
    loaded, expected = tf.saved_model.load(demo_export), demo_model.translate(SOURCES)
    for outputs in (
        loaded.signatures["serving_default"](text=tf.constant(SOURCES)),
        loaded.serve(SOURCES),
    ):
        assert [text.decode() for text in outputs["translation"].numpy()] == expected


def test_n_best_signature_matches_python(each_tensorflow, demo_export, demo_model):
    lines = [*SOURCES[:8], "", " ".join(SOURCES[:2])]
    outputs = each_tensorflow("predict", demo_export, "n_best", text=lines)
    expected = demo_model.translate_n_best(lines, 4)
    assert outputs["translation"] == [[text for text, _ in row] for row in expected]
    expected_scores = [[score for _, score in row] for row in expected]
    np.testing.assert_allclose(outputs["score"], expected_scores, atol=1e-3)


def test_score_signature_matches_search_score(each_tensorflow, demo_export):
    predict = functools.partial(each_tensorflow, "predict", demo_export)
    lines = [*SOURCES, "", " ", " ".join(SOURCES[:3]), " ".join(SOURCES * 4)]
    outputs = predict(text=lines)
    scored = predict("score", text=lines, translation=outputs["translation"])
    assert scored["score"] == pytest.approx(outputs["score"], rel=1e-4, abs=1e-3)
    assert not any(scored["truncated"])


def test_score_signature_with_unequal_sentence_counts_scores_unsplit_pair(
    current_tensorflow, demo_export, demo_model
):
    first, second = demo_model.translate(SOURCES[:2])
    sources = [SOURCES[0], SOURCES[0], " ".join(SOURCES[:2]), SOURCES[0], ""]
    targets = [second, f"{first} {second}", first, "", first]
    outputs = current_tensorflow("predict", demo_export, "score", text=sources, translation=targets)
    for source, target, score in zip(sources, targets, outputs["score"], strict=True):
        ids = demo_model.vocabulary.encode_sentences([source, target])
        terms = demo_model({"source": np.array(ids[:1]), "target": np.array(ids[1:])})
        expected = -terms["nll"] / ((5 + terms["tokens"]) / 6) ** 0.6
        assert score == pytest.approx(float(expected[0]), abs=1e-3)


def test_score_signature_with_overlong_text_reports_truncated(
    current_tensorflow, one_token_export, one_token_model
):
    assert list(map(len, one_token_model.vocabulary.encode(["the the"]))) == [2]
    lengths = [(63, 137), (64, 137), (63, 138), (1000, 1000)]
    sources, targets = (["the " * n for n in column] for column in zip(*lengths, strict=True))
    inputs = {"text": sources, "translation": targets}
    outputs = current_tensorflow("predict", one_token_export, "score", **inputs)
    assert outputs["truncated"] == [False, True, True, True]
    assert outputs["score"] == pytest.approx(outputs["score"][:1] * 4)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_invalid_rows_neither_fail_nor_change_other_rows(each_tensorflow, demo_export, signature):
    def predict(rows):
        inputs = {"text": rows} | ({"translation": rows} if signature == "score" else {})
        return each_tensorflow("predict", demo_export, signature, **inputs)

    oversized = (SOURCES[0] + " " * 4000).encode() * 5000
    invalid = [b"", oversized, b"\xff\xfe", b"K\xfcche \xe2\x82", b"\0", b"\xed\xa0\x80", b"a\nb"]
    valid = [line.encode() for line in SOURCES[: len(invalid)]]
    mixed = predict([row for pair in zip(invalid, valid, strict=True) for row in pair])
    for name, expected in predict(valid).items():
        assert len(mixed[name]) == 2 * len(invalid)
        if name == "score":
            np.testing.assert_allclose(mixed[name][1::2], expected, atol=1e-3)
        else:
            assert mixed[name][1::2] == expected
    assert np.isfinite(mixed["score"]).all()
    assert mixed["truncated"][::2] == [row == oversized for row in invalid]
    assert not any(predict([]).values())


def test_long_paragraph_is_not_truncated(current_tensorflow, demo_export, demo_model):
    paragraph = " ".join(SOURCES * 7)
    assert len(paragraph.split()) > 3500
    outputs = current_tensorflow("predict", demo_export, text=[paragraph])
    assert outputs["translation"] == [" ".join(demo_model.translate(SOURCES) * 7)]
    assert outputs["truncated"] == [False]


def test_row_over_max_bytes_gets_empty_translation_and_truncated(
    current_tensorflow, one_token_export, one_token_model
):
    longest = ("The dog sees a cat. " * 300)[:4096]
    rows = [longest, longest + "s", longest * 5000, longest[:-1] + "ü", b"\xff" * 1366]
    rows = [tf.compat.as_bytes(row) for row in rows]
    outputs = current_tensorflow("predict", one_token_export, text=rows)
    expected = compute_expected_outputs(one_token_model, [longest, "", "", "", ""])
    assert outputs == expected | {"truncated": [False, True, True, True, True]}
    unlimited = compute_expected_outputs(one_token_model, [longest * 2])  # Python has no limit
    assert unlimited["score"] != outputs["score"][:1]
    with pytest.raises(InputError, match="max_bytes must be"):
        ExportConfig(max_bytes=10)
