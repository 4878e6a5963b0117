"""Omits inactive queries from the flat hidden states, so that only attention computes them."""

from typing import NamedTuple

import numpy as np
from keras import ops

from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, Tensor, gather


class Packing(NamedTuple):
    """Maps between the queries of a batch and the computed rows. The default omits no query."""

    flat_indices: Tensor | None = None  # [rows]: each row's index in [batch x queries]
    row_indices: Tensor | None = None  # [batch, queries]: arbitrary for an omitted query

    def pack(self, x: Tensor) -> Tensor:
        """Map [batch x queries, ...] to [rows, ...]."""
        return x if self.flat_indices is None else gather(x, self.flat_indices)

    def unpack(self, x: Tensor) -> Tensor:
        """Map [rows, ...] to [batch, queries, ...]; without indices, return `x`."""
        return x if self.row_indices is None else gather(x, self.row_indices)

    def split_heads(self, x: Tensor, batch_size: Tensor, heads: int, parts: int) -> list[Tensor]:
        """Map [rows, parts x width] to `parts` tensors of [batch, heads, queries, depth]."""
        depth = x.shape[-1] // (parts * heads)
        if self.row_indices is None:
            x = ops.reshape(x, (batch_size, -1, parts, heads, depth))
            return ops.unstack(ops.transpose(x, (2, 0, 3, 1, 4)), num=parts)
        # One gather both unpacks and transposes.
        offsets = np.arange(parts * heads, dtype=INDEX_DTYPE).reshape(parts, 1, heads, 1)
        indices = self.row_indices[:, None] * (parts * heads) + offsets
        return ops.unstack(gather(ops.reshape(x, (-1, depth)), indices), num=parts)

    def merge_heads(self, x: Tensor) -> Tensor:
        """Map [batch, heads, queries, depth] to [rows, width]."""
        _, heads, queries, depth = ops.shape(x)
        if self.flat_indices is None:
            return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, heads * depth))
        starts = self.flat_indices + self.flat_indices // queries * (queries * (heads - 1))
        indices = starts[:, None] + np.arange(heads, dtype=INDEX_DTYPE) * queries
        return ops.reshape(gather(ops.reshape(x, (-1, depth)), indices), (-1, heads * depth))


UNPACKED = Packing()
