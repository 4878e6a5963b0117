"""Selection of the K candidates that continue each sentence's beam."""

from typing import Protocol

import numpy as np
from keras import ops

from semdraft_tf.common.token_ids import DELAY, END, NULL
from semdraft_tf.decoding.constraints import Constraint
from semdraft_tf.decoding.state import Beam, Candidates, mask_scores
from semdraft_tf.decoding.top_tokens import TopTokens
from semdraft_tf.layers.packing import UNPACKED, Packing
from semdraft_tf.layers.tensor_ops import (
    INDEX_DTYPE,
    LOG_EPSILON,
    Tensor,
    create_range,
    find_top_k,
    gather,
    gather_batched,
)


class CandidateSelector(Protocol):
    def select_candidates(
        self, probabilities: Tensor, beam: Beam, step: Tensor, steps_left: Tensor, packing: Packing
    ) -> Candidates:
        """Return K candidates for each sentence, in descending order of log-probability.

        Args:
            probabilities: [rows, ids], for the next token of each query.
            beam: The hypotheses to extend.
            step: A scalar, from 0.
            steps_left: [B, 1], the steps that may still write text, including this one.
            packing: Maps the rows to the queries.
        """


def _compute_log_prob(probabilities: Tensor, token: int) -> Tensor:
    """Return the log-probability of `token`, [rows]."""
    return ops.log(ops.cast(probabilities[:, token], "float32") + LOG_EPSILON)


