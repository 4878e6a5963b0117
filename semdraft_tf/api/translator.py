"""The model that users hold: a trainable network with its vocabulary."""

import functools
import random
from pathlib import Path
from typing import Any, Self

import keras
import tensorflow as tf

from semdraft_tf.api.inference_mixin import EngineCache, InferenceMixin
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.config.schema import Config, SearchConfig
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.vocabulary import Vocabulary
from semdraft_tf.decoding.decoders import get_beam_size
from semdraft_tf.inference.engines import GraphEngine, TextEngine
from semdraft_tf.inference.media import MediaEngine, MediaGraph
from semdraft_tf.inference.text_graph import TextGraph
from semdraft_tf.layers.base import walk_attributes
from semdraft_tf.media.extractor import FeatureExtractor
from semdraft_tf.media.extractor_factory import create_extractor
from semdraft_tf.storage.archive import VOCABULARY_ASSET
from semdraft_tf.storage.stored_settings import check_format, deserialize_config, serialize_config
from semdraft_tf.tf_utils import hardware
from semdraft_tf.training.atomic_save import save_atomically
from semdraft_tf.training.datasets import token_batches
from semdraft_tf.training.distributed_step import mirror_metrics
from semdraft_tf.training.trainable_model import TrainableTransformer


def _describe_structure(model: keras.Model) -> dict[str, Any]:
    """Map each attribute path to its layer's class or its variable's shape."""
    structure = {
        path: type(node) if isinstance(node, keras.Layer) else tuple(node.shape)
        for path, node in walk_attributes(model)
    }
    # Keras keeps tracking the weights of a replaced layer, which shifts the optimizer's state.
    return structure | {"weights": len(model.weights), "output_layer": type(model.output_layer)}


def _find_trainable_flags(model: keras.Model) -> dict[str, bool]:
    """Map attribute paths to their `trainable` flag, where it differs from the parent layer's."""
    flags, inherited = {}, {"": model.trainable}
    for path, node in walk_attributes(model):
        parent = path
        while (parent := parent.rpartition(".")[0]) not in inherited:
            pass
        if node.trainable != (inherited[parent] if path else True):
            flags[path] = node.trainable
        inherited[path] = node.trainable
    return flags


@keras.saving.register_keras_serializable("semdraft_tf")
class Translator(InferenceMixin, TrainableTransformer):
    """A Keras model that translates text, and stores its vocabulary in its `.keras` file.

    Create one with `Translator.from_preset` or `load`.

    Args:
        config: The settings of the model and of its training.
        vocabulary: The shared vocabulary. Only `load_model` omits it, and reads it later.
        extractor: Computes the features of speech or images. By default, `config` determines it.
    """

    vocabulary: Vocabulary

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary | None = None,
        extractor: FeatureExtractor | None = None,
        **kwargs: Any,
    ) -> None:
        hardware.configure_tensorflow()
        hardware.log_device()
        if vocabulary is not None:
            config = config.replace(vocabulary_size=len(vocabulary))
            if config.model.reads_files:
                extractor = extractor or create_extractor(config.model)
                kwargs["feature_depth"] = extractor.depth
        # Keras seeds each initializer from `random`.
        random_state = random.getstate()
        random.seed(config.training.seed)
        try:
            with mirror_metrics():
                super().__init__(config, **kwargs)
        finally:
            random.setstate(random_state)
        self._engine_cache, self.extractor = EngineCache(), extractor
        self._initial_structure = frozenset(_describe_structure(self).items())
        if vocabulary is not None:
            self.vocabulary = vocabulary
            self.word_drop.starts_word.assign(vocabulary.starts_word.astype("float32"))

    @classmethod
    def from_preset(cls, name: str, vocabulary: Vocabulary, **settings: Any) -> Self:
        """Create an untrained model.

        Args:
            name: `"tiny"`, `"base"`, `"big"` or `"paper"`.
            vocabulary: The vocabulary of both languages.
            **settings: The flags of `train.py` with underscores, such as `draft="none"`.

        Raises:
            InputError: A setting is unknown or invalid.
        """
        return cls(Config.from_preset(name, **settings), vocabulary)

    def batches(self, corpus: Corpus, training: bool = True, **options: Any) -> tf.data.Dataset:
        """Return `token_batches` of `corpus` with this model's vocabulary, settings and source."""
        options |= {"config": self.config, "extractor": self.extractor}
        options["uses_xla"] = lambda: self.jit_compile  # `compile` may be called later.
        return token_batches(corpus, self.vocabulary, training=training, **options)

    def _create_graph(
        self, config: SearchConfig, export_config: ExportConfig | None = None
    ) -> TextGraph:
        tokenizer = self._engine_cache.get_tokenizer(self.vocabulary)
        if self.extractor:
            return MediaGraph(self, tokenizer, config, self.extractor, export_config)
        return TextGraph(self, tokenizer, config, export_config)

    def _get_max_n_best(self, config: SearchConfig) -> int:
        return get_beam_size(self.config.model, config)

    def _create_engine(self, config: SearchConfig) -> GraphEngine:
        return (MediaEngine if self.extractor else TextEngine)(self._create_graph(config))

    def get_config(self) -> dict[str, Any]:
        config = serialize_config(self.config) | {"name": self.name}
        config["trainable_flags"] = _find_trainable_flags(self)
        return config | ({"feature_depth": self.extractor.depth} if self.extractor else {})

    def get_build_config(self) -> dict[str, Any] | None:
        # Keras calls this whenever it serializes the model.
        # A subclass may change layers in its constructor, which loading repeats.
        structure = _describe_structure(self).items()
        if structure != self._initial_structure and (
            changes := structure ^ _describe_structure(self.from_config(self.get_config())).items()
        ):
            raise InputError(
                f"cannot save this model: {min(path for path, _ in changes)} was changed after "
                "construction, and loading would not restore it. Register a custom draft with "
                "register_component, or change layers in the constructor of a Translator subclass"
            )
        return super().get_build_config()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        check_format(config["format"], "this model")
        flags, own_keys = (
            config.get("trainable_flags", {}),
            ("format", "settings", "trainable_flags"),
        )
        arguments = {key: value for key, value in config.items() if key not in own_keys}
        model = cls(deserialize_config(config), **arguments)
        for path, node in walk_attributes(model):
            if path in flags:
                node.trainable = flags[path]
        return model

    def save(
        self, filepath: Any, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any
    ) -> None:
        """Save as Keras does, with the vocabulary, the settings and which layers are frozen.

        If writing fails, an existing file at `filepath` is unchanged.

        Raises:
            InputError: A layer was replaced or added after construction, so it would be lost.
        """
        save = functools.partial(super().save, zipped=zipped, **kwargs)
        save_atomically(save, filepath, overwrite)

    def save_weights(
        self, filepath: Any, overwrite: bool = True, max_shard_size: float | None = None
    ) -> None:
        """Save the weights as Keras does. If writing fails, existing files are unchanged."""
        save = functools.partial(super().save_weights, max_shard_size=max_shard_size)
        save_atomically(save, filepath, overwrite, in_memory=max_shard_size is None)

    def save_assets(self, directory: str) -> None:
        self.vocabulary.save(Path(directory, VOCABULARY_ASSET))
        if self.extractor:
            self.extractor.save_assets(Path(directory))

    def load_assets(self, directory: str) -> None:
        self.vocabulary = Vocabulary.load(Path(directory, VOCABULARY_ASSET))
        if self.config.model.reads_files:
            assets = {file.name: file.read_bytes() for file in Path(directory).iterdir()}
            self.extractor = create_extractor(self.config.model, assets)
        self._engine_cache = EngineCache()
