"""The settings of one forward pass, which every layer receives by keyword."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.tensor_ops import Tensor


@dataclass(frozen=True)
class ForwardContext:
    """The settings of one forward pass. The default is deterministic inference in float32.

    Attributes:
        dtype: The type of the activations.
        random: The random generator in training, and None otherwise. Its `draw_normal(shape)`,
            `draw_uniform(shape)` and `draw_integers(shape, low, high)` depend only on the seed and
            the step, so a resumed run repeats them.
        needs_gradients: False in a search, whose graph then omits custom gradients.
        prepared_weights: The result of `prepare_inference_weights`.
        matmul_part_count: The number of parts, which can run in parallel, of each matrix product.
        return_attention_weights: Whether the decoder returns its cross-attention weights.
    """

    dtype: str = "float32"
    random: StepRandomGenerator | None = None
    needs_gradients: bool = True
    prepared_weights: Mapping[tuple[int, str], tuple[Tensor, ...]] = field(default_factory=dict)
    matmul_part_count: int = 1
    return_attention_weights: bool = False

    @property
    def training(self) -> bool:
        """Whether this is a training pass."""
        return self.random is not None

    def apply_dropout(self, x: Tensor) -> Tensor:
        """Return `x`, [..., width], with the configured dropout if this is a training pass."""
        return x if self.random is None else self.random.apply_dropout(x)
