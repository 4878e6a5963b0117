"""Layer normalization."""

from typing import Any

from keras import ops

from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor

NORM_EPSILON = 1e-6


def _apply_layer_norm(x: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
    """Return the output and its gradient function, which needs half the passes of autodiff."""
    centered = x - ops.mean(x, axis=-1, keepdims=True)
    scale = ops.rsqrt(ops.mean(ops.square(centered), axis=-1, keepdims=True) + NORM_EPSILON)
    normalized = centered * scale

    def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gain_terms, mean_gain = upstream * normalized, gain[:, None] / x.shape[-1]
        offset = normalized * ops.matmul(gain_terms, mean_gain) + ops.matmul(upstream, mean_gain)
        return (upstream * gain - offset) * scale, ops.sum(gain_terms, 0), ops.sum(upstream, 0)

    return ops.add(normalized * gain, bias), compute_gradients


class LayerNorm(Layer):
    """Layer normalization of [tokens, width], computed in float32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = self.add_weight((width,), "ones", name="gain")
        self.bias = self.add_weight((width,), "zeros", name="bias")

    def call(self, x: Tensor, *, context: ForwardContext) -> Tensor:
        gain, bias = (ops.convert_to_tensor(weight.value) for weight in (self.gain, self.bias))
        inputs = ops.cast(x, "float32"), gain, bias
        # TensorFlow registers a custom gradient globally, which keeps its graph alive forever.
        if context.needs_gradients:
            return ops.cast(ops.custom_gradient(_apply_layer_norm)(*inputs), x.dtype)
        return ops.cast(_apply_layer_norm(*inputs)[0], x.dtype)
