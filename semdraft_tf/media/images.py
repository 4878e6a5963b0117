"""Feature extractors for images: the last feature map of a frozen backbone, or precomputed ones."""

import functools
import hashlib
import io
import json
import logging
import math
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.data.media_files import CORRUPT_FILE_MESSAGE, NPY_MAGIC
from semdraft_tf.media.extractor import FeatureExtractor
from semdraft_tf.media.feature_store import serialize_npy
from semdraft_tf.media.file_decoding import DecodedFiles, decode_files
from semdraft_tf.media.image_decoding import MAX_PIXELS, decode_image
from semdraft_tf.storage.stored_settings import is_path_label
from semdraft_tf.tf_utils.batching import map_batches

logger = logging.getLogger(__name__)

_DEFAULT_IMAGE_SIZE = 224
_BATCH_SIZE = 4
_MODEL_ASSET, _METADATA_ASSET = "backbone.keras", "backbone.json"


def _create_backbone_assets(preset: str) -> dict[str, bytes]:
    """Load a KerasHub preset, and return the content of its two assets by filename.

    The saved model maps pixels [batch, size, size, 3], from 0 to 255, to a feature map.
    """
    if is_path_label(preset):
        raise InputError(
            f"backbone {preset} is a saved model's label for a local directory: "
            "set backbone to that directory's path"
        )
    import keras_hub

    logger.info(f"Loading the backbone {preset}")
    try:
        backbone = keras_hub.models.Backbone.from_preset(preset, dtype="float32")
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        image_size = backbone.input_shape[1] or (converter.image_size or [_DEFAULT_IMAGE_SIZE])[0]
        scale, offset = converter.scale, converter.offset
        pixels = keras.Input((image_size, image_size, 3))
        rescaling = keras.layers.Rescaling(scale or 1, offset or 0, dtype="float32")
        model = keras.Model(pixels, backbone(rescaling(pixels)))
        _, *grid_shape, depth = model.output.shape
    except Exception as error:  # the exception type depends on the hub and the preset
        reason = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:300]
        raise InputError(f"cannot load {preset} as an image backbone: {reason}") from None
    digest = hashlib.sha256(repr([image_size, scale, offset]).encode())
    for weight in model.get_weights():
        digest.update(weight.tobytes())
    metadata = {"positions": math.prod(grid_shape), "depth": depth, "digest": digest.hexdigest()}
    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, _MODEL_ASSET))
        return {_MODEL_ASSET: path.read_bytes(), _METADATA_ASSET: json.dumps(metadata).encode()}


class ImageExtractor(FeatureExtractor):
    """Converts a JPEG or PNG file to one vector for each cell of the backbone's last feature map.

    The backbone is an asset of the model's `.keras` file, so only a new model downloads it.
    """

    input_name = "image"

    def __init__(self, config: ModelConfig, assets: Mapping[str, bytes] | None = None) -> None:
        super().__init__(config)
        assets = _create_backbone_assets(config.backbone) if assets is None else assets
        self._assets = {name: assets[name] for name in (_MODEL_ASSET, _METADATA_ASSET)}
        metadata = json.loads(assets[_METADATA_ASSET])
        self.depth, self._position_count = metadata["depth"], metadata["positions"]
        self.cache_key = [metadata["digest"], self.max_positions]
        if self._position_count > self.max_positions:
            raise InputError(f"{config.backbone} needs a --max-length above {self._position_count}")

    @functools.cached_property
    def _backbone(self) -> keras.Model:
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, _MODEL_ASSET)).write_bytes(self._assets[_MODEL_ASSET])
            return keras.saving.load_model(path, compile=False, safe_mode=True)

    def get_variables(self) -> list[keras.Variable]:
        return self._backbone.weights

    def save_assets(self, directory: Path) -> None:
        for name, content in self._assets.items():
            (directory / name).write_bytes(content)

    def create_sample_file(self) -> bytes:
        return tf.io.encode_png(np.arange(192, dtype="uint8").reshape(8, 8, 3)).numpy()

    def _prepare_media(self, data: bytes) -> bytes:
        size_error = InputError(f"is over the limit of {MAX_PIXELS:,} pixels")
        try:
            dimensions = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]).size
        except Image.DecompressionBombError:
            raise size_error from None
        except OSError, ValueError:
            raise InputError("is damaged, or not a JPEG or PNG image") from None
        if math.prod(dimensions) > MAX_PIXELS:
            raise size_error
        return data

    def validate_file(self, data: bytes) -> None:
        super().validate_file(data)
        try:
            if not data.startswith(NPY_MAGIC):
                Image.open(io.BytesIO(data)).load()
        except OSError, SyntaxError, ValueError:
            raise InputError(CORRUPT_FILE_MESSAGE) from None

    def _compute_features(self, files: tf.Tensor, indices: tf.Tensor) -> DecodedFiles:
        size, value_count = self._backbone.input_shape[1], self._position_count * self.depth
        decoder = functools.partial(decode_image, size=size)
        pixels, _, indices = decode_files(decoder, files, indices, tf.uint8)

        def run_backbone(remaining_rows: tf.Tensor) -> tuple[int, list[tf.Tensor]]:
            batch = tf.reshape(tf.gather(pixels, remaining_rows[:_BATCH_SIZE]), [-1, size, size, 3])
            feature_maps = self._backbone(tf.cast(batch, tf.float32), training=False)
            return _BATCH_SIZE, [tf.reshape(tf.saturate_cast(feature_maps, tf.float16), [-1])]

        value_counts = tf.fill(tf.shape(indices), value_count)
        # Read the variables before the loop, so that its iterations can run in parallel.
        with keras.StatelessScope([(x, tf.identity(x.value)) for x in self.get_variables()]):
            (values,), _ = map_batches(value_counts, run_backbone, [tf.float16])
        return DecodedFiles(tf.reshape(values, [-1, value_count]), value_counts, indices)


class PrecomputedExtractor(FeatureExtractor):
    """Accepts only precomputed features in `.npy` files, for an image model without a backbone."""

    input_name = ImageExtractor.input_name

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.depth = config.grid_depth
        self.cache_key = ["grids", self.depth, self.max_positions]

    def create_sample_file(self) -> bytes:
        return serialize_npy(np.eye(2, self.depth, dtype="float16"))

    def _prepare_media(self, data: bytes) -> bytes:
        raise InputError("is not a .npy file, and this model has no backbone to compute features")

    def _compute_features(self, files: tf.Tensor, indices: tf.Tensor) -> DecodedFiles:
        return DecodedFiles(tf.zeros([0, 0], tf.float16), tf.zeros(0, tf.int32), indices[:0])
