"""The base class of feature extractors, which convert each file to a sequence of vectors."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.media_files import NPY_MAGIC, MediaFileInfo, decode_feature_grid
from semdraft_tf.media import file_decoding
from semdraft_tf.media.feature_store import FeatureStore, serialize_npy
from semdraft_tf.media.file_decoding import DecodedFiles, assert_valid, decode_files
from semdraft_tf.tf_utils import hardware


class FeatureExtractor:
    """Computes features with the same graph for training, translation in Python and export.

    Every extractor also accepts precomputed features in `.npy` files. A subclass sets the first
    three attributes, and implements the methods that raise `NotImplementedError`.

    Attributes:
        input_name: The name of the source input in the SavedModel's signatures.
        depth: The size of each feature vector.
        cache_key: A JSON value that differs between extractors whose features differ.
        max_positions: The maximum number of feature vectors for one file.
    """

    input_name: str
    depth: int
    cache_key: Any

    def __init__(self, config: ModelConfig) -> None:
        hardware.limit_intra_op_threads()
        self.max_positions = config.max_length - 1  # the end vector takes one position

    def get_variables(self) -> list[keras.Variable]:
        """Return the variables that an exported graph must track."""
        return []

    def open_feature_store(
        self, files: Mapping[str, MediaFileInfo], cache: Cache | None
    ) -> FeatureStore:
        """Compute the features of `files`, or read them from `cache`."""
        return FeatureStore(files, self, cache)

    def save_assets(self, directory: Path) -> None:
        """Write the files from which `create_extractor` restores this extractor."""

    def create_sample_file(self) -> bytes:
        """Return the content of a small valid file, for warm-up requests."""
        raise NotImplementedError

    def _prepare_media(self, data: bytes) -> bytes:
        """Implement `prepare_input` for a file that is not in the `.npy` format."""
        raise NotImplementedError

    def _compute_features(self, files: tf.Tensor, indices: tf.Tensor) -> DecodedFiles:
        """Return the float16 features of the valid files in `files[indices]`."""
        raise NotImplementedError

    def prepare_input(self, data: bytes) -> bytes:
        """Convert the content of a file to a format that `extract_features` accepts.

        Raises:
            InputError: The file is invalid or too large. The caller prepends the file's path.
        """
        if not data.startswith(NPY_MAGIC):
            return self._prepare_media(data)
        features = decode_feature_grid(data)
        if features.shape[1] != self.depth:
            raise InputError(f"has {features.shape[1]} as its last dimension, not {self.depth}")
        if len(features) > self.max_positions:
            raise InputError(
                f"has {len(features):,} vectors of size {self.depth} (its last dimension), but "
                f"this model's max_length allows {self.max_positions:,}"
            )
        return serialize_npy(features)

    def validate_file(self, data: bytes) -> None:
        """Raise InputError for an invalid file, using checks far cheaper than extraction."""
        self.prepare_input(data)

    @functools.cached_property
    def extract_features(self) -> Any:
        """The `tf.function` that converts file contents, a string tensor [files], to features.

        It returns ragged float16 features [valid files, (positions), depth], and the ascending
        indices [valid files] of those files in its input. Invalid files are omitted.
        """
        with tf.init_scope():
            self.get_variables()  # variables cannot be loaded during tracing
        files_spec = tf.TensorSpec([None], tf.string)
        return tf.function(self._extract_features, input_signature=[files_spec], autograph=False)

    def _extract_features(self, files: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        is_npy = file_decoding.has_bytes_at(files, tf.zeros_like(files, tf.int32), NPY_MAGIC)
        media = self._compute_features(files, tf.where(~is_npy)[:, 0])
        precomputed = decode_files(self._decode_npy, files, tf.where(is_npy)[:, 0], tf.float16)
        sizes = tf.concat([media.sizes, precomputed.sizes], 0)
        indices = tf.concat([media.indices, precomputed.indices], 0)
        values = tf.concat([self._remove_padding(media), self._remove_padding(precomputed)], 0)
        lengths, order = tf.cast(sizes // self.depth, tf.int64), tf.argsort(indices)
        features = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
        return tf.gather(features, order), tf.gather(indices, order)

    def _remove_padding(self, files: DecodedFiles) -> tf.Tensor:
        """Return the vectors of all `files` as [total positions, depth]."""
        mask = tf.sequence_mask(files.sizes // self.depth, tf.shape(files.values)[1] // self.depth)
        return tf.boolean_mask(tf.reshape(files.values, [-1, self.depth]), tf.reshape(mask, [-1]))

    def _decode_npy(self, data: tf.Tensor) -> tf.Tensor:
        """Decode a `.npy` file of floats in C order to float16 [positions * depth]."""
        start = 10 + file_decoding.read_uint(data, 8, 2)
        header, body = tf.strings.substr(data, 10, start - 10), tf.strings.substr(data, start, -1)
        header_pattern = rf"(?s).*'<f[248]', 'fortran_order': False, .*[( ]{self.depth},?\).*"
        body = assert_valid(tf.strings.regex_full_match(header, header_pattern), body)
        item_size = tf.strings.to_number(tf.strings.regex_replace(header, r"(?s).*'<f(.).*", r"\1"))
        decoders = [
            lambda dtype=dtype: tf.cast(tf.io.decode_raw(body, dtype), tf.float16)
            for dtype in (tf.float16, tf.float32, tf.float64)
        ]
        shape = tf.strings.regex_replace(header, r"(?s).*\((.*?),?\).*", r"\1")
        value_count = tf.reduce_prod(tf.strings.to_number(tf.strings.split(shape, ", "), tf.int32))
        values = tf.switch_case(tf.cast(item_size, tf.int32) // 4, decoders)
        is_valid = (tf.size(values) == value_count) & tf.reduce_all(tf.math.is_finite(values))
        is_valid &= (value_count > 0) & (value_count <= self.max_positions * self.depth)
        return assert_valid(is_valid, values)
