"""Processes any number of sequences in a graph, in parallel batches of similar length."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from semdraft_tf.common.token_ids import END, PAD

PARALLEL_BATCHES = 4
_WIDTH_MULTIPLE = 4  # limits the number of shapes, for each of which oneDNN builds kernels


def round_width(length: tf.Tensor) -> tf.Tensor:
    """Return a padded length that holds `length` tokens and the end token."""
    return (length // _WIDTH_MULTIPLE + 1) * _WIDTH_MULTIPLE


class RaggedSequences:
    """Ids, [sequences, (tokens)], or features, from which padded batches are gathered."""

    def __init__(self, sequences: tf.RaggedTensor) -> None:
        self.lengths = tf.cast(sequences.row_lengths(), tf.int32)
        self._starts = tf.cast(sequences.row_starts(), tf.int32)
        self._inner_rank = sequences.shape.rank - 2
        # One extra value gives even an empty last sequence a valid index.
        self._values = tf.pad(sequences.values, [[0, 1]] + [[0, 0]] * self._inner_rank)

    def gather_padded(self, rows: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
        """Return the sequences at `rows`, each followed by the end token: [rows, width]."""
        lengths, starts = (tf.gather(x, rows)[:, None] for x in (self.lengths, self._starts))
        columns = tf.range(width)
        values = tf.gather(self._values, starts + tf.minimum(columns, lengths))
        valid_mask, padding = columns < lengths, tf.where(columns == lengths, END, PAD)
        if self._inner_rank:
            valid_mask, padding = valid_mask[..., None], tf.cast(padding, values.dtype)[..., None]
        return tf.where(valid_mask, values, padding)


def map_batches(
    lengths: tf.Tensor,
    process_batch: Callable[[tf.Tensor], tuple[tf.Tensor, Sequence[tf.Tensor]]],
    dtypes: Sequence[tf.DType],
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Call `process_batch` until it has consumed all rows.

    Args:
        lengths: [rows].
        process_batch: Takes the indices of the remaining rows, the longest first. Returns how many
            it consumed, and their results as vectors of `dtypes`. The next batch can start as soon
            as that count is known.

    Returns:
        The concatenated results, and each row's index in the processing order, [rows].
    """
    order = tf.argsort(lengths, direction="DESCENDING", stable=True)

    def run_batch(
        index: tf.Tensor, start: tf.Tensor, arrays: list[tf.TensorArray]
    ) -> tuple[tf.Tensor, tf.Tensor, list[tf.TensorArray]]:
        count, results = process_batch(order[start:])
        arrays = [array.write(index, x) for array, x in zip(arrays, results, strict=True)]
        return index + 1, start + count, arrays

    # An empty first entry allows concatenation when there are no rows.
    arrays = [
        tf.TensorArray(dtype, 1, dynamic_size=True, infer_shape=False).write(0, tf.zeros(0, dtype))
        for dtype in dtypes
    ]
    row_count = tf.size(order)
    *_, arrays = tf.while_loop(
        lambda index, start, arrays: start < row_count,
        run_batch,
        (1, 0, arrays),
        parallel_iterations=PARALLEL_BATCHES,
    )
    return [tf.reshape(array.concat(), [-1]) for array in arrays], tf.math.invert_permutation(order)
