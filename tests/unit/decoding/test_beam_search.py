"""Beam search with one stream, in both loops, against references that use teacher forcing."""

import functools
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from models import (
    assert_same_hypotheses,
    compute_logits,
    compute_search_scores,
    create_decoder_cache,
    create_model_search,
    create_random_sentences,
    create_small_model,
    parametrize_search_loop,
    run_fixed_loop,
    run_search,
    search_n_best,
    set_end_token_bias,
    trim_padding,
)

from semdraft_tf import demo_corpus
from semdraft_tf.common.token_ids import END, FIRST_TEXT_ID
from semdraft_tf.decoding import beam_search
from semdraft_tf.decoding.state import is_valid_score


@functools.cache
def get_variable_length_model(seed=0, **settings):
    """Return a shared model whose sentences end at different steps."""
    return set_end_token_bias(create_small_model(seed, **settings), 1.5)


def sort_by_score(hypotheses):
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis[1])


def run_reference_search(model, source, beam_size, margin=np.inf, length_limit=9):
    """Search without a cache or early stopping.

    Returns all finished hypotheses, the best first, and the number that `margin` pruned.
    """
    active, finished, pruned_count = [([], 0.0)], [], 0
    text_ids = list(range(FIRST_TEXT_ID, model.config.model.vocabulary_size))
    for step in range(length_limit):
        if not active:
            break
        logits = compute_logits(model, source, np.array([[*ids, END] for ids, _ in active]))
        log_probs = np.array(tf.nn.log_softmax(logits[:, -1]))
        allowed_ids = [END] * (step > 0) + text_ids * (step < length_limit - 1)
        selected = sort_by_score(
            ([*ids, token], total + log_probs[row, token])
            for row, (ids, total) in enumerate(active)
            for token in allowed_ids
        )[:beam_size]
        unfinished = [(ids, total) for ids, total in selected if ids[-1] != END]
        active = [(ids, total) for ids, total in unfinished if total >= unfinished[0][1] - margin]
        pruned_count += len(unfinished) - len(active)
        penalty = ((6 + step) / 6) ** 0.6
        finished += [(ids, total / penalty) for ids, total in selected if ids[-1] == END]
    return sort_by_score(finished), pruned_count


@parametrize_search_loop
def test_cached_step_matches_teacher_forced_log_probabilities(run_loop):
    model = set_end_token_bias(create_small_model(decoder_layers=2), -3)
    source, steps = create_random_sentences([6, 3]), []
    search = create_model_search(model, beam=3, beam_margin=0.5)
    update_state = search._update_state

    def record_step(step, state, probabilities, packing):
        log_probs = np.log(packing.unpack(probabilities)).reshape(6, -1)
        is_active = np.ravel(is_valid_score(state.beam.log_probs))
        steps.append((np.reshape(state.beam.ids, (6, -1)), is_active, log_probs))
        return update_state(step, state, probabilities, packing)

    search._update_state = record_step
    search.is_unfinished = lambda state: tf.fill(tf.shape(state.length_limits), len(steps) < 7)
    run_search(model, search, source, [8, 8], run_loop)
    assert len(steps) == 7
    assert any(is_active.any() for _, is_active, _ in steps[4:])  # after the first compaction
    assert not all(is_active.all() for _, is_active, _ in steps[1:])
    for step, (prefixes, is_active, log_probs) in enumerate(steps):
        expected = np.array(tf.nn.log_softmax(compute_logits(model, source, prefixes)[:, step]))
        np.testing.assert_allclose(log_probs[is_active], expected[is_active], atol=1e-4)


@parametrize_search_loop
@pytest.mark.parametrize(("seed", "penalty"), [(0, 0.0), (1, 0.6), (3, 6.0)])
def test_wide_beam_matches_exhaustive_search(run_loop, seed, penalty):
    model = create_small_model(seed, vocabulary_size=192)
    source = create_random_sentences([5], seed)
    allowed_ids = [10, 70, 190]  # one in each group of `TopTokens`
    targets = [[*ids, END] for n in (1, 2, 3) for ids in itertools.product(allowed_ids, repeat=n)]
    scores = compute_search_scores(model, source, targets, penalty)
    config = {"beam": 36, "n_best": 5, "length_penalty": penalty, "beam_margin": 1000}
    (actual,) = search_n_best(model, source, [4], run_loop, allowed_ids=allowed_ids, **config)
    assert_same_hypotheses(actual, sort_by_score(zip(targets, scores, strict=True))[:5])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("beam_size", [1, 4])
