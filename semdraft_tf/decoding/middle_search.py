"""Search from both ends of a sentence to its middle.

The halves must form one sentence, so a hypothesis is a pair of streams and two adjacent decoder
queries. Its last tokens are [B, K, 2], and its ids hold one half after the other.
"""

import numpy as np
from keras import ops

from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.state import Beam, Candidates, SearchState
from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, Tensor, create_range, gather_batched
from semdraft_tf.layers.transformer import DecoderCache


class MiddleSearch(BeamSearch):
    tokens_per_step = 2

    def create_state(
        self, cache: DecoderCache, length_limits: Tensor, step_count: Tensor
    ) -> SearchState:
        state = super().create_state(cache, length_limits, step_count)
        tokens, states = (
            ops.broadcast_to(np.array(x, INDEX_DTYPE), (*ops.shape(state.beam.log_probs), 2))
            for x in (self.layout.start_tokens, self._get_initial_states())
        )
        return state._replace(
            beam=state.beam._replace(last_tokens=tokens, constraint_states=states)
        )

    def compute_active_mask(self, state: SearchState) -> Tensor:
        is_active = super().compute_active_mask(state)
        return ops.reshape(ops.stack([is_active, is_active], axis=2), (-1, self.query_count))

    def _get_biases_by_pair(self, beam: Beam) -> Tensor:
        batch_size, _, slot_count = ops.shape(beam.cache_attention_bias)
        return ops.reshape(beam.cache_attention_bias, (batch_size, self.beam_size, 2, slot_count))

    def _compute_attention_biases(self, beam: Beam) -> tuple[Tensor, Tensor]:
        bias = beam.cache_attention_bias[:, None]
        return bias, ops.reshape(ops.flip(self._get_biases_by_pair(beam), axis=2), ops.shape(bias))

    def _gather_parent_biases(self, beam: Beam, parent_indices: Tensor) -> Tensor:
        biases = gather_batched(self._get_biases_by_pair(beam), parent_indices)
        return ops.reshape(biases, ops.shape(beam.cache_attention_bias))

    def _append_tokens(self, step: Tensor, beam: Beam, candidates: Candidates) -> Tensor:
        batch_size, size, length = shape = ops.shape(beam.ids)
        parent_ids = gather_batched(beam.ids, candidates.parent_indices)
        halves = ops.reshape(parent_ids, (batch_size, size, 2, length // 2))
        is_current = ops.equal(create_range(length // 2), step)
        return ops.reshape(ops.where(is_current, candidates.tokens[..., None], halves), shape)
