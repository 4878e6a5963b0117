"""The signatures that a client of the export can call.

A batching server concatenates the rows of different clients, so every input and output has the
batch as its first dimension, and no row may raise an error.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from semdraft_tf.config.export import ExportConfig
from semdraft_tf.inference.segments import Translations, replace_invalid_utf8
from semdraft_tf.inference.text_graph import TranslationGraph

type Outputs = dict[str, tf.Tensor]

TARGET_NAMES = ("translation", "second_translation")


def _trace_signature(function: Callable[..., Outputs], *inputs: str) -> Callable[..., Outputs]:
    specs = [tf.TensorSpec([None], tf.string, name) for name in inputs]
    # Saving would trace anything but a concrete function a second time.
    return tf.function(function, autograph=False).get_concrete_function(*specs)


class Signatures:
    """`functions` maps each signature's name to its function. `graph` has `n_best` 1."""

    source_name = "text"

    def __init__(
        self, graph: TranslationGraph, n_best_graph: TranslationGraph, config: ExportConfig
    ) -> None:
        self.config, self.graph, self._n_best_graph = config, graph, n_best_graph
        self.target_names = TARGET_NAMES[: graph.target_count]
        self.functions = {
            "serving_default": _trace_signature(self._translate, self.source_name),
            "n_best": _trace_signature(self._translate_n_best, self.source_name),
            "score": _trace_signature(self._score, self.source_name, *self.target_names),
        }

    def create_sample_sources(self, texts: list[str]) -> list[Any]:
        """Return a warm-up source for each of `texts`."""
        return texts

    def _translate(self, text: tf.Tensor) -> Outputs:
        outputs = self._run_search(self.graph, text)
        return {name: x[:, 0] if x.shape.rank > 1 else x for name, x in outputs.items()}

    def _translate_n_best(self, text: tf.Tensor) -> Outputs:
        return self._run_search(self._n_best_graph, text)

    def _drop_long_rows(self, *sides: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Empty each text over `max_bytes`. Also return whether a row, [batch], had such a text.

        A partial translation would look complete. An invalid byte counts as the three of U+FFFD.
        """
        limit = self.config.max_bytes
        heads = [replace_invalid_utf8(tf.strings.substr(side, 0, limit + 1)) for side in sides]
        masks = [tf.strings.length(head) > limit for head in heads]
        texts = [tf.where(mask, "", head) for mask, head in zip(masks, heads, strict=True)]
        return texts, tf.reduce_any(masks, axis=0)

    def _run_search(self, graph: TranslationGraph, sources: tf.Tensor) -> Outputs:
        (sources,), is_too_long = self._drop_long_rows(sources)
        return self._name_outputs(graph.translate(sources)) | {"truncated": is_too_long}

    def _name_outputs(self, result: Translations) -> Outputs:
        targets = {name: result.text[:, :, index] for index, name in enumerate(self.target_names)}
        return targets | {"score": result.scores}

    def _score(self, *sides: tf.Tensor) -> Outputs:
        texts, is_too_long = self._drop_long_rows(*sides)
        scores, is_truncated, _ = self.graph.score(*texts)
        return {"score": scores, "truncated": is_too_long | is_truncated}


class MediaSignatures(Signatures):
    """The input is named after the source type, and the output `failed` replaces `truncated`."""

    def __init__(self, graph: Any, n_best_graph: TranslationGraph, config: ExportConfig) -> None:
        self.source_name = graph.extractor.input_name
        self._sample_file = graph.extractor.create_sample_file()
        super().__init__(graph, n_best_graph, config)

    def create_sample_sources(self, texts: list[str]) -> list[Any]:
        return [self._sample_file if text else b"" for text in texts]

    def _run_search(self, graph: TranslationGraph, sources: tf.Tensor) -> Outputs:
        result = graph.translate(sources)
        return self._name_outputs(result) | {"failed": result.text[:, 0, 0] == ""}

    def _score(self, *sides: tf.Tensor) -> Outputs:
        texts, is_too_long = self._drop_long_rows(*sides[1:])
        scores, is_truncated, is_readable = self.graph.score(sides[0], *texts)
        return {"score": scores, "failed": is_too_long | is_truncated | ~is_readable}
