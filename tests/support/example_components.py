"""Custom components that use only the public API. Importing this module registers them."""

import keras
from keras import ops

import semdraft_tf


@semdraft_tf.register_component("draft", "example-prefix")
class PrefixDraft(semdraft_tf.Draft):
    """Makes the memory longer than the source, with a stock Keras layer of another width."""

    def __init__(self, config, length=2):
        super().__init__(config)
        self.length = length
        self.projection = keras.layers.Dense(length * config.width)

    def compute_conditioning(self, network, source, overrides, *, context):
        prefix = context.apply_dropout(self.projection(source.compute_masked_mean()))
        prefix = ops.reshape(prefix, (-1, self.length, source.states.shape[-1]))
        states = ops.concatenate([ops.cast(prefix, source.states.dtype), source.states], axis=1)
        mask = ops.concatenate([ops.ones_like(prefix[:, :, 0], "bool"), source.valid_mask], axis=1)
        return semdraft_tf.Conditioning(semdraft_tf.EncodedSequence(states, mask))


@semdraft_tf.register_component("loss", "example-length")
class LengthLoss(semdraft_tf.Loss):
    """Has weights of its own."""

    def __init__(self, config, weight=0.1):
        super().__init__(config, weight)
        self.head = keras.layers.Dense(1)

    def compute_values(self, network, batch, output, *, context):
        predictions = self.head(output.source.compute_masked_mean())[:, 0]
        return ops.square(predictions - ops.log1p(output.sum_by_pair(output.loss_mask)))


@semdraft_tf.register_component("loss", "example-entropy")
class EntropyLoss(semdraft_tf.Loss):
    """Differentiates through the output distribution."""

    normalization = "token"

    def compute_values(self, network, batch, output, *, context):
        log_probs = ops.log_softmax(
            network.output_layer.compute_logits(output.states, context=context)
        )
        return output.sum_by_pair(ops.sum(ops.exp(log_probs) * log_probs, axis=-1))
