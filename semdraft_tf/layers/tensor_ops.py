"""Indexing operations that take fewer TensorFlow ops than their `keras.ops` equivalents."""

from typing import Any

import keras
from keras import ops

type Tensor = Any
"""A tensor of the current Keras back end."""

LOG_EPSILON = 1e-37
"""Added to a probability before its logarithm, in case it has underflowed."""

INDEX_DTYPE = "int64" if keras.backend.backend() == "tensorflow" else "int32"
"""The type of search indices. TensorFlow copies int32 tensors to the host for arithmetic."""


def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Return slices of `x` at nonnegative `indices`. `ops.take` adds five ops for negative ones."""
    if keras.backend.backend() != "tensorflow":
        return ops.take(x, indices, axis=axis)
    import tensorflow as tf

    return tf.gather(ops.convert_to_tensor(x), indices, axis=axis)


def gather_batched(x: Tensor, indices: Tensor) -> Tensor:
    """Index each row of `x`, [batch, options, ...], with [batch, n]. Returns [batch, n, ...]."""
    if keras.backend.backend() != "tensorflow":
        return ops.convert_to_tensor(x)[create_range(x.shape[0])[:, None], indices]
    import tensorflow as tf

    return tf.gather(x, indices, batch_dims=1)


def find_top_k(x: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    """Return the `k` largest values of [..., n] in descending order and their indices: [..., k]."""
    values, indices = ops.top_k(x, k)
    return values, ops.cast(indices, INDEX_DTYPE)


def create_range(count: Tensor) -> Tensor:
    """Return the indices below `count`. Casting `count` instead would copy it to a GPU and back."""
    return ops.cast(ops.arange(count, dtype="int32"), INDEX_DTYPE)
