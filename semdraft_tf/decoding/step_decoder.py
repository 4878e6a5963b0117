"""The interface between a search and a model."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from semdraft_tf.layers.packing import Packing
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import DecoderCache


class StepInputs(NamedTuple):
    ids: Tensor  # [rows]: the last token of each query
    position: Tensor  # a scalar: the step number
    attention_bias: Tensor  # [B, 1, Q, slots], with this step's slots
    partner_bias: Tensor | None  # the same shape: with two streams, the slots of the other one
    packing: Packing
    write_slots: Callable[[Tensor, Tensor], Tensor]  # see `SelfAttentionPattern`


class StepDecoder(Protocol):
    def decode_step(self, inputs: StepInputs, cache: DecoderCache) -> tuple[Tensor, DecoderCache]:
        """Return the next-token probabilities, [rows, ids], and `cache` with this step added."""
