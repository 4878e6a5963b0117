"""Detects changes to weights."""

from collections.abc import Iterable

import tensorflow as tf


def compute_checksum(tensors: Iterable[tf.Tensor]) -> tf.Tensor:
    """Sum the bits of float32 `tensors` as integers, which is exact in any order."""
    return tf.add_n([tf.reduce_sum(tf.bitcast(x, tf.int32)) for x in tensors])
