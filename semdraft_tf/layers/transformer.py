"""The encoder and decoder stacks (Vaswani et al. 2017). States are [tokens, width]."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keras import ops

from semdraft_tf.config.registry import get_component
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.layers.attention import (
    AttentionMemory,
    CrossAttention,
    KeyValueCache,
    SelfAttention,
    SelfAttentionPattern,
    to_attention_bias,
)
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.normalization import LayerNorm
from semdraft_tf.layers.projection import FeedForward
from semdraft_tf.layers.tensor_ops import Tensor


class EncodedSequence(NamedTuple):
    """A batch of sequences of hidden states.

    Attributes:
        states: [batch, length, width].
        valid_mask: [batch, length], false at padding. A whole row can be padding.
    """

    states: Tensor
    valid_mask: Tensor

    def compute_masked_mean(self) -> Tensor:
        """Return the float32 mean of the valid states, [batch, width]; 0 for a row of padding."""
        weights = ops.cast(self.valid_mask, "float32")[:, :, None]
        total = ops.sum(ops.cast(self.states, "float32") * weights, axis=1)
        return total / ops.maximum(ops.sum(weights, axis=1), 1.0)


class DecoderCache(NamedTuple):
    """The keys and values of every decoder block. Each tensor has the batch on axis 0."""

    memories: tuple[AttentionMemory, ...]
    memory_bias: Tensor  # [batch, 1, 1, source length]
    self_attention: tuple[KeyValueCache, ...] = ()  # empty in teacher forcing

    def add_self_attention_cache(self) -> DecoderCache:
        """Return a copy with a self-attention cache of zero slots for each block."""
        values = self.memories[0].values
        batch_size, head_count, _, depth = ops.shape(values)
        empty = ops.zeros((batch_size, head_count, 0, depth), values.dtype)
        return self._replace(self_attention=(KeyValueCache(empty, empty),) * len(self.memories))


class DecoderOutput(NamedTuple):
    states: Tensor  # [tokens, width]
    self_attention: tuple[KeyValueCache, ...]  # in search, the updated cache of each block
    attention_weights: tuple[Tensor, ...]  # if requested, each [batch, heads, queries, slots]


class Residual(Layer):
    """A sublayer with its skip connection, dropout and normalization."""

    def __init__(self, sublayer: Layer, config: ModelConfig) -> None:
        super().__init__()
        self.sublayer = sublayer
        self.norm = LayerNorm(config.width)
        self.pre_norm = config.norm == "pre"

    def call(self, x: Tensor, *args: Any, context: ForwardContext, **kwargs: Any) -> Any:
        """Return the new states, and the sublayer's second result or None."""
        inputs = self.norm(x, context=context) if self.pre_norm else x
        outputs = self.sublayer(inputs, *args, context=context, **kwargs)
        update, second_result = outputs if isinstance(outputs, tuple) else (outputs, None)
        x += context.apply_dropout(update)
        return x if self.pre_norm else self.norm(x, context=context), second_result


class EncoderBlock(Layer):
    """Self-attention and a feed-forward layer. Stored weight paths contain this class name."""

    def __init__(self, config: ModelConfig, fusion_class: Any = None) -> None:
        super().__init__()
        attention = SelfAttention(config.width, config.heads, fusion_class)
        self.self_attention = Residual(attention, config)
        self.feed_forward = Residual(FeedForward(config.width, config.filter_size), config)

    def call(self, x: Tensor, *, pattern: SelfAttentionPattern, context: ForwardContext) -> Tensor:
        x, _ = self.self_attention(x, None, pattern=pattern, context=context)
        return self.feed_forward(x, context=context)[0]


class DecoderBlock(EncoderBlock):
    """Adds cross-attention, which is created last because optimizer state is stored by position."""

    def __init__(self, config: ModelConfig) -> None:
        fusion_class = get_component("fusion", config.fusion) if config.has_two_streams else None
        super().__init__(config, fusion_class)
        self.cross_attention = Residual(CrossAttention(config.width, config.heads), config)

    def call(  # type: ignore[override]
        self,
        x: Tensor,
        cache: KeyValueCache | None,
        *memory: Any,
        pattern: SelfAttentionPattern,
        context: ForwardContext,
    ) -> tuple[Tensor, KeyValueCache | None, Tensor | None]:
        """`memory` is an `AttentionMemory` and its bias. Returns states, cache and weights."""
        x, cache = self.self_attention(x, cache, pattern=pattern, context=context)
        x, weights = self.cross_attention(x, *memory, packing=pattern.packing, context=context)
        return self.feed_forward(x, context=context)[0], cache, weights


class Stack(Layer):
    """A sequence of blocks. With pre-norm, the output of the last one is normalized too."""

    def __init__(self, blocks: Sequence[Layer], config: ModelConfig, name: str) -> None:
        super().__init__(name)
        self.blocks = list(blocks)
        self.final_norm = LayerNorm(config.width) if config.norm == "pre" else None

    def normalize_output(self, x: Tensor, context: ForwardContext) -> Tensor:
        return x if self.final_norm is None else self.final_norm(x, context=context)


class Encoder(Stack):
    def __init__(self, config: ModelConfig) -> None:
        blocks = [EncoderBlock(config) for _ in range(config.encoder_layers)]
        super().__init__(blocks, config, "encoder")

    def call(self, x: Tensor, valid_mask: Tensor, *, context: ForwardContext) -> Tensor:
        """Encode `x`, [batch x length, width], whose `valid_mask` is [batch, length]."""
        pattern = SelfAttentionPattern(to_attention_bias(valid_mask)[:, None, None, :])
        x = context.apply_dropout(x)
        for block in self.blocks:
            x = block(x, pattern=pattern, context=context)
        return self.normalize_output(x, context)


class Decoder(Stack):
    def __init__(self, config: ModelConfig) -> None:
        blocks = [DecoderBlock(config) for _ in range(config.decoder_layers)]
        super().__init__(blocks, config, "decoder")

    def project_memory(self, memory: EncodedSequence, *, context: ForwardContext) -> DecoderCache:
        """Compute the cross-attention keys and values of every block, once per sentence."""
        states = ops.cast(memory.states, context.dtype)
        attentions = [block.cross_attention.sublayer for block in self.blocks]
        memories = tuple(layer.project_memory(states, context=context) for layer in attentions)
        return DecoderCache(memories, to_attention_bias(memory.valid_mask)[:, None, None, :])

    def call(
        self,
        x: Tensor,
        cache: DecoderCache,
        *,
        pattern: SelfAttentionPattern,
        context: ForwardContext,
    ) -> DecoderOutput:
        """Decode whole sentences or, if `cache` has self-attention slots, one search step."""
        x, new_caches, attention_weights = context.apply_dropout(x), [], []
        for index, block in enumerate(self.blocks):
            block_cache = cache.self_attention[index] if cache.self_attention else None
            inputs = x, block_cache, cache.memories[index], cache.memory_bias
            x, block_cache, weights = block(*inputs, pattern=pattern, context=context)
            new_caches.append(block_cache)
            attention_weights.append(weights)
        return DecoderOutput(
            self.normalize_output(x, context), tuple(new_caches), tuple(attention_weights)
        )
