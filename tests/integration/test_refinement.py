"""The search settings `refine` and `draft_seed`, in Python and in an export."""

import contextlib
import itertools

import pytest
import tensorflow as tf
from models import INFERENCE_CONTEXT, create_refinable_translator, pad_rows
from saved_graph import SavedGraph, has_gpu_kernel

from semdraft_tf import demo_corpus
from semdraft_tf.common.token_ids import END
from semdraft_tf.export.session import ExportSession
from semdraft_tf.inference import compiled_search
from semdraft_tf.inference.dynamic_loop import run_dynamic_search
from semdraft_tf.models.drafts.base import Reference
from semdraft_tf.models.network_decoder import NetworkDecoder

SOURCES = [text for text in demo_corpus("test").columns()[0] if len(text) < 32][:12]


@pytest.fixture(scope="module")
def model(vocabulary):
    return create_refinable_translator(vocabulary)


@pytest.fixture(scope="module")
def expected_passes(model):
    """The (text, score) of each source in the first pass and three more, with no early stopping."""
    search, decoder = model.get_engine().graph.search, NetworkDecoder(model, INFERENCE_CONTEXT)
    source = tf.constant(pad_rows([[*ids, END] for ids in model.vocabulary.encode(SOURCES)]))

    @tf.function(autograph=False)
    def run_pass(reference):
        ids, scores = decoder.search_batch(
            search, run_dynamic_search, source, {"reference": reference}
        )
        t = model.encode(ids[:, 0], context=INFERENCE_CONTEXT).compute_masked_mean()
        return ids[:, 0], scores[:, 0], t

    passes, t = [], tf.ones([len(SOURCES), 16])
    for sigma in (1.0, 0.0, 0.0, 0.0):
        ids, scores, t = run_pass(Reference(t, tf.constant(sigma)))
        scores = [pytest.approx(score, abs=1e-3) for score in scores.numpy().tolist()]
        passes.append(list(zip(model.vocabulary.decode(ids.numpy().tolist()), scores, strict=True)))
    return passes


def test_expected_passes_include_converging_and_changing_translations(expected_passes):
    change_counts = {
        sum(previous != current for (previous, _), (current, _) in itertools.pairwise(results))
        for results in zip(*expected_passes, strict=True)
    }
    assert min(change_counts) < 2 <= max(change_counts)


@pytest.mark.parametrize(("refine", "n_best"), [(1, 1), (3, 2)])
def test_refine_conditions_each_pass_on_previous_translation(
    model, expected_passes, refine, n_best
):
    n_best_lists = model.translate_n_best([*SOURCES, ""], n_best, refine=refine)
    assert [entries[0] for entries in n_best_lists] == [*expected_passes[refine], ("", 0)]
    assert model.translate_n_best([], n_best, refine=refine) == []


def test_refine_in_compiled_search_matches_expected_passes(model, expected_passes, monkeypatch):
    monkeypatch.setattr(compiled_search, "CALLS_BEFORE_COMPILING", 0)
    actual = [model.translate_n_best([text], 1, refine=2)[0][0] for text in SOURCES]
    assert model.get_engine(refine=2).compiled_search.functions
    assert actual == expected_passes[2]


def test_sampled_translation_depends_only_on_draft_seed_and_sentence(model):
    sampled = model.translate(SOURCES, draft_seed=7)
    assert model.translate(SOURCES[::-2], draft_seed=7) == sampled[::-2]
    assert model.translate(SOURCES[:1], draft_seed=7) == sampled[:1]
    assert sampled != model.translate(SOURCES, draft_seed=8)


@pytest.mark.usefixtures("unchecked_export")
@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.slow
def test_export_with_refine_and_draft_seed_matches_translate(model, tmp_path, xla):
    search = {"refine": 1, "draft_seed": 7}
    model.export(tmp_path / "export", xla=xla, n_best=1, **search)
    graph = SavedGraph(tmp_path / "export")
    assert bool(graph.find_conditionals("serving_default")) == xla
    if tf.test.is_built_with_cuda() and not xla:
        assert all(map(has_gpu_kernel, graph.get_loop_nodes("serving_default")))
    expected = model.translate(SOURCES, **search)
    with contextlib.closing(ExportSession(tmp_path / "export")) as session:
        for count in (2, len(SOURCES)):
            texts = session.run("serving_default", {"text": SOURCES[:count]})["translation"]
            assert [text.decode() for text in texts] == expected[:count]
        if xla:  # Then `n_best` has a separate graph, which is not compiled.
            texts = session.run("n_best", {"text": SOURCES})["translation"]
            assert [text.decode() for text in texts.flat] == expected
