"""Token embeddings and sinusoidal positions."""

import math

import keras
import numpy as np
from keras import ops

from semdraft_tf.layers.projection import ProjectionLayer
from semdraft_tf.layers.tensor_ops import Tensor, gather

ROW_MULTIPLE = 64
"""The table is padded to a multiple of this, which suits both matrix units and the search."""


def encode_positions(positions: Tensor, width: int) -> Tensor:
    """Map positions, [...], to sines and then cosines, [..., width]. The angles need float32."""
    frequencies = 10_000.0 ** (-np.arange(0, width, 2) / width)
    angles = ops.cast(positions, "float32")[..., None] * frequencies.astype("float32")
    return ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=-1)


class TiedEmbedding(ProjectionLayer):
    """One table for the source, the target and, through `project`, the output logits."""

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__("embedding")
        self.width = width
        self.row_count = math.ceil(vocabulary_size / ROW_MULTIPLE) * ROW_MULTIPLE
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
        self.table = self.add_weight((self.row_count, width), initializer, name="table")

    def call(self, ids: Tensor, position_encodings: Tensor) -> Tensor:
        """Map `ids`, [batch, length], and encodings, [..., width], to [tokens, width]."""
        vectors = gather(self.table, ids) * math.sqrt(self.width) + position_encodings
        return ops.reshape(vectors, (-1, self.width))

    def prepare_weights(self, dtype: str) -> tuple[Tensor, ...]:
        return (ops.transpose(ops.cast(self.table, dtype)),)
