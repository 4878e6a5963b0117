"""Constraints on the tokens that a search may write."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from keras import ops
from numpy.typing import NDArray

from semdraft_tf.decoding.state import MIN_LOG_PROB
from semdraft_tf.decoding.utf8_automaton import (
    MAX_CHARACTER_BYTES,
    SYMBOL_COUNT,
    classify_tokens,
    get_automaton,
)
from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, Tensor, gather


class Constraint(Protocol):
    """An automaton over token ids, with one integer state for each stream of a hypothesis.

    Methods that take tensors work elementwise, on any shapes that broadcast.
    """

    def get_initial_state(self, is_reversed: bool) -> int:
        """Return the state before the first token of a forward or a right-to-left stream."""

    def compute_masks(self) -> NDArray[np.bool_]:
        """Return [masks, ids]: each set of allowed tokens, apart from the end token."""

    def compute_mask_indices(self, states: Tensor, steps_left: Tensor) -> Tensor:
        """Return the row of `compute_masks` for each state. `steps_left` includes this step."""

    def update_states(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Return the states after `tokens`."""

    def compute_ending_bias(self, states: Tensor) -> Tensor:
        """Return 0 where a sentence may end, and `MIN_LOG_PROB` elsewhere."""

    def compute_joining_bias(self, forward_states: Tensor, reversed_states: Tensor) -> Tensor:
        """Return 0 where two halves form a sentence, and `MIN_LOG_PROB` elsewhere."""


def _to_bias(is_allowed: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.where(is_allowed, 0, MIN_LOG_PROB).astype("float32").ravel()


class Utf8Constraint(Constraint):
    """Excludes control tokens, invalid byte sequences and empty translations."""

    def __init__(self, piece_bytes: Sequence[bytes]) -> None:
        self._automaton = get_automaton()
        self._symbols = np.array(classify_tokens(piece_bytes), INDEX_DTYPE)
        self._transitions = self._automaton.transitions.astype(INDEX_DTYPE).ravel()

    def get_initial_state(self, is_reversed: bool) -> int:
        return int(is_reversed)

    def compute_masks(self) -> NDArray[np.bool_]:
        steps_left = np.arange(1, MAX_CHARACTER_BYTES + 1)[:, None]
        is_allowed = self._automaton.token_counts[:, None] <= steps_left
        return is_allowed.reshape(-1, SYMBOL_COUNT)[:, self._symbols]

    def compute_mask_indices(self, states: Tensor, steps_left: Tensor) -> Tensor:
        # A character may start only if it can be finished in `steps_left`.
        steps_left = ops.minimum(ops.maximum(steps_left, 1), MAX_CHARACTER_BYTES)
        return states * MAX_CHARACTER_BYTES + (steps_left - 1)

    def update_states(self, states: Tensor, tokens: Tensor) -> Tensor:
        return gather(self._transitions, states * SYMBOL_COUNT + gather(self._symbols, tokens))

    def compute_ending_bias(self, states: Tensor) -> Tensor:
        return gather(_to_bias(self._automaton.can_end), states)

    def compute_joining_bias(self, forward_states: Tensor, reversed_states: Tensor) -> Tensor:
        can_join = self._automaton.can_join
        return gather(_to_bias(can_join), forward_states * len(can_join) + reversed_states)
