"""A hash of the text that token ids spell, whichever way that text is cut into tokens."""

import functools
from collections.abc import Sequence

import numpy as np
from keras import ops
from numpy.typing import NDArray

from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, Tensor, gather

_BASE = 0x01000193
_MAX_TEXT_BYTES = 4096  # a longer sentence may get several hashes


class TextHasher:
    """The polynomial Σ byte · BASE^(bytes after it), modulo the size of the integer type.

    A space counts as 0, so leading spaces change nothing, as they do not in decoded text.
    """

    def __init__(self, piece_bytes: Sequence[bytes]) -> None:
        self._piece_bytes = piece_bytes

    @functools.cached_property
    def _tables(self) -> tuple[NDArray[np.integer], ...]:
        """Each token's length and hash, and the powers of the base. A list of one needs none."""
        powers = np.cumprod(np.r_[1, np.full(_MAX_TEXT_BYTES, _BASE)].astype(INDEX_DTYPE))
        lengths = np.array(list(map(len, self._piece_bytes)))
        width = lengths.max()
        aligned = b"".join(spelling.rjust(width) for spelling in self._piece_bytes)
        values = np.frombuffer(aligned, np.uint8).reshape(-1, width) ^ ord(" ")
        hashes = values @ powers[:width][::-1]
        return tuple(table.astype(INDEX_DTYPE) for table in (lengths, hashes, powers))

    def __call__(self, ids: Tensor) -> Tensor:
        """[..., tokens] in reading order -> [...]."""
        token_lengths, token_hashes, powers = self._tables
        ends = ops.cumsum(gather(token_lengths, ids), axis=-1)
        exponents = ops.minimum(ends[..., -1:] - ends, _MAX_TEXT_BYTES)
        return ops.sum(gather(token_hashes, ids) * gather(powers, exponents), axis=-1)
