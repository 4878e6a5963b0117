"""One step of beam search. `fixed_loop.py` and `inference/dynamic_loop.py` have the loops.

The cache is never reordered. Step i writes its K keys and values to slots i·K to i·K + K, and each
hypothesis carries a mask of the slots that its ancestors wrote. A sentence's K hypotheses are K
queries of one attention over those slots, and share one copy of the source's memory.

A hypothesis that falls too far behind is no longer eligible as the first entry. With `n_best` 1 it
is pruned. For a longer list it continues, but can neither rank first nor displace an eligible
hypothesis, so the first translation is the same for every N.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from keras import ops

from semdraft_tf.common.token_ids import PAD
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.decoding.constraints import Constraint
from semdraft_tf.decoding.layouts import Layout
from semdraft_tf.decoding.n_best import drop_duplicates, fill_empty_entries, keep_best
from semdraft_tf.decoding.selectors import CandidateSelector
from semdraft_tf.decoding.state import (
    MIN_LOG_PROB,
    Beam,
    Candidates,
    Hypotheses,
    SearchState,
    concatenate_entries,
    is_valid_score,
    mask_scores,
)
from semdraft_tf.decoding.step_decoder import StepDecoder, StepInputs
from semdraft_tf.decoding.text_hash import TextHasher
from semdraft_tf.layers.attention import MASKED_ATTENTION_BIAS
from semdraft_tf.layers.packing import UNPACKED, Packing
from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, Tensor, create_range, gather_batched
from semdraft_tf.layers.transformer import DecoderCache

LOOKAHEAD = 3
"""A hypothesis is pruned if it would still lose after this many more tokens of probability 1.

