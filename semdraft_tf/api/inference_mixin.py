"""Translation, scoring and export, which `Translator` and `Reranker` share."""

import dataclasses
import functools
import gc
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.config.fields import check_names
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.data.text import group_by_target, to_string_list
from semdraft_tf.export.saved_model import write_saved_model
from semdraft_tf.export.signatures import MediaSignatures, Signatures
from semdraft_tf.inference.engines import GraphEngine
from semdraft_tf.inference.media import MediaGraph
from semdraft_tf.inference.text_graph import TranslationGraph
from semdraft_tf.inference.tokenizer import Tokenizer
from semdraft_tf.runtime.engine import Hypothesis, Translation

MAX_ENGINES = 4
"""The number of engines that a model caches. Each holds traced graphs of tens of megabytes."""


class EngineCache:
    """A least-recently-used cache of engines, in an object that Keras does not track or save."""

    def __init__(self) -> None:
        self._engines: dict[SearchConfig, GraphEngine] = {}  # the most recently used is last
        self._lock = threading.Lock()
        # Graphs that are saved together share a tokenizer, so that it is stored once.
        self.get_tokenizer = functools.cache(Tokenizer)

    def get_or_create(
        self, config: SearchConfig, create_engine: Callable[[SearchConfig], GraphEngine]
    ) -> GraphEngine:
        with self._lock:
            engine = self._engines.pop(config, None) or create_engine(config)
            self._engines[config] = engine
            if len(self._engines) > MAX_ENGINES:
                del self._engines[next(iter(self._engines))]
                gc.collect()  # traced graphs have reference cycles
            return engine


def _create_search_config(settings: dict[str, Any]) -> SearchConfig:
    check_names(settings, vars(SearchConfig()))
    return SearchConfig(**settings)


class InferenceMixin:
    _engine_cache: EngineCache

    def _create_graph(
        self, config: SearchConfig, export_config: ExportConfig | None = None
    ) -> TranslationGraph:
        raise NotImplementedError

    def _get_max_n_best(self, config: SearchConfig) -> int:
        return config.beam

    def _create_engine(self, config: SearchConfig) -> GraphEngine:
        return GraphEngine(self._create_graph(config))

    def get_engine(self, **search: Any) -> GraphEngine:
        """Return the engine for these search settings. The last `MAX_ENGINES` are cached."""
        return self._engine_cache.get_or_create(_create_search_config(search), self._create_engine)

    def translate(self, texts: Iterable[str | Path], **search: Any) -> list[Translation]:
        """Translate each text.

        Args:
            texts: Raw texts, or file paths for a speech or image model.
            **search: The flags of `semdraft translate`: `beam`, `beam_margin`, `length_penalty`,
                `precision`, `refine`, `draft_seed` and `direction`.

        Returns:
            One string for each text, in order; from a two-target model, a tuple of two strings.

        Raises:
            InputError: A setting is invalid for this model, or a file cannot be used.
        """
        return [best.text for (best,) in self.translate_n_best(texts, 1, **search)]

    def translate_n_best(
        self, texts: Iterable[str | Path], n_best: int, **search: Any
    ) -> list[list[Hypothesis]]:
        """Return the `n_best` best translations of each text.

        Args:
            texts: As for `translate`.
            n_best: The length of each list, at most the beam size.
            **search: As for `translate`.

        Returns:
            For each text, a list of `(text, score)` tuples. The first is the result of `translate`.

        Raises:
            InputError: As for `translate`, or `n_best` exceeds the beam size.
        """
        return self.get_engine(n_best=n_best, **search).translate(to_string_list(texts))

    def score(
        self,
        sources: Iterable[str | Path],
        targets: Iterable[Translation],
        length_penalty: float = SearchConfig.length_penalty,
        precision: str = SearchConfig.precision,
    ) -> list[float]:
        """Compute the score that the search would give each pair.

        Args:
            sources: As `texts` for `translate`.
            targets: One for each source, in the form that `translate` returns.
            length_penalty: With 0, the score is log P(target | source).
            precision: `"float32"` or `"bfloat16"`.

        Returns:
            One score for each pair, or NaN if a side is too long for the model.

        Raises:
            InputError: The numbers of sources and targets differ, or a file cannot be used.
        """
        engine = self.get_engine(length_penalty=length_penalty, precision=precision)
        sources, sides = (
            to_string_list(sources),
            group_by_target(targets, engine.graph.target_count),
        )
        if len(sources) != len(sides[0]):
            raise InputError(f"there are {len(sources)} sources, but {len(sides[0])} targets")
        return engine.score(sources, *sides)

    def export(
        self,
        filepath: str | Path,
        format: str = "tf_saved_model",
        verbose: Any = None,
        *,
        max_bytes: int = ExportConfig.max_bytes,
        xla: bool = ExportConfig.xla,
        **search: Any,
    ) -> None:
        """Write a SavedModel for TF Serving, which takes raw text or the bytes of files.

        Args:
            filepath: A directory that does not exist yet.
            format: Only `"tf_saved_model"`.
            verbose: Accepted for compatibility with Keras, and ignored.
            max_bytes: A longer row gets an empty translation, and is reported as truncated.
            xla: Whether to compile the search of `serving_default` with XLA.
            **search: As for `translate`, and `n_best` for that signature (by default the maximum).

        Raises:
            InputError: `filepath` exists, a setting is invalid, or the written model is incorrect.
        """
        if format != "tf_saved_model":
            raise InputError(f"a Translator exports only as tf_saved_model, not {format}")
        if (path := Path(filepath)).exists():
            raise InputError(f"{path} exists already, and an export never overwrites")
        config = _create_search_config(search | {"n_best": 1})
        export_config = ExportConfig(max_bytes, xla)
        n_best = search.get("n_best", self._get_max_n_best(config))
        n_best_config = dataclasses.replace(config, n_best=n_best)
        graph = self._create_graph(config, export_config)
        n_best_graph = graph if n_best == 1 and not xla else self._create_graph(n_best_config)
        signatures_class = MediaSignatures if isinstance(graph, MediaGraph) else Signatures
        write_saved_model(signatures_class(graph, n_best_graph, export_config), path)
