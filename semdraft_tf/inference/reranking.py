"""Reranks the n-best lists of several models by the sum of all their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from semdraft_tf.decoding.state import MIN_LOG_PROB, is_valid_score
from semdraft_tf.inference.segments import Translations, split_segments
from semdraft_tf.inference.text_graph import LINES_SPEC, PairScores, TranslationGraph


class RerankingGraph:
    """A `TranslationGraph`. Its `graphs` exchange text, so their vocabularies may differ."""

    target_count = 1

    def __init__(self, graphs: Sequence[TranslationGraph], n_best: int) -> None:
        self._graphs, self._n_best, self.tokenizer = graphs, n_best, graphs[0].tokenizer
        self.translate = tf.function(self._translate, [LINES_SPEC], autograph=False)

    def list_resources(self) -> list[Any]:
        return [resource for graph in self._graphs for resource in graph.list_resources()]

    def score(self, sources: tf.Tensor, *targets: tf.Tensor) -> PairScores:
        results = (graph.score(sources, *targets) for graph in self._graphs)
        scores, is_truncated, is_readable = zip(*results, strict=True)
        return PairScores(tf.add_n(scores), tf.reduce_any(is_truncated, axis=0), is_readable[0])

    def _translate(self, lines: tf.Tensor) -> Translations:
        segments = split_segments(lines)
        segment_indices = tf.where(~segments.is_copied)[:, 0]
        sources = tf.gather(segments.texts, segment_indices)
        texts = tf.concat([graph.translate(sources).text[:, :, 0] for graph in self._graphs], 1)
        is_earlier = np.tri(texts.shape[1], k=-1, dtype=bool)
        distinct = tf.where(~tf.reduce_any((texts[:, :, None] == texts[:, None]) & is_earlier, 2))
        sums = self.score(tf.gather(sources, distinct[:, 0]), tf.gather_nd(texts, distinct)).scores
        scores = tf.tensor_scatter_nd_update(tf.fill(tf.shape(texts), MIN_LOG_PROB), distinct, sums)
        top_scores, indices = tf.math.top_k(scores, self._n_best)
        # There may be fewer than `n_best` distinct texts.
        indices = tf.where(is_valid_score(top_scores), indices, indices[:, :1])
        texts, scores = (tf.gather(x, indices, batch_dims=1) for x in (texts, scores))
        assembly = segments.create_assembly(segment_indices)
        return assembly.join_translations(Translations(texts[..., None], scores))
