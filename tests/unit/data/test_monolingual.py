"""Token masking, monolingual batches, and the balanced vocabulary."""

import itertools
from collections import Counter

import numpy as np
import pytest
from models import create_random_sentences

from semdraft_tf import Config, Corpus, InputError, demo_corpus, token_batches
from semdraft_tf.common.token_ids import FIRST_TEXT_ID, MASK
from semdraft_tf.data.batches import Batches
from semdraft_tf.data.monolingual import MonolingualSampler, detect_side
from semdraft_tf.data.vocabulary import _sample_sentences, compute_sampling_rates
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.models.losses.masked_lm import mask_tokens

PAIRS = demo_corpus("valid")
ENGLISH, GERMAN = map(Corpus.from_sentences, demo_corpus("test").columns())


def test_mask_tokens_follows_bert_proportions():
    ids = create_random_sentences([21, 41, 2, 1, 0] * 500, width=44)
    masked = mask_tokens(ids, 64, StepRandomGenerator(1, 1, 0))
    masked_ids, positions, labels, weights = map(np.array, masked)
    assert (weights > 0).sum(axis=1).tolist() == [3, 6, 1, 0, 0] * 500
    assert weights.sum(axis=1) == pytest.approx([1, 1, 1, 0, 0] * 500)
    is_selected = np.zeros(ids.shape, bool)
    np.put_along_axis(is_selected, positions, weights > 0, axis=1)
    assert np.array_equal(masked_ids[~is_selected], ids[~is_selected])
    assert np.array_equal(labels, np.take_along_axis(ids, positions, axis=1))
    assert ids[is_selected].min() >= FIRST_TEXT_ID
    assert is_selected[::5, :20].mean(axis=0) == pytest.approx(0.15, abs=0.06)
    assert (masked_ids[is_selected] == MASK).mean() == pytest.approx(0.8, abs=0.02)
    assert (masked_ids[is_selected] == ids[is_selected]).mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("pair_count", "sentence_count"), [(7, 100), (100, 7), (30, 30)])
def test_sampler_draws_sentences_uniformly_at_matching_length_quantiles(pair_count, sentence_count):
    rng = np.random.default_rng(0)
    pair_lengths, lengths = rng.permutation(pair_count), rng.permutation(sentence_count)
    sampler = MonolingualSampler(pair_lengths, lengths, seed=1)
    indices = np.stack(
        [sampler.sample_indices(np.arange(pair_count), step) for step in range(3000)]
    )
    assert np.bincount(indices.ravel()) == pytest.approx(indices.size / sentence_count, rel=0.25)
    assert np.abs(lengths[indices] / sentence_count - pair_lengths / pair_count).max() < 1 / 7


def test_batches_from_any_step_contain_same_monolingual_sentences(vocabulary):
    config = Config.from_preset("tiny", batch_tokens=500)
    batches = Batches(PAIRS, vocabulary, config, monolingual=[ENGLISH, GERMAN])
    expected = list(itertools.islice(batches.iterate_from_step(0), 2 * batches.batches_per_epoch))
    np.testing.assert_equal(next(batches.iterate_from_step(11)), expected[11])
    np.testing.assert_equal(list(batches.iterate_epoch(1)), expected[batches.batches_per_epoch :])
    assert all(batch["monolingual"].shape == batch["source"].shape for batch in expected)


def test_vocabulary_sample_is_proportional_to_square_root_of_language_size():
    assert compute_sampling_rates([100, 100]) == [1, 1]
    assert compute_sampling_rates([100, 900]) == pytest.approx([1, 1 / 3])
    assert compute_sampling_rates([10**8, 9 * 10**8]) == pytest.approx(
        [5e5 / 10**8, 15e5 / (9 * 10**8)]
    )
    assert [detect_side(text, PAIRS) for text in (ENGLISH, GERMAN)] == [0, 1]

    english = {text for (text,) in ENGLISH} | set(PAIRS.columns()[0])
    counts = Counter(text in english for text in _sample_sentences(PAIRS, [GERMAN] * 6))
    assert counts[True] == 200
    assert counts[False] == pytest.approx(200 * (3200 / 200) ** 0.5, rel=0.1)


def test_misplaced_monolingual_corpus_raises_input_error(vocabulary):
    with pytest.raises(InputError, match="list of Corpus"):
        token_batches(PAIRS, vocabulary, monolingual=GERMAN)
    with pytest.raises(InputError, match="need pairs"):
        token_batches(GERMAN, vocabulary)