Only the length limit is a strict bound, but that takes far more steps for the same result.
"""

_ELIGIBLE_SCORE_OFFSET = 1e5  # ranks top-1-eligible hypotheses above those kept for `n_best`


@dataclass
class BeamSearch:
    """Extends K hypotheses per sentence at each step, and moves finished ones to the n-best list.

    `create_search` assembles the parts. Subclasses arrange two streams in the state.
    """

    layout: Layout
    selector: CandidateSelector
    constraint: Constraint
    hash_texts: TextHasher
    config: SearchConfig
    beam_size: int

    tokens_per_step = 1

    @property
    def query_count(self) -> int:
        """Q."""
        return self.beam_size * len(self.layout.start_tokens)

    def count_steps(self, length_limit: Tensor) -> Tensor:
        """Return the maximum number of steps for an output of `length_limit` tokens."""
        return (length_limit + self.tokens_per_step - 1) // self.tokens_per_step

    def create_state(
        self, cache: DecoderCache, length_limits: Tensor, step_count: Tensor
    ) -> SearchState:
        """Return the state before step 0, with space for the ids of `step_count` steps.

        A sentence whose entry in `length_limits`, [B], is 0 starts as finished.
        """
        batch_size, length = ops.shape(length_limits)[0], step_count * self.tokens_per_step
        shape, list_shape = (batch_size, self.beam_size), (batch_size, self.config.n_best)
        length_limits = ops.cast(length_limits, INDEX_DTYPE)
        first_only = np.array([0] + [MIN_LOG_PROB] * (self.beam_size - 1), "float32")
        beam = Beam(
            ids=ops.full((*shape, length), PAD, INDEX_DTYPE),
            last_tokens=ops.full(shape, self.layout.start_tokens[0], INDEX_DTYPE),
            constraint_states=ops.full(shape, self._get_initial_states()[0], INDEX_DTYPE),
            log_probs=mask_scores(length_limits[:, None] > 0, first_only),
            is_top1_eligible=ops.ones(shape, "bool"),
            cache_attention_bias=ops.zeros((batch_size, self.query_count, 0), "float32"),
        )
        scores = ops.full(list_shape, MIN_LOG_PROB, "float32")
        finished = Hypotheses(ops.full((*list_shape, length), PAD, INDEX_DTYPE), scores)
        cache = cache.add_self_attention_cache()
        return SearchState(beam, finished, scores[:, :1], cache, length_limits)

    def run_step(
        self,
        decoder: StepDecoder,
        step: Tensor,
        state: SearchState,
        write_slots: Callable[..., Tensor],
        packing: Packing = UNPACKED,
    ) -> SearchState:
        """Extend every active hypothesis by its token number `step`.

        Args:
            write_slots: Called as `write_slots(buffer, block, slot=...)`, it returns the buffer
                with the block at that slot of axis 2.
            packing: Must keep every query of `compute_active_mask`.
        """
        write_slots = functools.partial(write_slots, slot=step * self.query_count)
        bias = state.beam.cache_attention_bias
        shape = (bias.shape[1], self.query_count)
        own_slots = np.where(np.eye(*shape), 0, MASKED_ATTENTION_BIAS).astype("float32")
        bias = write_slots(bias, ops.broadcast_to(own_slots, (ops.shape(bias)[0], *shape)))
        beam = state.beam._replace(cache_attention_bias=bias)
        ids = packing.pack(ops.reshape(beam.last_tokens, (-1,)))
        inputs = StepInputs(ids, step, *self._compute_attention_biases(beam), packing, write_slots)
        probabilities, cache = decoder.decode_step(inputs, state.cache)
        state = state._replace(beam=beam, cache=cache)
        return self._update_state(ops.cast(step, INDEX_DTYPE), state, probabilities, packing)[0]

    def finalize_hypotheses(self, finished: Hypotheses, best_score: Tensor) -> Hypotheses:
        """Return the result, in reading order, from these fields of the last state.

        With two targets, each entry of the list is two adjacent hypotheses.
        """
        return fill_empty_entries(finished._replace(ids=self._to_reading_order(finished.ids)))

    def is_unfinished(self, state: SearchState) -> Tensor:
        """Return [B]. Further steps do not change the result of a finished sentence."""
        return is_valid_score(ops.max(state.beam.log_probs, axis=1))

    def compute_active_mask(self, state: SearchState) -> Tensor:
        """Return [B, Q], true for the queries that the next step must compute."""
        return is_valid_score(state.beam.log_probs)

    def compute_needed_bias_mask(self, state: SearchState) -> Tensor:
        """Return whether a later step may use each row of `cache_attention_bias`: [B, rows]."""
        return self.compute_active_mask(state)

    def compute_length_penalty(self, length: Tensor) -> Tensor:
        """Return what divides a log-probability into a score. `length` includes the end token."""
        return ((5 + ops.cast(length, "float32")) / 6) ** self.config.length_penalty

    def _update_state(
        self, step: Tensor, state: SearchState, probabilities: Tensor, packing: Packing
    ) -> tuple[SearchState, Candidates, Tensor]:
        """Return the next state, the top-1-eligible candidates, and their scores if finished."""
        beam, limits = state.beam, state.length_limits[:, None]
        length = self._compute_length(step, state)
        steps_left = limits - length
        if self.tokens_per_step > 1:
            steps_left = (steps_left + (self.tokens_per_step - 1)) // self.tokens_per_step

        def select_candidates(parent_mask: Tensor) -> Candidates:
            parents = beam._replace(log_probs=mask_scores(parent_mask, beam.log_probs))
            return self.selector.select_candidates(
                probabilities, parents, step, steps_left, packing
            )

        candidates = eligible_candidates = select_candidates(beam.is_top1_eligible)
        log_probs, scores = self._split_finished(candidates, length)
        best_score = ops.maximum(state.best_score, ops.max(scores, axis=1, keepdims=True))
        margin_threshold = ops.max(log_probs, axis=1, keepdims=True) - self.config.beam_margin
        max_scores = self._estimate_max_scores(log_probs, length, limits)
        can_improve_best = max_scores > self._get_pruning_threshold(best_score)
        keep_mask = is_eligible = (log_probs >= margin_threshold) & can_improve_best
        ids = self._append_tokens(step, beam, candidates)
        if self.config.n_best == 1:
            entries = concatenate_entries(state.finished, Hypotheses(ids, scores))
            finished = keep_best(entries, 1, best_score)
        else:
            eligible_entries = Hypotheses(ids, scores)
            n_best_only_candidates = select_candidates(~beam.is_top1_eligible)
            candidates, is_eligible = self._fill_beam(
                candidates, is_eligible, n_best_only_candidates
            )
            log_probs, all_scores = self._split_finished(candidates, length)
            ids = self._append_tokens(step, beam, candidates)
            finished = self._update_n_best(
                state.finished, eligible_entries, Hypotheses(ids, all_scores), best_score
            )
            max_scores = self._estimate_max_scores(log_probs, length, limits)
            keep_mask = is_eligible | (max_scores > finished.scores[:, -1:])
        parent_states = gather_batched(beam.constraint_states, candidates.parent_indices)
        beam = Beam(
            ids=ids,
            last_tokens=candidates.tokens,
            constraint_states=self.constraint.update_states(parent_states, candidates.tokens),
            log_probs=mask_scores(keep_mask, log_probs),
            is_top1_eligible=is_eligible,
            cache_attention_bias=self._gather_parent_biases(beam, candidates.parent_indices),
        )
        state = state._replace(beam=beam, finished=finished, best_score=best_score)
        return state, eligible_candidates, scores

    def _split_finished(self, candidates: Candidates, length: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of unfinished candidates and the scores of finished ones."""
        is_finished = candidates.is_finished & is_valid_score(candidates.log_probs)
        scores = mask_scores(
            is_finished, candidates.log_probs / self.compute_length_penalty(length)
        )
        return ops.where(is_finished, MIN_LOG_PROB, candidates.log_probs), scores

    def _estimate_max_scores(self, log_probs: Tensor, length: Tensor, limits: Tensor) -> Tensor:
        length = ops.minimum(length + self.tokens_per_step + LOOKAHEAD, limits)
        return mask_scores(
            is_valid_score(log_probs), log_probs / self.compute_length_penalty(length)
        )

    def _fill_beam(
        self, candidates: Candidates, is_eligible: Tensor, other_candidates: Candidates
    ) -> tuple[Candidates, Tensor]:
        """Return the eligible `candidates`, then the best of the rest, with their flags."""
        candidates = concatenate_entries(candidates, other_candidates)
        is_eligible = ops.concatenate([is_eligible, ops.zeros_like(is_eligible)], axis=1)
        offsets = ops.where(is_eligible, _ELIGIBLE_SCORE_OFFSET, 0.0)
        _, indices = ops.top_k(candidates.log_probs + offsets, self.beam_size)
        candidates = Candidates._make(gather_batched(x, indices) for x in candidates)
        return candidates, gather_batched(is_eligible, indices)

    def _update_n_best(
        self, finished: Hypotheses, eligible: Hypotheses, others: Hypotheses, best_score: Tensor
    ) -> Hypotheses:
        """Add a new best entry from `eligible`, and all further entries from `others`."""
        for entries, compare in ((eligible, ops.equal), (others, ops.not_equal)):
            scores = mask_scores(compare(entries.scores, best_score), entries.scores)
            finished = concatenate_entries(finished, entries._replace(scores=scores))
        text_hashes = self.hash_texts(self._to_reading_order(finished.ids))
        finished = drop_duplicates(finished, text_hashes, best_score)
        return keep_best(finished, self.config.n_best, best_score)

    def _get_initial_states(self) -> list[int]:
        return list(map(self.constraint.get_initial_state, self.layout.reversed_streams))

    def _compute_attention_biases(self, beam: Beam) -> tuple[Tensor, Tensor | None]:
        """Return each query's bias for its own stream and for its partner: [B, 1, Q, slots]."""
        return beam.cache_attention_bias[:, None], None

    def _gather_parent_biases(self, beam: Beam, parent_indices: Tensor) -> Tensor:
        return gather_batched(beam.cache_attention_bias, parent_indices)

    def _compute_length(self, step: Tensor, state: SearchState) -> Tensor:
        """Return the number of tokens in a hypothesis after `step`: a scalar, or [B, 1]."""
        return (step + 1) * self.tokens_per_step

    def _get_pruning_threshold(self, best_score: Tensor) -> Tensor:
        return best_score

    def _append_tokens(self, step: Tensor, beam: Beam, candidates: Candidates) -> Tensor:
        """Return the ids of `candidates`, [B, K, T]."""
        is_current = ops.equal(create_range(ops.shape(beam.ids)[2]), step)
        parent_ids = gather_batched(beam.ids, candidates.parent_indices)
        return ops.where(is_current, candidates.tokens[:, :, None], parent_ids)

    def _to_reading_order(self, ids: Tensor) -> Tensor:
        """Map finished hypotheses in writing order, [B, n, T], to sentences of the same shape."""
        (batch_size, count, length), stream_count = ops.shape(ids), self.tokens_per_step
        streams = ops.reshape(ids, (batch_size * count, stream_count, length // stream_count))
        # For int64, `ops.unstack` would copy the ids from a GPU to the host.
        (sentences,) = self.layout.merge_streams(*(streams[:, i] for i in range(stream_count)))
        return ops.reshape(sentences, (batch_size, count, length))
