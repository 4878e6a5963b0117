"""The paper's two schedules (Ai and Fang 2021, section 4.4), as functions of the training step."""

from keras import ops

from semdraft_tf.config.schema import TrainingConfig
from semdraft_tf.layers.tensor_ops import Tensor


def _compute_ramp(step: Tensor, start: int, length: int) -> Tensor:
    """Return 0 until `start`, then rise to 1 over `length` steps. With `length` 0, return 1."""
    if not length:
        return ops.ones((), "float32")
    return ops.clip((ops.cast(step, "float32") - start) / length, 0.0, 1.0)


def compute_kl_weight(config: TrainingConfig, step: Tensor) -> Tensor:
    """Return λ, the weight of the KL loss."""
    return config.kl_weight * _compute_ramp(step, 0, config.kl_steps)


def compute_generator_sigma(config: TrainingConfig, step: Tensor) -> Tensor:
    """Return σ, the weight of G(s) in u. It starts to rise when λ has reached its maximum."""
    return _compute_ramp(step, config.kl_steps, config.generator_steps)
