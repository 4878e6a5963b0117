"""Stores extracted features on disk, so that they are computed once for each file."""

import contextlib
import io
import itertools
import logging
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from semdraft_tf.common.errors import InputError
from semdraft_tf.common.token_ids import END
from semdraft_tf.data.cache import Cache, open_entry
from semdraft_tf.data.media_files import (
    CORRUPT_FILE_MESSAGE,
    MediaFileError,
    MediaFileInfo,
    read_media_file,
)
from semdraft_tf.data.progress import track_progress

if TYPE_CHECKING:
    from semdraft_tf.media.extractor import FeatureExtractor

logger = logging.getLogger(__name__)

_CHUNK_FILES = 256
_CHUNK_BYTES = 64_000_000

# Lets validation and teacher models reuse the features that were computed for training.
_open_stores: weakref.WeakSet[FeatureStore] = weakref.WeakSet()


def serialize_npy(array: NDArray[np.float16]) -> bytes:
    """Return `array` as the content of a `.npy` file."""
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def _read_input(extractor: FeatureExtractor, path: str) -> bytes:
    """Return the file's features from an open store if possible, or else its prepared content."""
    data, digest = read_media_file(path)
    for store in _open_stores:
        if store.cache_key == extractor.cache_key and digest in store.index_by_digest:
            return serialize_npy(store.get_features(store.index_by_digest[digest]))
    return extractor.prepare_input(data)


def read_input_chunks(
    extractor: FeatureExtractor, paths: Sequence[str], errors: dict[str, str]
) -> Iterator[tuple[slice, tf.Tensor]]:
    """Read `paths` in chunks of bounded size, as inputs for `extractor.extract_features`.

    An empty path or an invalid file becomes an empty string. For each invalid file, an error
    message is added to `errors` under its path.

    Yields:
        The chunk's slice of `paths`, and its file contents as a string tensor [files].
    """
    chunk: list[bytes] = []
    for end, path in enumerate(paths, 1):
        try:
            chunk.append(_read_input(extractor, path) if path else b"")
        except InputError as error:
            errors[path] = str(error)
            chunk.append(b"")
        if len(chunk) == _CHUNK_FILES or sum(map(len, chunk)) > _CHUNK_BYTES or end == len(paths):
            yield slice(end - len(chunk), end), tf.constant(chunk)
            chunk = []


class FeatureStore:
    """The features of a set of files, in one memory-mapped array. Implements `FeatureTable`.

    Files with equal content share an index. If any file is invalid, the constructor raises an
    `InputError` that lists the invalid files.
    """

    def __init__(
        self, files: Mapping[str, MediaFileInfo], extractor: FeatureExtractor, cache: Cache | None
    ) -> None:
        self.cache_key, self.depth = extractor.cache_key, extractor.depth
        self._cache = cache  # its lease protects the memory-mapped entry from eviction
        path_by_digest = {file.digest: path for path, file in reversed(list(files.items()))}
        digests = sorted(path_by_digest)
        self.index_by_digest = {digest: index for index, digest in enumerate(digests)}

        def build_entry(directory: Path) -> None:
            logger.info(f"Computing the features of {len(digests):,} files")
            paths = [path_by_digest[digest] for digest in digests]
            # One invalid file discards the entry, so validate all files before the slow step.
            errors = _validate_files(extractor, files)
            if errors := errors or _write_features(extractor, paths, directory):
                raise MediaFileError(
                    {path: errors[path] for path in files if path in errors}, files
                )

        with open_entry(cache, "features", [self.cache_key, digests], build_entry) as directory:
            self._values = np.memmap(directory / "values", np.float16, "r").reshape(-1, self.depth)
            self._ends = np.cumsum(lengths := np.fromfile(directory / "lengths", np.int32))
        self.lengths = lengths + 1  # including the end vector
        _open_stores.add(self)

    def get_features(self, index: int) -> NDArray[np.float16]:
        """Return the features of one file as [positions, depth], without the end vector."""
        return self._values[self._ends[index] - self.lengths[index] + 1 : self._ends[index]]

    def read_batch(self, indices: NDArray[np.intp], shape: tuple[int, int]) -> NDArray[np.float16]:
        """Return the features at `indices` with their end vectors, padded to [*shape, depth]."""
        batch = np.zeros((*shape, self.depth), np.float16)
        for row, index in zip(batch, indices, strict=False):
            end = self.lengths[index] - 1
            row[:end], row[end] = self.get_features(index), END
        return batch


def _validate_files(
    extractor: FeatureExtractor, files: Mapping[str, MediaFileInfo]
) -> dict[str, str]:
    """Return an error message for each invalid file, by path."""
    errors = {}
    for (path,) in track_progress(zip(files), "Checking", len(files), "files", _CHUNK_FILES):
        try:
            data, digest = read_media_file(path)
            if digest != files[path].digest:
                raise InputError("has changed since its list was read")
            extractor.validate_file(data)
        except InputError as error:
            errors[path] = str(error)
    return errors


def _write_features(
    extractor: FeatureExtractor, paths: list[str], directory: Path
) -> dict[str, str]:
    """Write the features of `paths`, and return an error message for each invalid file, by path."""
    errors: dict[str, str] = {}
    progress = track_progress(zip(paths), "Computing features", len(paths), "files", _CHUNK_FILES)
    with (
        (directory / "values").open("wb") as values_file,
        (directory / "lengths").open("wb") as lengths_file,
        contextlib.closing(progress),
    ):
        for _, files in read_input_chunks(extractor, paths, errors):
            features, indices = extractor.extract_features(files)
            values_file.write(features.values.numpy().tobytes())
            lengths_file.write(features.row_lengths().numpy().astype(np.int32).tobytes())
            valid_indices = set(indices.numpy().tolist())
            for index, (path,) in enumerate(itertools.islice(progress, len(files))):
                if index not in valid_indices:
                    errors.setdefault(path, CORRUPT_FILE_MESSAGE)
    return errors
