"""Selects the feature extractor for a model's source type."""

from collections.abc import Mapping

from semdraft_tf.config.extras import check_extra
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.media.extractor import FeatureExtractor
from semdraft_tf.media.images import ImageExtractor, PrecomputedExtractor
from semdraft_tf.media.speech import SpeechExtractor


def create_extractor(
    config: ModelConfig, assets: Mapping[str, bytes] | None = None
) -> FeatureExtractor:
    """Create the feature extractor of a speech or image model.

    Args:
        config: The model's settings. `config.source` is "speech" or "image".
        assets: The assets of a `.keras` file, by filename. Without them, an image model loads
            `config.backbone` through KerasHub.

    Raises:
        InputError: An optional dependency is missing, or the backbone cannot be used.
    """
    check_extra(config)
    if config.grid_depth:
        return PrecomputedExtractor(config)
    return SpeechExtractor(config) if config.source == "speech" else ImageExtractor(config, assets)