class TopKSelector(CandidateSelector):
    """Selects the K most probable extensions that `constraint` allows."""

    def __init__(self, constraint: Constraint, beam_size: int) -> None:
        self._constraint, self._beam_size = constraint, beam_size
        self._find_top_tokens = TopTokens(constraint.compute_masks(), beam_size)

    def select_candidates(
        self, probabilities: Tensor, beam: Beam, step: Tensor, steps_left: Tensor, packing: Packing
    ) -> Candidates:
        size = self._beam_size
        mask_indices = self._compute_mask_indices(beam, steps_left, packing)
        text_log_probs, parent_indices, tokens = self._find_top_tokens(
            probabilities, mask_indices, beam.log_probs, packing
        )
        end_log_probs = packing.unpack(_compute_log_prob(probabilities, END))
        end_log_probs = beam.log_probs + ops.reshape(end_log_probs, (-1, size))
        end_bias = self._constraint.compute_ending_bias(beam.constraint_states)
        log_probs, indices, is_finished = self._merge_with_endings(
            text_log_probs, end_log_probs, end_bias, steps_left
        )
        text_indices = ops.minimum(indices, size - 1)
        return Candidates(
            log_probs,
            ops.where(is_finished, indices - size, gather_batched(parent_indices, text_indices)),
            ops.where(is_finished, END, gather_batched(tokens, text_indices)),
            is_finished,
        )

    def _compute_mask_indices(self, beam: Beam, steps_left: Tensor, packing: Packing) -> Tensor:
        indices = self._constraint.compute_mask_indices(beam.constraint_states, steps_left)
        return packing.pack(ops.reshape(indices, (-1,)))

    def _merge_with_endings(
        self, text_log_probs: Tensor, end_log_probs: Tensor, end_bias: Tensor, steps_left: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Select the K best of the extensions by text, [B, n], and by the end token, [B, K].

        Returns their log-probabilities, their indices among the n + K, and whether they finish.
        At the length limit every character is complete, so `end_bias`, [B, K], does not apply.
        """
        can_continue = steps_left > 0
        end_log_probs += ops.where(can_continue, end_bias, 0.0)
        options = ops.concatenate([mask_scores(can_continue, text_log_probs), end_log_probs], 1)
        log_probs, indices = find_top_k(options, self._beam_size)
        return log_probs, indices, indices >= text_log_probs.shape[1]


class TokenPairSelector(TopKSelector):
    """Selects the K most probable token pairs, [B, K, 2], for the two halves of a sentence.

    Both halves end at the same step, and must end after a null token.
    """

    def select_candidates(
        self, probabilities: Tensor, beam: Beam, step: Tensor, steps_left: Tensor, packing: Packing
    ) -> Candidates:
        size, row_count, constraint = self._beam_size, ops.shape(probabilities)[0], self._constraint
        mask_indices = self._compute_mask_indices(beam, steps_left[..., None], packing)
        log_probs, _, tokens = self._find_top_tokens(
            probabilities, mask_indices, ops.zeros((row_count, 1), "float32"), UNPACKED
        )
        # The options of a stream are its K best text tokens, the null token and the end token.
        control_log_probs = [_compute_log_prob(probabilities, x)[:, None] for x in (NULL, END)]
        control_tokens = ops.broadcast_to(np.array([NULL, END], INDEX_DTYPE), (row_count, 2))
        log_probs, tokens = (
            ops.reshape(packing.unpack(ops.concatenate(options, 1)), (-1, size, 2, size + 2))
            for options in ([log_probs, *control_log_probs], [tokens, control_tokens])
        )
        first, second = ops.unstack(log_probs, num=2, axis=2)

        prefixes = mask_scores(ops.not_equal(beam.last_tokens[:, :, 1], NULL), beam.log_probs)
        pairs = (prefixes[..., None] + first[..., :size])[..., None] + second[:, :, None, :-1]
        # A character's bytes may be in both halves. After a null token, the halves must join.
        head, tail = beam.constraint_states[:, :, :1], beam.constraint_states[:, :, 1:]
        extended_head = constraint.update_states(head, tokens[:, :, 0, :size])
        is_null = np.eye(size + 1, dtype="float32")[size]
        pairs += constraint.compute_joining_bias(extended_head, tail)[..., None] * is_null
        log_probs, indices, is_finished = self._merge_with_endings(
            ops.reshape(pairs, (-1, size * size * (size + 1))),
            beam.log_probs + (first[..., -1] + second[..., -1]),
            constraint.compute_joining_bias(head, tail)[..., 0],
            steps_left,
        )

        # For each index: the parent, then the index of each stream's token in `tokens`.
        options = [
            *np.ndindex(size, size, size + 1),
            *((k, size + 1, size + 1) for k in range(size)),
        ]
        table = [(k, 2 * k * (size + 2) + a, (2 * k + 1) * (size + 2) + b) for k, a, b in options]
        selected = gather(np.array(table, INDEX_DTYPE), indices)
        tokens = ops.reshape(tokens, (-1, 2 * size * (size + 2)))
        tokens = gather_batched(tokens, ops.reshape(selected[..., 1:], (-1, 2 * size)))
        tokens = ops.reshape(tokens, (-1, size, 2))
        return Candidates(log_probs, selected[..., 0], tokens, is_finished)


def compute_stream_delays(row_count: Tensor, wait_steps: int) -> Tensor:
    """Return the delay, [2B, 1], of streams that alternate between two targets."""
    return create_range(row_count)[:, None] % 2 * wait_steps


class DelayedSelector(CandidateSelector):
    """Writes the delay token in every second stream for `wait_steps`, then uses `selector`."""

    def __init__(self, selector: CandidateSelector, wait_steps: int) -> None:
        self._selector, self._wait_steps = selector, wait_steps

    def select_candidates(
        self, probabilities: Tensor, beam: Beam, step: Tensor, steps_left: Tensor, packing: Packing
    ) -> Candidates:
        selected = self._selector.select_candidates(probabilities, beam, step, steps_left, packing)
        row_count, size = ops.shape(beam.log_probs)
        is_waiting = step < compute_stream_delays(row_count, self._wait_steps)
        delayed = beam.log_probs, np.arange(size, dtype=INDEX_DTYPE), DELAY, False
        return Candidates._make(
            ops.where(is_waiting, *x) for x in zip(delayed, selected, strict=True)
        )
