"""The bidirectional, middle and two-target searches, on untrained models."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from models import (
    TWO_STREAM_SETTINGS,
    assert_same_hypotheses,
    compute_search_scores,
    compute_stream_logits,
    create_decoder_cache,
    create_model_search,
    create_random_sentences,
    create_small_model,
    create_two_stream_model,
    parametrize_search_loop,
    run_fixed_loop,
    run_search,
    search_n_best,
)

from semdraft_tf import InputError
from semdraft_tf.common.token_ids import DELAY, END, FIRST_TEXT_ID, PAD
from semdraft_tf.decoding.state import MIN_LOG_PROB


@parametrize_search_loop
@pytest.mark.parametrize("settings", TWO_STREAM_SETTINGS, ids=str)
def test_cached_search_scores_match_teacher_forcing(settings, run_loop):
    """With one hypothesis per stream, each partner is the other stream's final text."""
    # Only from the second layer on does the cache depend on the partner.
    model = create_two_stream_model(1, end_token_bias=0.7, decoder_layers=2, **settings)
    source = create_random_sentences([6, 3, 4])
    search = create_model_search(model, beam=1, length_penalty=0)
    search._get_pruning_threshold = lambda best_score: best_score  # prunes neither direction
    search.finalize_hypotheses = lambda finished, best_score: finished  # keeps the decoding order
    ids, scores = run_search(model, search, source, [12, 6, 8], run_loop)
    assert len({np.count_nonzero(row) for row in ids}) > 1

    labels = np.reshape(ids, (6, -1))
    log_probs = np.array(tf.nn.log_softmax(compute_stream_logits(model, source, labels)))
    label_log_probs = np.take_along_axis(log_probs, labels[..., None], 2)[..., 0]
    label_log_probs *= ~np.isin(labels, [PAD, DELAY])
    np.testing.assert_allclose(scores, label_log_probs.reshape(*scores.shape, -1).sum(2), atol=1e-3)


def test_hypothesis_attends_to_partner_of_same_rank():
    model = create_two_stream_model(decoder="two-target")
    search = create_model_search(model, beam=3)
    cache = create_decoder_cache(model, create_random_sentences([3, 3]))
    is_active = np.array([[1, 1, 1, 0, 1, 1], [0, 1, 1, 0, 0, 0]], bool)
    beam = search.create_state(cache, tf.constant([5, 5]), 5).beam._replace(
        log_probs=tf.where(is_active, 0.0, MIN_LOG_PROB),
        cache_attention_bias=tf.tile(tf.range(8.0)[None, :, None], [2, 1, 1]),  # the row index
    )
    _, partner_bias = search._compute_attention_biases(beam)
    assert np.array(partner_bias)[:, 0, :, 0][is_active].tolist() == [4, 5, 5, 0, 1, 7, 7]


@pytest.mark.parametrize("seed", range(2))
def test_middle_search_with_wide_beam_matches_exhaustive_search(seed):
    model, source = create_two_stream_model(seed, decoder="middle"), create_random_sentences([5])
    allowed_ids = [10, 20]
    targets = [[*ids, END] for n in range(1, 5) for ids in itertools.product(allowed_ids, repeat=n)]
    scores = compute_search_scores(model, source, targets, length_penalty=2)
    expected = [(targets[index], scores[index]) for index in np.argsort(-scores)[:12]]
    config = {"beam": 64, "n_best": 12, "length_penalty": 2, "beam_margin": 1000}
    (actual,) = search_n_best(model, source, [6], allowed_ids=allowed_ids, **config)
    assert_same_hypotheses(actual, expected, 1e-3)


def test_bidirectional_search_without_interaction_returns_best_of_both_directions():
    model = create_two_stream_model(decoder="bidirectional")
    model.partnered.assign(0.0)
    source = create_random_sentences([3, 9, 5, 2, 7, 4])
    bidirectional, l2r, r2l = (
        search_n_best(model, source, [8] * 6, beam=beam, direction=direction, n_best=2)
        for beam, direction in [(4, "all"), (2, "l2r"), (2, "r2l")]
    )
    for (first, second), forward, backward in zip(bidirectional, l2r, r2l, strict=True):
        expected = max(forward[0], backward[0], key=lambda hypothesis: hypothesis[1])
        assert_same_hypotheses([first], [expected], 1e-3)
        assert first[0] != second[0]
    assert l2r != r2l


@pytest.mark.parametrize("settings", TWO_STREAM_SETTINGS, ids=str)
def test_first_entry_is_independent_of_batch_loop_and_n_best(settings):
    model = create_two_stream_model(end_token_bias=0.9, **settings)
    lengths, limits = [9, 2], [8, 4]
    source = create_random_sentences(lengths, width=12)
    batched = search_n_best(model, source, limits, run_fixed_loop, n_best=2, beam_margin=0.7)
    for row, (length, limit) in enumerate(zip(lengths, limits, strict=True)):
        (expected,) = search_n_best(model, source[row : row + 1, :length], [limit], beam_margin=0.7)
        assert_same_hypotheses(batched[row][: model.config.model.target_count], expected, 1e-3)
        assert all(ids[-1] == END and min(ids[:-1]) >= FIRST_TEXT_ID for ids, _ in batched[row])


def test_create_search_rejects_settings_that_decoder_does_not_support():
    model = create_small_model(decoder="middle")
    with pytest.raises(InputError, match="at most 2"):
        create_model_search(model, n_best=3)
    with pytest.raises(InputError, match="cannot write l2r alone"):
        create_model_search(model, direction="l2r")
