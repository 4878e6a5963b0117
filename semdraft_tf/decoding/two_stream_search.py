"""Search with one beam for each of two streams, which attend to each other.

A sentence's 2K hypotheses are decoded together. Each stream then selects its K as if it were a
sentence of its own. The r-th best of one stream attends to the r-th best of the other, or to its
worst if it has fewer. Once a stream has no top-1-eligible hypothesis, the other one attends to its
best finished text. `cache_attention_bias` has two more rows for those texts, after the 2K.
"""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.n_best import drop_duplicates, fill_empty_entries, keep_best
from semdraft_tf.decoding.selectors import compute_stream_delays
from semdraft_tf.decoding.state import Beam, Candidates, Hypotheses, SearchState, is_valid_score
from semdraft_tf.layers.packing import Packing
from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, Tensor, gather, gather_batched
from semdraft_tf.layers.transformer import DecoderCache


def _split_streams(x: Tensor) -> Tensor:
    """Map [B, 2n, ...] to [2B, n, ...]."""
    return ops.reshape(x, (-1, x.shape[1] // 2, *ops.shape(x)[2:]))


def _join_streams(x: Tensor) -> Tensor:
    """Map [2B, n, ...] to [B, 2n, ...]."""
    return ops.reshape(x, (-1, x.shape[1] * 2, *ops.shape(x)[2:]))


def _map_stream_fields(function: Callable[[Tensor], Tensor], state: SearchState) -> SearchState:
    """Apply `function` to the tensors that the streams do not share."""
    fields = {"beam": state.beam, "finished": state.finished, "best_score": state.best_score}
    return state._replace(**keras.tree.map_structure(function, fields))


def _replace_bias(state: SearchState, bias: Tensor) -> SearchState:
    return state._replace(beam=state.beam._replace(cache_attention_bias=bias))


class TwoStreamSearch(BeamSearch):
    def create_state(
        self, cache: DecoderCache, length_limits: Tensor, step_count: Tensor
    ) -> SearchState:
        state = super().create_state(cache, length_limits, step_count)
        state = _map_stream_fields(lambda x: ops.concatenate([x, x], 1), state)
        shape = ops.shape(length_limits)[0], self.query_count
        tokens, states = (
            ops.broadcast_to(np.repeat(x, self.beam_size).astype(INDEX_DTYPE), shape)
            for x in (self.layout.start_tokens, self._get_initial_states())
        )
        state = state._replace(
            beam=state.beam._replace(last_tokens=tokens, constraint_states=states)
        )
        return _replace_bias(state, ops.zeros((shape[0], self.query_count + 2, 0), "float32"))

    def compute_needed_bias_mask(self, state: SearchState) -> Tensor:
        masks = [self.compute_active_mask(state), ops.ones_like(state.best_score, "bool")]
        return ops.concatenate(masks, axis=1)

    def _compute_attention_biases(self, beam: Beam) -> tuple[Tensor, Tensor]:
        size, bias = self.beam_size, beam.cache_attention_bias
        # Only eligible hypotheses are partners, so `n_best` cannot change the first entry.
        is_eligible = beam.is_top1_eligible & is_valid_score(beam.log_probs)
        own_counts = ops.cumsum(ops.cast(ops.reshape(is_eligible, (-1, 2, size)), "float32"), 2)
        other_counts = ops.flip(own_counts, axis=1)
        ranks = ops.minimum(ops.maximum(own_counts, 1.0), other_counts[:, :, -1:])
        indices = ops.sum(ops.cast(other_counts[:, :, None] < ranks[..., None], "float32"), axis=3)
        other_stream = np.array([[1], [0]], "float32")
        rows = ops.where(ranks > 0, other_stream * size + indices, other_stream + 2 * size)
        partner_bias = gather_batched(
            bias, ops.reshape(ops.cast(rows, INDEX_DTYPE), (-1, 2 * size))
        )
        return bias[:, None, : 2 * size], partner_bias[:, None]

    def _update_state(
        self, step: Tensor, state: SearchState, probabilities: Tensor, packing: Packing
    ) -> tuple[SearchState, Candidates, Tensor]:
        bias, finished_bias = ops.split(state.beam.cache_attention_bias, [self.query_count], axis=1)
        limits = ops.reshape(ops.stack([state.length_limits] * 2, axis=1), (-1,))
        old = _map_stream_fields(_split_streams, _replace_bias(state, bias))
        old = old._replace(length_limits=limits)
        new, candidates, scores = super()._update_state(step, old, probabilities, packing)

        # Until a stream has a finished text, its best prefix takes that row.
        top_score, top_index = ops.top_k(scores, 1)
        is_better = (top_score > old.best_score) | ~is_valid_score(old.best_score)
        is_better &= is_valid_score(candidates.log_probs[:, :1])
        parent_index = gather_batched(candidates.parent_indices, top_index)
        top_bias = gather_batched(old.beam.cache_attention_bias, parent_index)
        finished_bias = ops.where(is_better[..., None], top_bias, _split_streams(finished_bias))

        new = _map_stream_fields(_join_streams, new)._replace(length_limits=state.length_limits)
        bias = ops.concatenate([new.beam.cache_attention_bias, _join_streams(finished_bias)], 1)
        return _replace_bias(new, bias), candidates, scores

    def _to_reading_order(self, ids: Tensor) -> Tensor:
        """Map [2B, n, T] to the same shape."""
        _, count, length = ops.shape(ids)
        streams = ids[::2], ids[1::2]
        sentences = self.layout.merge_streams(*(ops.reshape(x, (-1, length)) for x in streams))
        lists = [ops.reshape(x, (-1, count, length)) for x in sentences]
        return ops.reshape(ops.stack(lists, axis=1), ops.shape(ids))


class BidirectionalSearch(TwoStreamSearch):
    """Both directions compete for one n-best list."""

    def _get_pruning_threshold(self, best_score: Tensor) -> Tensor:
        best_score = ops.max(ops.reshape(best_score, (-1, 2)), axis=1, keepdims=True)
        return ops.reshape(ops.concatenate([best_score, best_score], axis=1), (-1, 1))

    def finalize_hypotheses(self, finished: Hypotheses, best_score: Tensor) -> Hypotheses:
        ids = _join_streams(self._to_reading_order(_split_streams(finished.ids)))
        finished, best_score = finished._replace(ids=ids), ops.max(best_score, 1, keepdims=True)
        if self.config.n_best > 1:  # both directions may have found the same sentence
            finished = drop_duplicates(finished, self.hash_texts(ids), best_score)
        return fill_empty_entries(keep_best(finished, self.config.n_best, best_score))


class TwoTargetSearch(TwoStreamSearch):
    """Each target has its own n-best list."""

    def count_steps(self, length_limit: Tensor) -> Tensor:
        return length_limit + self.layout.config.wait

    def _compute_length(self, step: Tensor, state: SearchState) -> Tensor:
        delays = compute_stream_delays(ops.shape(state.length_limits)[0], self.layout.config.wait)
        return ops.maximum(step + 1 - delays, 0)

    def finalize_hypotheses(self, finished: Hypotheses, best_score: Tensor) -> Hypotheses:
        lists = super().finalize_hypotheses(
            Hypotheses._make(map(_split_streams, finished)), best_score
        )
        interleaved = np.arange(2 * self.config.n_best).reshape(2, -1).T.ravel()
        return Hypotheses._make(gather(_join_streams(x), interleaved, axis=1) for x in lists)
