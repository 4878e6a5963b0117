"""Graph ops that parse binary files, where an invalid file must not fail the rest of its batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from semdraft_tf.data.media_files import MAX_FILE_BYTES

_PARALLEL_CALL_COUNT = 4


class DecodedFiles(NamedTuple):
    """The contents of the valid files of a batch.

    Attributes:
        values: [valid files, max size]. The values of each file, flattened and zero-padded.
        sizes: [valid files]. The number of values before the padding.
        indices: [valid files]. The index of each file in the batch.
    """

    values: tf.Tensor
    sizes: tf.Tensor
    indices: tf.Tensor


def assert_valid(condition: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Return `value` after asserting `condition`. On failure, `decode_files` skips the file."""
    with tf.control_dependencies([tf.debugging.Assert(condition, ["invalid file"])]):
        return tf.identity(value)


def has_bytes_at(data: tf.Tensor, offset: tf.Tensor, expected: bytes) -> tf.Tensor:
    """Return whether the bytes of `data` that start at `offset` equal `expected`."""
    offset = tf.minimum(offset, tf.strings.length(data))
    return tf.strings.substr(data, offset, tf.fill(tf.shape(offset), len(expected))) == expected


def read_uint(
    data: tf.Tensor, offset: tf.Tensor, size: int, big_endian: tf.Tensor = False
) -> tf.Tensor:
    """Read an unsigned integer of `size` bytes at `offset`.

    The result is capped at 2³⁰, so that adding it to an offset cannot overflow int32.
    """
    offset = tf.minimum(offset, tf.strings.length(data))
    field = tf.strings.substr(data, offset, tf.fill(tf.shape(offset), size))
    digits = tf.cast(tf.io.decode_raw(field, tf.uint8, fixed_length=size), tf.int64)
    powers = 256 ** np.arange(size, dtype="int64")
    value = tf.reduce_sum(digits * tf.where(big_endian, powers[::-1], powers), axis=-1)
    return tf.cast(tf.minimum(value, 2**30), tf.int32)


def decode_files(
    decoder: Callable[[tf.Tensor], tf.Tensor], files: tf.Tensor, indices: tf.Tensor, dtype: tf.DType
) -> DecodedFiles:
    """Apply `decoder` to each of `files[indices]`, and skip the files for which it fails.

    This uses `tf.data`, the only part of a graph that can continue after an op has failed.
    """

    def decode_file(index: tf.Tensor, data: tf.Tensor) -> tuple[tf.Tensor, ...]:
        data = assert_valid(tf.strings.length(data) <= MAX_FILE_BYTES, data)
        values = tf.cast(tf.reshape(decoder(data), [-1]), dtype)
        return values, tf.size(values), index

    map_function = tf.autograph.experimental.do_not_convert(decode_file)
    # `get_single_element` fails on an empty dataset.
    sentinel = tf.data.Dataset.from_tensors((tf.zeros(0, dtype), 0, tf.constant(0, indices.dtype)))
    values, sizes, valid_indices = (
        tf.data.Dataset.from_tensor_slices((indices, tf.gather(files, indices)))
        # Concurrent requests can block all of a session's threads here, so use a separate pool.
        .map(map_function, _PARALLEL_CALL_COUNT, use_unbounded_threadpool=True)
        .ignore_errors()
        .concatenate(sentinel)
        .padded_batch(tf.size(indices, tf.int64) + 1)
        .get_single_element()
    )
    return DecodedFiles(values[:-1], sizes[:-1], valid_indices[:-1])
