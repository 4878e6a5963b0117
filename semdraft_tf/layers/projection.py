"""Layers that multiply by a weight matrix."""

import functools
import math

import keras
from keras import ops

from semdraft_tf.layers.base import Layer, walk_attributes
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor


class ProjectionLayer(Layer):
    """A layer whose weights are cast or transposed before a matrix product."""

    def prepare_weights(self, dtype: str) -> tuple[Tensor, ...]:
        """Return the kernel, [inputs, outputs], and the bias if there is one, in `dtype`."""
        raise NotImplementedError

    def project(self, x: Tensor, *, context: ForwardContext) -> Tensor:
        """Map [..., inputs] to [..., outputs]."""
        dtype = keras.backend.standardize_dtype(x.dtype)
        weights = context.prepared_weights.get((id(self), dtype))
        kernel, *bias = weights or self.prepare_weights(dtype)
        if (part_count := math.gcd(context.matmul_part_count, kernel.shape[0])) == 1:
            products = [ops.matmul(x, kernel)]
        else:  # A kernel's rows can be split without a copy.
            parts = ops.split(x, part_count, axis=-1), ops.split(kernel, part_count)
            products = list(map(ops.matmul, *parts, strict=True))
        return functools.reduce(ops.add, products + bias)


def prepare_inference_weights(
    model: keras.Layer, dtype: str
) -> dict[tuple[int, str], tuple[Tensor, ...]]:
    """Prepare each projection of `model` once, so that a loop does not repeat it at every step."""
    layers = (node for _, node in walk_attributes(model) if isinstance(node, ProjectionLayer))
    return {(id(layer), dtype): layer.prepare_weights(dtype) for layer in layers}


class Linear(ProjectionLayer):
    """An affine map from [..., input_size] to [..., output_size]."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.kernel = self.add_weight((input_size, output_size), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((output_size,), "zeros", name="bias")

    def prepare_weights(self, dtype: str) -> tuple[Tensor, ...]:
        return ops.cast(self.kernel, dtype), ops.cast(self.bias, dtype)

    def call(self, x: Tensor, *, context: ForwardContext) -> Tensor:
        return self.project(x, context=context)


class FeedForward(Layer):
    """Two linear layers around a ReLU, from [..., width] to [..., width]."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.expand = Linear(width, hidden_size)
        self.contract = Linear(hidden_size, width)

    def call(self, x: Tensor, *, context: ForwardContext) -> Tensor:
        return self.contract(ops.relu(self.expand(x, context=context)), context=context)
