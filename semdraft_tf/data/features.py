"""The interfaces through which batching uses the `media` package without importing TensorFlow."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from semdraft_tf.data.cache import Cache
from semdraft_tf.data.media_files import MediaFileInfo


class FeatureTable(Protocol):
    """The features of a set of audio or image files. `FeatureStore` implements it.

    Attributes:
        index_by_digest: Maps the digest of a file to its index in the table.
        lengths: [files]. The number of positions, including the end vector.
    """

    index_by_digest: dict[str, int]
    lengths: NDArray[np.int32]

    def read_batch(self, indices: NDArray[np.intp], shape: tuple[int, int]) -> NDArray[np.float16]:
        """Return the features at `indices` with their end vectors, padded to [*shape, depth]."""


class FeatureSource(Protocol):
    """Converts files to feature vectors of size `depth`. `FeatureExtractor` implements it."""

    depth: int

    def open_feature_store(
        self, files: Mapping[str, MediaFileInfo], cache: Cache | None
    ) -> FeatureTable:
        """Compute the features of `files`, or read them from `cache`."""
