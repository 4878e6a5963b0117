"""The engines that run a translation graph on Python strings."""

import unicodedata
from typing import Any

import numpy as np
import tensorflow as tf

from semdraft_tf.inference.compiled_search import MAX_WEIGHT_COUNT, CompiledSearch
from semdraft_tf.inference.segments import Translations
from semdraft_tf.inference.text_graph import LINES_SPEC, TextGraph, TranslationGraph
from semdraft_tf.runtime.engine import Engine, Hypothesis, as_translation
from semdraft_tf.runtime.text_rules import is_single_segment
from semdraft_tf.tf_utils.hardware import count_parallel_parts


def to_n_best_lists(translations: Translations) -> list[list[Hypothesis]]:
    texts, scores = (np.asarray(x).tolist() for x in translations)
    return [
        list(map(Hypothesis, map(as_translation, entries), entry_scores, strict=True))
        for entries, entry_scores in zip(texts, scores, strict=True)
    ]


class GraphEngine(Engine):
    """Runs the same graph that an export holds."""

    def __init__(self, graph: TranslationGraph) -> None:
        self.graph: Any = graph

    def create_inputs(self, sources: list[str]) -> tf.Tensor:
        """Return the graph's input, [sources]."""
        # The graph normalizes too, but in quadratic time for a long run of unordered accents.
        return tf.constant([unicodedata.normalize("NFC", text) for text in sources], tf.string)

    def translate(self, sources: list[str]) -> list[list[Hypothesis]]:
        return to_n_best_lists(self.graph.translate(self.create_inputs(sources)))

    def score(self, sources: list[str], *targets: list[str]) -> list[float]:
        sides = (tf.constant(side, tf.string) for side in (sources, *targets))
        scores, is_truncated, _ = self.graph.score(*sides)
        return tf.where(is_truncated, np.nan, scores).numpy().tolist()


class TextEngine(GraphEngine):
    """For single lines, compiles a small model, and runs a large one on all cores."""

    def __init__(self, graph: TextGraph) -> None:
        super().__init__(graph)
        self.compiled_search = CompiledSearch(graph.network, graph.search)
        # With few rows, a step is limited by memory reads, which two cores do twice as fast as one.
        self._part_count = (
            count_parallel_parts() if graph.network.count_params() > MAX_WEIGHT_COUNT else 1
        )
        self._translate_in_parts = tf.function(
            lambda lines: graph.translate_chunks(*graph.split_chunks(lines), {}, self._part_count),
            input_signature=[LINES_SPEC],
            autograph=False,
        )

    def translate(self, sources: list[str]) -> list[list[Hypothesis]]:
        if len(sources) == 1 and self._part_count > 1:
            return to_n_best_lists(self._translate_in_parts(self.create_inputs(sources)))
        if len(sources) == 1 and is_single_segment(sources[0]):
            vocabulary, shape = self.graph.tokenizer.vocabulary, (1, -1, self.graph.target_count)
            (ids,) = vocabulary.source_vocabulary.encode(sources)
            if result := self.compiled_search(ids):
                texts = np.array(vocabulary.decode(result.ids.numpy()[0].tolist()), object)
                scores = result.scores.numpy().reshape(shape).sum(axis=2)
                return to_n_best_lists(Translations(texts.reshape(shape), scores))
        return super().translate(sources)
