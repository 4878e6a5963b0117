"""Combines the per-pair terms of a batch into the scalar loss and the metrics."""

from collections.abc import Mapping
from typing import NamedTuple

import keras
from keras import ops

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.registry import create_component
from semdraft_tf.config.schema import Config, TrainingConfig
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.models.drafts.base import Draft
from semdraft_tf.models.losses.base import Batch, Loss
from semdraft_tf.models.losses.ctc import CTCLoss
from semdraft_tf.models.losses.masked_lm import MaskedLMLoss
from semdraft_tf.models.network import ModelOutput, Network

_RESERVED_NAMES = set(
    "loss nll uniform_nll tokens perplexity bleu step learning_rate lambda sigma added_loss "  # noqa: SIM905
    "sample_weight pair_index corpus_size tokens_per_second".split()
)


class LossCounts(NamedTuple):
    """The denominators of the loss, as float32 scalars. Padding is not counted."""

    token_count: Tensor
    pair_count: Tensor


def count_tokens_and_pairs(tokens: Tensor) -> LossCounts:
    """`tokens` is [batch]: the number of labels in each row."""
    return LossCounts(ops.sum(tokens), ops.sum(ops.minimum(tokens, 1.0)))


def flatten_sample_weight(sample_weight: Tensor) -> Tensor:
    """Convert [batch] or [batch, 1] to [batch], in float32."""
    sample_weight = ops.cast(sample_weight, "float32")
    shape = tuple(sample_weight.shape)
    if not shape or shape[1:] not in ((), (1,)):
        raise InputError(
            f"sample_weight has shape {shape}, expected one weight per pair: [batch] or [batch, 1]"
        )
    return ops.reshape(sample_weight, (-1,))


def _create_losses(config: Config, draft: Draft) -> dict[str, Loss]:
    losses: dict[str, Loss] = {"masked_nll": MaskedLMLoss(config.model)}
    if config.model.source == "speech":
        losses["ctc"] = CTCLoss(config.model)
    configured = [
        (name, create_component("loss", name, config.model, options))
        for name, options in config.training.losses.items()
    ]
    for name, loss in (*draft.create_losses(config.model).items(), *configured):
        if name in losses or name in _RESERVED_NAMES or name.startswith("val_"):
            raise InputError(f"the loss name {name} is in use for another value: choose another")
        if loss.normalization not in ("sentence", "token"):
            raise InputError(f'the normalization of the loss {name} must be "sentence" or "token"')
        losses[name] = loss
    return losses


class Perplexity(keras.metrics.Mean):
    """The exponential of a mean that is weighted by tokens. Keras averages the loss by rows."""

    def result(self) -> Tensor:
        return ops.exp(super().result())


class Objective(Layer):
    """The label-smoothed cross-entropy plus each `Loss` in `loss_terms`.

    The terms of a batch are a dictionary of [batch] tensors: the values of each `Loss`, and
        tokens       the labels of all streams, with end tokens; 0 in a row of padding
        nll          −log P(target | source)
        uniform_nll  the same sum with uniform labels, for label smoothing
    """

    def __init__(self, config: Config, draft: Draft) -> None:
        super().__init__("objective")
        self.loss_terms = _create_losses(config, draft)
        self.perplexity = Perplexity(name="perplexity")
        self.tokens = keras.metrics.Sum(name="tokens")
        self.sentence_means = [keras.metrics.Mean(name=name) for name in self.loss_terms]

    def compute_terms(
        self, network: Network, batch: Batch, output: ModelOutput, *, context: ForwardContext
    ) -> dict[str, Tensor]:
        """Return the terms for the teacher-forced `output` of `batch`."""
        nll, uniform_nll = network.output_layer.compute_cross_entropy(output.states, output.labels)
        terms = {"tokens": output.loss_mask, "nll": nll, "uniform_nll": uniform_nll}
        terms = {name: output.sum_by_pair(values) for name, values in terms.items()}
        for name, loss in self.loss_terms.items():
            if (values := loss.compute_values(network, batch, output, context=context)) is not None:
                if len(shape := getattr(values, "shape", ())) != 1:
                    raise InputError(
                        f"the loss {name} has shape {shape}, expected a [batch] tensor"
                    )
                terms[name] = ops.cast(values, "float32")
        return terms

    def combine_terms(
        self,
        terms: Mapping[str, Tensor],
        config: TrainingConfig,
        step: Tensor,
        sample_weight: Tensor | None = None,
        update_counts: LossCounts | None = None,
    ) -> Tensor:
        """Return the scalar loss at the training `step`.

        `sample_weight`, [batch], multiplies each pair's terms. As in Keras, it does not change the
        denominators. If the batch is one of several in an update, `update_counts` covers them all,
        and the result is this batch's share of the update's loss.
        """
        token_count, pair_count = update_counts or count_tokens_and_pairs(terms["tokens"])
        counts = {"token": ops.maximum(token_count, 1.0), "sentence": ops.maximum(pair_count, 1.0)}
        pair_weights = ops.minimum(terms["tokens"], 1.0)
        if sample_weight is not None:
            pair_weights *= flatten_sample_weight(sample_weight)
        smoothing = config.label_smoothing
        smoothed_nll = (1 - smoothing) * terms["nll"] + smoothing * terms["uniform_nll"]
        total = ops.sum(smoothed_nll * pair_weights) / counts["token"]
        for name, loss in self.loss_terms.items():
            if name in terms:
                penalty = ops.sum(loss.compute_penalties(terms[name]) * pair_weights)
                total += loss.compute_weight(config, step) * (penalty / counts[loss.normalization])
        return total

    def update_metrics(self, terms: Mapping[str, Tensor]) -> None:
        tokens = terms["tokens"]
        self.perplexity.update_state(terms["nll"] / ops.maximum(tokens, 1.0), tokens)
        self.tokens.update_state(tokens)
        for mean in self.sentence_means:
            if mean.name in terms:
                mean.update_state(terms[mean.name], ops.minimum(tokens, 1.0))
