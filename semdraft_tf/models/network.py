"""The layers of the model, and its forward pass: source, encoder, draft, decoder."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from semdraft_tf.common.batch_keys import SOURCE
from semdraft_tf.common.token_ids import PAD
from semdraft_tf.config.registry import create_component
from semdraft_tf.config.schema import Config
from semdraft_tf.decoding.decoders import DECODER_SPECS
from semdraft_tf.decoding.layouts import Streams
from semdraft_tf.layers.attention import SelfAttentionPattern, swap_adjacent_rows, to_attention_bias
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.embedding import TiedEmbedding, encode_positions
from semdraft_tf.layers.front_ends import FRONT_ENDS, compute_valid_mask
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import Decoder, EncodedSequence, Encoder
from semdraft_tf.layers.word_drop import WordDrop
from semdraft_tf.models.drafts.base import Conditioning, Draft, DraftOverrides
from semdraft_tf.models.output_layer import OutputLayer, TiedOutputLayer


class ModelOutput(NamedTuple):
    """The results of a teacher-forced pass. "rows" is the batch size times the decoder's streams.

    Attributes:
        source: The encoder's output.
        conditioning: The draft's output.
        states: [rows, length, width] in `context.dtype`: the state that predicts each label.
        labels: [rows, length]: the target ids, in the order in which the decoder writes them.
        loss_mask: [rows, length]: 1.0 at each label that has a loss, and 0.0 at padding.
        attention_weights: If the context requests them, the cross-attention weights of each
            decoder block, [batch, heads, streams x length, memory length].
    """

    source: EncodedSequence
    conditioning: Conditioning
    states: Tensor
    labels: Tensor
    loss_mask: Tensor
    attention_weights: tuple[Tensor, ...]

    def sum_by_pair(self, values: Tensor) -> Tensor:
        """Sum `values`, [rows, length], over the labels of each pair. Returns float32 [batch]."""
        values = ops.cast(values, "float32") * self.loss_mask
        return ops.sum(ops.reshape(values, (ops.shape(self.source.states)[0], -1)), axis=1)


class Network(keras.Model):
    """An embedding, an encoder, a draft, a decoder and an output layer.

    Stored files depend on the attribute names and on the order in which weights are created.

    Attributes:
        step: The number of training steps. All schedules and random draws follow from it.
    """

    def __init__(self, config: Config, feature_depth: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config, model_config = config, config.model
        self.word_drop = WordDrop(model_config.vocabulary_size)
        self.embedding = TiedEmbedding(model_config.vocabulary_size, model_config.width)
        if model_config.reads_files:
            self.front_end = FRONT_ENDS[model_config.source](config, feature_depth)
        self.encoder = Encoder(model_config)
        options = model_config.draft_options
        self.draft: Draft = create_component("draft", model_config.draft, model_config, options)
        self.decoder = Decoder(model_config)
        self.output_layer: OutputLayer = TiedOutputLayer(self.embedding)
        self.layout = DECODER_SPECS[model_config.decoder].layout_class(model_config)
        scalar = {"trainable": False, "autocast": False, "aggregation": "only_first_replica"}
        self.step = self.add_weight((), "zeros", "int", name="step", **scalar)
        if model_config.needs_partners:
            # 1 if the last step had pseudo-references. Otherwise the streams search independently.
            self.partnered = self.add_weight((), "zeros", "float32", name="partnered", **scalar)
        self.built = True

    def encode(self, source: Tensor, *, context: ForwardContext) -> EncodedSequence:
        """Encode padded ids, [batch, length], or features, [batch, length, depth]."""
        valid_mask, width = compute_valid_mask(source), self.embedding.width
        # Word drop leaves padding inside a sentence, so positions count only valid tokens.
        positions = ops.maximum(ops.cumsum(ops.cast(valid_mask, "int32"), axis=1) - 1, 0)
        table = encode_positions(ops.arange(ops.shape(source)[1]), width)
        encodings = ops.take(table, positions, axis=0)
        if len(source.shape) == 2:
            x = ops.cast(self.embedding(source, encodings), context.dtype)
        else:
            x = self.front_end(ops.cast(source, context.dtype), valid_mask, context=context)
            x += ops.cast(ops.reshape(encodings, (-1, width)), context.dtype)
        states = self.encoder(x, valid_mask, context=context)
        return EncodedSequence(ops.reshape(states, (*ops.shape(valid_mask), width)), valid_mask)

    def compute_target_vectors(
        self, targets: Sequence[Tensor], *, context: ForwardContext
    ) -> Tensor:
        """Return t, [batch, width]: the mean encoder state, without dropout, over all `targets`."""
        context = dataclasses.replace(context, random=None)
        means = [self.encode(ids, context=context).compute_masked_mean() for ids in targets]
        return sum(means) / len(means)

    def embed_targets(self, ids: Tensor, positions: Tensor, *, context: ForwardContext) -> Tensor:
        """Return the decoder's input, [tokens, width], for `ids` at `positions`."""
        encodings = encode_positions(positions, self.embedding.width)
        return ops.cast(self.embedding(ids, encodings), context.dtype)

    def decode_teacher_forced(
        self, batch: Mapping[str, Tensor], streams: Streams, *, context: ForwardContext
    ) -> ModelOutput:
        """Encode the source of `batch`, and predict each label of `streams` from earlier labels."""
        overrides = DraftOverrides()
        if context.training:
            overrides = self.draft.create_training_overrides(self, batch, context=context)
        source = self.encode(batch[SOURCE], context=context)
        conditioning = self.draft.compute_conditioning(self, source, overrides, context=context)
        cache = self.decoder.project_memory(conditioning.memory, context=context)

        labels, (row_count, length) = streams.labels, ops.shape(streams.labels)
        positions = ops.arange(length)
        causal_mask = positions[:, None] >= positions
        bias = ops.broadcast_to(to_attention_bias(causal_mask), (row_count, 1, length, length))
        pattern, fusion_weight = SelfAttentionPattern(bias), self.config.model.fusion_weight
        if streams.are_interacting and fusion_weight:
            partner_mask = (
                causal_mask & ops.not_equal(swap_adjacent_rows(labels), PAD)[:, None, None]
            )
            pattern = SelfAttentionPattern(bias, to_attention_bias(partner_mask), fusion_weight)
        x = self.embed_targets(streams.shift_labels(), positions, context=context)
        states, _, weights = self.decoder(x, cache, pattern=pattern, context=context)
        states = ops.reshape(states, (row_count, length, self.embedding.width))
        return ModelOutput(
            source, conditioning, states, labels, streams.compute_loss_mask(), weights
        )
