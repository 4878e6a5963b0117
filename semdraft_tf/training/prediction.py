"""Puts the outputs of `predict` on token batches back in the corpus's order."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from semdraft_tf.common.batch_keys import CORPUS_SIZE, ORDER_KEYS, PAIR_INDEX
from semdraft_tf.common.errors import InputError


def pad_for_replicas(batches: tf.data.Dataset, replica_count: int) -> tf.data.Dataset:
    """Add rows of padding so that no replica gets an empty part of a batch, which would fail."""

    @tf.autograph.experimental.do_not_convert
    def pad_batch(*element: Any) -> dict[str, tf.Tensor]:
        batch = keras.utils.unpack_x_y_sample_weight(element)[0]
        rows = [[0, -tf.shape(batch[PAIR_INDEX])[0] % replica_count]]
        return {key: tf.pad(x, rows + [[0, 0]] * (x.shape.rank - 1)) for key, x in batch.items()}

    return batches.map(pad_batch)


def has_corpus_order(x: Any) -> bool:
    """Whether `x` is a dataset whose batches have the `ORDER_KEYS`."""
    if not isinstance(x, tf.data.Dataset):
        return False
    return set(keras.utils.unpack_x_y_sample_weight(x.element_spec)[0]) >= set(ORDER_KEYS)


def restore_corpus_order(outputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Terms, [rows, ...], with their `ORDER_KEYS` -> terms, [corpus size, ...].

    Rows of padding are removed. A pair that is in no batch gets NaN.
    """
    is_pair = outputs["tokens"] > 0
    indices, sizes = outputs[PAIR_INDEX][is_pair, 0], np.unique(outputs[CORPUS_SIZE][is_pair])
    if len(sizes) > 1 or len(np.unique(indices)) < len(indices):
        raise InputError(
            "predict takes one pass over the batches of one corpus, but this dataset repeats or "
            "joins corpora: use model.batches(Corpus.concatenate(corpora), training=False)"
        )
    terms = {name: values for name, values in outputs.items() if name not in ORDER_KEYS}
    for name, values in terms.items():
        terms[name] = np.full((sizes[0], *values.shape[1:]), np.nan, np.float32)
        terms[name][indices] = values[is_pair]
    return terms