def test_search_without_pruning_matches_reference_search(seed, beam_size, monkeypatch):
    monkeypatch.setattr(beam_search, "LOOKAHEAD", 9)
    model = get_variable_length_model(seed, vocabulary_size=192)
    source = create_random_sentences([5], seed)
    expected, _ = run_reference_search(model, source, beam_size)
    for n_best in {1, beam_size}:
        config = {"beam": beam_size, "n_best": n_best, "beam_margin": 1000}
        assert_same_hypotheses(search_n_best(model, source, [9], **config)[0], expected[:n_best])


def test_n_best_does_not_change_first_entry_when_a_pruned_hypothesis_would_win(monkeypatch):
    """Only the second token has a cost, so the length penalty favors the longest hypotheses."""
    model, logits = get_variable_length_model(), np.zeros((20, 64), "float32")
    logits[0, 10], logits[1, END], logits[2:19, 10], logits[19, END] = 30, 1.5, 30, 30
    probabilities = tf.nn.softmax(np.repeat(logits[:, None], 4, axis=1))
    decoder = SimpleNamespace(
        decode_step=lambda inputs, cache: (probabilities[inputs.position], cache)
    )
    cache = create_decoder_cache(model, create_random_sentences([3]))

    def search_lengths(n_best):
        search = create_model_search(model, n_best=n_best, beam_margin=1000)
        result = run_fixed_loop(search, decoder, cache, tf.constant([20]))
        return list(map(len, trim_padding(result.ids[0])))

    assert search_lengths(1) == [2]
    assert search_lengths(4) == [2, 20, 20, 20]
    monkeypatch.setattr(beam_search, "LOOKAHEAD", 20)
    assert search_lengths(1) == [20]


@pytest.mark.parametrize("seed", range(2))
def test_beam_margin_prunes_same_hypotheses_as_reference_search(seed, monkeypatch):
    monkeypatch.setattr(beam_search, "LOOKAHEAD", 9)
    model = get_variable_length_model(seed, vocabulary_size=192)
    source = create_random_sentences([5], seed)
    (best, *_), pruned_count = run_reference_search(model, source, 4, margin=0.3)
    assert pruned_count
    assert_same_hypotheses(search_n_best(model, source, [9], beam_margin=0.3)[0], [best])
    (n_best_list,) = search_n_best(model, source, [9], beam_margin=0.3, n_best=4)
    assert_same_hypotheses(n_best_list[:1], [best])
    targets, scores = zip(*n_best_list, strict=True)
    assert len(set(map(tuple, targets))) == 4
    assert list(scores[1:]) == sorted(scores[1:], reverse=True)
    np.testing.assert_allclose(scores, compute_search_scores(model, source, targets), atol=1e-3)


def test_beam_margin_keeps_n_best_lists_of_trained_model(demo_model):
    """With a trained model, all hypotheses but one soon exceed the margin."""
    sources = demo_corpus("valid").columns()[0][:60]
    pruned, unpruned = (demo_model.translate_n_best(sources, 4, beam_margin=x) for x in (0.5, 1e6))
    texts = [[[text for text, _ in row] for row in lists] for lists in (pruned, unpruned)]
    assert np.equal(*texts).all(axis=1).mean() >= 0.95
    ids = np.array([[*demo_model.vocabulary.encode(sources[:1])[0], END]], "int32")
    reference, _ = run_reference_search(demo_model, ids, 4, length_limit=2 * ids.size + 10)
    expected = [score for _, score in reference[:4]]
    assert [score for _, score in unpruned[0]] == pytest.approx(expected, abs=1e-3)


def test_search_result_is_independent_of_padding_and_other_rows():
    model, lengths, limits = get_variable_length_model(), [3, 9, 5, 2, 7], [5, 14, 9, 3, 7]
    source = create_random_sentences(lengths, width=12)
    fixed = search_n_best(model, source, limits, run_fixed_loop, n_best=2)
    dynamic = search_n_best(model, source, limits, n_best=2)
    assert len({len(n_best_list[0][0]) for n_best_list in dynamic}) > 1
    for row, (length, limit) in enumerate(zip(lengths, limits, strict=True)):
        (expected,) = search_n_best(model, source[row : row + 1, :length], [limit], n_best=2)
        assert_same_hypotheses(fixed[row], expected)
        assert_same_hypotheses(dynamic[row], expected)
