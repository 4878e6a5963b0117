"""Masked language modeling (Devlin et al. 2019), which trains the encoder on monolingual text."""

from typing import NamedTuple

from keras import ops

from semdraft_tf.common.batch_keys import MONOLINGUAL
from semdraft_tf.common.token_ids import FIRST_TEXT_ID, MASK
from semdraft_tf.config.schema import TrainingConfig
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.tensor_ops import Tensor, gather_batched
from semdraft_tf.models.losses.base import Batch, Loss
from semdraft_tf.models.network import ModelOutput, Network

_SELECTED_PERCENT = 15
_MASK_RATE = 0.8
_REPLACE_RATE = 0.1


class MaskedTokens(NamedTuple):
    ids: Tensor  # [batch, length]: the encoder's input
    positions: Tensor  # [batch, slots]: the positions to predict; only these get logits
    labels: Tensor  # [batch, slots]
    weights: Tensor  # [batch, slots]: they sum to 1 in each sentence, and are 0 in unused slots


def mask_tokens(ids: Tensor, vocabulary_size: int, random: StepRandomGenerator) -> MaskedTokens:
    """Select 15% of the tokens in each row of `ids`, [batch, length], and at least one.

    Of those, 80% become the mask token, 10% a random token, and 10% are unchanged.
    """
    shape, is_text = ops.shape(ids), ids >= FIRST_TEXT_ID
    slot_count = shape[1] * _SELECTED_PERCENT // 100 + 1
    draws, positions = ops.top_k(ops.where(is_text, random.draw_uniform(shape), -1.0), slot_count)
    counts = (ops.sum(ops.cast(is_text, "int32"), 1, keepdims=True) * _SELECTED_PERCENT + 50) // 100
    is_used = (ops.arange(slot_count, dtype="int32") < ops.maximum(counts, 1)) & (draws >= 0)
    one_hot = ops.equal(positions[:, :, None], ops.arange(shape[1], dtype="int32"))
    is_selected = ops.any(one_hot & is_used[:, :, None], axis=1)

    draws = random.draw_uniform(shape)
    random_ids = random.draw_integers(shape, FIRST_TEXT_ID, vocabulary_size)
    corrupted = ops.where(draws < _MASK_RATE + _REPLACE_RATE, random_ids, ids)
    corrupted = ops.where(is_selected, ops.where(draws < _MASK_RATE, MASK, corrupted), ids)
    weights = ops.cast(is_used, "float32")
    weights /= ops.maximum(ops.sum(weights, axis=1, keepdims=True), 1.0)
    return MaskedTokens(corrupted, positions, gather_batched(ids, positions), weights)


class MaskedLMLoss(Loss):
    """The mean negative log-likelihood of the masked tokens in each row's monolingual sentence."""

    def compute_values(
        self, network: Network, batch: Batch, output: ModelOutput, *, context: ForwardContext
    ) -> Tensor | None:
        if not context.random or MONOLINGUAL not in batch:
            return None
        masked = mask_tokens(
            batch[MONOLINGUAL], network.config.model.vocabulary_size, context.random
        )
        states = gather_batched(
            network.encode(masked.ids, context=context).states, masked.positions
        )
        nll, _ = network.output_layer.compute_cross_entropy(states, masked.labels)
        return ops.sum(nll * masked.weights, axis=1)

    def compute_weight(self, config: TrainingConfig, step: Tensor) -> Tensor:
        return config.masked_weight
