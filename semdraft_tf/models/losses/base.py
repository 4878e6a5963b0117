"""The interface of a loss that is added to the translation cross-entropy."""

from collections.abc import Mapping
from typing import Literal

from semdraft_tf.config.schema import ModelConfig, TrainingConfig
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.models.network import ModelOutput, Network

type Batch = Mapping[str, Tensor]


class Loss(Layer):
    """One term of the training objective. Implement `compute_values`.

    Register the subclass with `register_component` and name it in the setting `losses`, or return
    an instance from `Draft.create_losses`. The mean of its values is logged under its name, and
    `predict` returns the values. Weights and sublayers are trained and saved with the model.

    Args:
        config: `model.config.model`, with settings such as `width` and `vocabulary_size`.
        weight: The factor of this term. It and any further constructor arguments of a subclass
            come from the setting `losses`.

    Attributes:
        normalization: What the sum of the values is divided by: with `"sentence"`, the number of
            pairs in the update; with `"token"`, its number of target tokens.
    """

    normalization: Literal["sentence", "token"] = "sentence"

    def __init__(self, config: ModelConfig, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def compute_values(
        self, network: Network, batch: Batch, output: ModelOutput, *, context: ForwardContext
    ) -> Tensor | None:
        """Compute the value for each pair.

        Args:
            network: The model, with its `embedding`, `encoder`, `decoder` and `output_layer`.
            batch: `"source"` and `"target"` are padded ids, [batch, length], in which 0 is padding.
                In training, the source is the one after word drop.
            output: The results of the teacher-forced pass over `batch`.
            context: The settings of that pass.

        Returns:
            [batch], or None if the loss does not apply to this pass. Rows of only padding are
            ignored, but their values must be finite.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement compute_values")

    def compute_weight(self, config: TrainingConfig, step: Tensor) -> Tensor:
        """Return the factor of this term, by default `self.weight`. Override this for a schedule.

        Args:
            config: `model.config.training`, with settings such as `steps`.
            step: The number of training steps so far, as a scalar integer tensor.
        """
        return self.weight

    def compute_penalties(self, values: Tensor) -> Tensor:
        """Map the logged `values`, [batch], to those that are minimized. By default, the same."""
        return values
