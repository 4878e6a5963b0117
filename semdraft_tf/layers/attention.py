"""Multi-head attention.

A mask is an additive bias, [batch, 1, queries or 1, slots], which is 0 where a query may attend.
The queries of a batch row are its positions in training, and its hypotheses in search.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from keras import ops

from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.fusion import Fusion
from semdraft_tf.layers.packing import UNPACKED, Packing
from semdraft_tf.layers.projection import Linear
from semdraft_tf.layers.tensor_ops import Tensor

MASKED_ATTENTION_BIAS = -30_000.0
"""Finite even in float16, so that a row of only padding does not produce NaN."""


class AttentionMemory(NamedTuple):
    """Keys and values in the layout for matrix products."""

    keys: Tensor  # [batch, heads, depth, slots]
    values: Tensor  # [batch, heads, slots, depth]


class KeyValueCache(NamedTuple):
    """Keys and values in a layout that can grow. Both are [batch, heads, slots, depth]."""

    keys: Tensor
    values: Tensor

    def to_memory(self) -> AttentionMemory:
        return AttentionMemory(ops.transpose(self.keys, (0, 1, 3, 2)), self.values)


@dataclass(frozen=True)
class SelfAttentionPattern:
    """Which slots each query attends to.

    Attributes:
        bias: The mask for the query's own stream.
        partner_bias: With two interacting streams, the mask for the other one. That stream is in
            the same cache in search, and in the adjacent batch row in teacher forcing.
        fusion_weight: The weight of the attention to the other stream.
        packing: Maps the queries to the rows of the hidden states.
        write_slots: In search, returns a cache tensor with this step's block added on axis 2.
    """

    bias: Tensor
    partner_bias: Tensor | None = None
    fusion_weight: Tensor = 0.0
    packing: Packing = UNPACKED
    write_slots: Callable[[Tensor, Tensor], Tensor] | None = None


def swap_adjacent_rows(x: Tensor) -> Tensor:
    """Exchange rows 0 and 1, rows 2 and 3, and so on."""
    shape = ops.shape(x)
    return ops.reshape(ops.flip(ops.reshape(x, (shape[0] // 2, 2, -1)), axis=1), shape)


def to_attention_bias(mask: Tensor) -> Tensor:
    """Convert a boolean mask to an additive one of the same shape."""
    return ops.where(mask, 0.0, MASKED_ATTENTION_BIAS)


def _aggregate_values(scores: Tensor, values: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weighted values, [batch, heads, queries, depth], and the attention weights."""
    weights = ops.softmax(scores + ops.cast(bias, scores.dtype))
    return ops.matmul(weights, values), weights


class Attention(Layer):
    """The base of self-attention and cross-attention."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.depth = width // head_count
        self.merge = Linear(width, width)

    def compute_scores(self, queries: Tensor, memory: AttentionMemory) -> Tensor:
        """Map [batch, heads, queries, depth] to [batch, heads, queries, slots]."""
        return ops.matmul(queries, memory.keys) * self.depth**-0.5


class SelfAttention(Attention):
    """Attention to a token's own stream and, through `fusion_class`, to its partner stream."""

    def __init__(self, width: int, head_count: int, fusion_class: type[Fusion] | None) -> None:
        super().__init__(width, head_count)
        self.query_key_value = Linear(width, 3 * width)
        if fusion_class:
            self.fusion = fusion_class(self.depth)

    def call(
        self,
        x: Tensor,
        cache: KeyValueCache | None,
        *,
        pattern: SelfAttentionPattern,
        context: ForwardContext,
    ) -> tuple[Tensor, KeyValueCache | None]:
        """Return the output for `x`, both [tokens, width], and `cache` with this step added."""
        projected, batch_size = self.query_key_value(x, context=context), ops.shape(pattern.bias)[0]
        queries, *block = pattern.packing.split_heads(projected, batch_size, self.head_count, 3)
        if cache and pattern.write_slots:
            cache = KeyValueCache(*map(pattern.write_slots, cache, block, strict=True))
        memory = (cache or KeyValueCache(*block)).to_memory()
        scores = self.compute_scores(queries, memory)
        heads, _ = _aggregate_values(scores, memory.values, pattern.bias)
        if pattern.partner_bias is not None:
            if not cache:
                memory = AttentionMemory(*map(swap_adjacent_rows, memory))
                scores = self.compute_scores(queries, memory)
            partner_heads, _ = _aggregate_values(scores, memory.values, pattern.partner_bias)
            heads = self.fusion(heads, partner_heads, weight=pattern.fusion_weight, context=context)
        return self.merge(pattern.packing.merge_heads(heads), context=context), cache


class CrossAttention(Attention):
    """Attention from target tokens to the encoded source."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__(width, head_count)
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)

    def project_memory(self, states: Tensor, *, context: ForwardContext) -> AttentionMemory:
        """Return the keys and values of `states`, [batch, source length, width]."""
        projected = self.key_value(ops.reshape(states, (-1, states.shape[-1])), context=context)
        heads = UNPACKED.split_heads(projected, ops.shape(states)[0], self.head_count, 2)
        return KeyValueCache(*heads).to_memory()

    def call(
        self,
        x: Tensor,
        memory: AttentionMemory,
        bias: Tensor,
        *,
        packing: Packing,
        context: ForwardContext,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output for `x`, both [tokens, width], and the weights if requested."""
        projected = self.query(x, context=context)
        (queries,) = packing.split_heads(projected, ops.shape(bias)[0], self.head_count, 1)
        scores = self.compute_scores(queries, memory)
        heads, weights = _aggregate_values(scores, memory.values, bias)
        output = self.merge(packing.merge_heads(heads), context=context)
        return output, weights if context.return_attention_weights else None
