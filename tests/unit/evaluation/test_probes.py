"""Missing words, the draft's vectors, replaced drafts, attention, and scoring given pairs."""

import numpy as np
import pytest
import tensorflow as tf
from models import apply_linear, create_translator

from semdraft_tf import (
    Corpus,
    InputError,
    MissingWords,
    Vocabulary,
    cross_attention,
    demo_corpus,
    draft_vectors,
    load,
    probe_draft,
    token_batches,
)
from semdraft_tf.common.token_ids import MASK

CORPUS = Corpus.from_pairs(list(demo_corpus("test"))[:60])
SOURCES, REFERENCES = CORPUS.columns()


def test_missing_words_masks_same_words_with_any_vocabulary(vocabulary):
    def mask_words(vocabulary):
        probe = MissingWords(create_translator(vocabulary), 0.3)
        ids = probe._mask_words(tf.ragged.constant(vocabulary.encode(SOURCES))).values.numpy()
        pieces = ["▁_" if token == MASK else vocabulary.pieces[token] for token in ids]
        return "".join(pieces).split("▁")[1:]

    words, source_words = mask_words(vocabulary), " ".join(SOURCES).split()
    assert words == mask_words(Vocabulary.train(CORPUS, 310))
    assert all(word in ("_", original) for word, original in zip(words, source_words, strict=True))
    assert words.count("_") / len(words) == pytest.approx(0.3, abs=0.06)


def test_draft_vectors_match_validation_kl_and_cosine(vocabulary):
    model = create_translator(vocabulary, draft="gaussian")
    model.compile(run_eagerly=True)
    batches = token_batches(CORPUS, vocabulary, training=False)
    logs = model.evaluate(batches, return_dict=True, verbose=0)
    vectors = draft_vectors(model, SOURCES, REFERENCES)
    assert vectors.kl.mean() == pytest.approx(logs["kl"], rel=1e-4)
    assert vectors.cosine.mean() == pytest.approx(logs["cosine"], abs=1e-4)
    (t,) = draft_vectors(model, ["x"], SOURCES[5:6]).t
    np.testing.assert_allclose(t, vectors.s[5], atol=1e-5)


def test_probe_draft_with_constant_z_loses_bleu_from_zeroing_but_not_shuffling(demo_run):
    """The references are the model's own translations."""
    model, sources = load(demo_run), SOURCES[:20]
    mean, generator = model.draft.gaussian.mean, np.random.default_rng(0)
    model.draft.gain.assign(np.ones(model.draft.gain.shape))
    mean.kernel.assign(generator.normal(0, 1, mean.kernel.shape))

    def list_unchanged_variants():
        metrics = probe_draft(model, sources, model.translate(sources, beam=1), beam=1)
        return [x for x in ("intact", "zeroed", "shuffled") if metrics[f"bleu_z_{x}"] > 99.9]

    assert list_unchanged_variants() == ["intact"]
    mean.kernel.assign(np.zeros(mean.kernel.shape))
    mean.bias.assign(generator.normal(0, 10, mean.bias.shape))
    assert list_unchanged_variants() == ["intact", "shuffled"]


def test_probe_draft_computes_refined_kl_from_vector_of_translation(demo_model):
    vectors = draft_vectors(demo_model, SOURCES, demo_model.translate(SOURCES, refine=1))
    u = vectors.t / np.sqrt(np.mean(vectors.t**2, axis=1, keepdims=True))
    condition, gaussian = np.hstack([vectors.s, u]), demo_model.draft.gaussian
    mu, log_variance = (apply_linear(x, condition) for x in (gaussian.mean, gaussian.log_variance))
    expected = 0.5 * (mu**2 + np.exp(log_variance) - 1 - log_variance).sum(axis=1).mean()
    metrics = probe_draft(demo_model, SOURCES, REFERENCES, refine=1)
    assert metrics["kl_refined"] == pytest.approx(expected, rel=1e-3)


def test_score_of_translation_matches_search_score(demo_model):
    best = [hypothesis for (hypothesis,) in demo_model.translate_n_best(SOURCES[:5], 1)]
    texts, scores = map(list, zip(*best, strict=True))
    assert demo_model.score(SOURCES[:5], texts) == pytest.approx(scores, abs=1e-4)
    with pytest.raises(InputError, match="2 sources, but 1"):
        demo_model.score(["a", "b"], ["c"])


def test_cross_attention_is_highest_at_source_noun_being_translated(demo_model):
    source, target, weights = cross_attention(demo_model, "The dog sees a cat.")
    assert weights.shape == (2, 4, len(target), len(source))
    np.testing.assert_allclose(weights.sum(axis=-1), 1, atol=1e-5)
    max_weights = weights[:, :, target.index("▁Katze")].max(axis=(0, 1))
    assert max_weights[source.index("▁cat")] > 2 * max_weights[source.index("▁dog")]


def test_cross_attention_rejects_long_source_and_several_sentences(demo_model):
    with pytest.raises(InputError, match="1 to 127 tokens"):
        cross_attention(demo_model, "dog " * 500)
    with pytest.raises(InputError, match="by itself"):
        cross_attention(demo_model, "The dog sees a cat. The cow hears a bird.")
