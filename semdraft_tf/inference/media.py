"""The graph and the engine for recordings and images."""

import math
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.data.media_files import CORRUPT_FILE_MESSAGE, MediaFileError
from semdraft_tf.inference.engines import GraphEngine, to_n_best_lists
from semdraft_tf.inference.segments import Assembly, replace_invalid_utf8
from semdraft_tf.inference.text_graph import TextGraph
from semdraft_tf.inference.tokenizer import Tokenizer
from semdraft_tf.media.extractor import FeatureExtractor
from semdraft_tf.media.feature_store import read_input_chunks
from semdraft_tf.models.network import Network
from semdraft_tf.runtime.engine import Hypothesis


class MediaGraph(TextGraph):
    """Its sources are the bytes of files. An unusable file gets an empty translation."""

    def __init__(
        self,
        network: Network,
        tokenizer: Tokenizer,
        config: SearchConfig,
        extractor: FeatureExtractor,
        export_config: ExportConfig | None,
    ) -> None:
        if export_config and export_config.xla:
            raise InputError("xla compiles the search for a source of text only")
        super().__init__(network, tokenizer, config, export_config)
        self.extractor, self._extract = extractor, extractor.extract_features

    def list_resources(self) -> list[Any]:
        return [
            *super().list_resources(),
            *(weight.value for weight in self.extractor.get_variables()),
        ]

    def split_chunks(self, lines: tf.Tensor) -> tuple[tf.RaggedTensor, Assembly]:
        (features, rows), count = self._extract(lines), tf.size(lines)
        return features, Assembly(rows, tf.fill([count], ""), tf.range(count), count)

    def _to_hash_keys(self, chunks: tf.RaggedTensor) -> tf.RaggedTensor:
        return chunks.with_values(tf.argmax(chunks.values, axis=1))

    def _split_pairs(self, *sides: tf.Tensor) -> tuple[list[tf.RaggedTensor], tf.Tensor]:
        features, rows = self._extract(sides[0])
        texts = (replace_invalid_utf8(tf.gather(side, rows)) for side in sides[1:])
        return [features, *map(self.tokenizer.tokenize, texts)], rows


def _raise_file_errors(errors: dict[str, str]) -> None:
    if errors:
        raise MediaFileError(errors)


class MediaEngine(GraphEngine):
    """Takes paths. It reads a few files at a time, so memory does not grow with their number."""

    def create_inputs(self, sources: list[str]) -> tf.Tensor:
        errors: dict[str, str] = {}
        files = tf.concat([files for _, files in self._read_chunks(sources, errors)], 0)
        _raise_file_errors(errors)
        return files

    def translate(self, sources: list[str]) -> list[list[Hypothesis]]:
        lists, errors = self.translate_with_errors(sources)
        _raise_file_errors(errors)
        return lists

    def translate_with_errors(
        self, sources: list[str]
    ) -> tuple[list[list[Hypothesis]], dict[str, str]]:
        errors: dict[str, str] = {}
        chunks = self._read_chunks(sources, errors)
        lists = [x for _, files in chunks for x in to_n_best_lists(self.graph.translate(files))]
        for path, hypotheses in zip(sources, lists, strict=True):
            if path and not any(hypotheses[0].text):
                errors.setdefault(path, CORRUPT_FILE_MESSAGE)
        return lists, {path: errors[path] for path in sources if path in errors}

    def score(self, sources: list[str], *targets: list[str]) -> list[float]:
        errors: dict[str, str] = {}
        scores = []
        for rows, files in self._read_chunks(sources, errors):
            result = self.graph.score(files, *(tf.constant(x[rows], tf.string) for x in targets))
            scores += tf.where(result.is_truncated, math.nan, result.scores).numpy().tolist()
            for path, is_readable in zip(sources[rows], result.is_readable.numpy(), strict=True):
                if path and not is_readable:
                    errors.setdefault(path, CORRUPT_FILE_MESSAGE)
        _raise_file_errors(errors)
        return scores

    def _read_chunks(
        self, paths: list[str], errors: dict[str, str]
    ) -> Iterator[tuple[slice, tf.Tensor]]:
        if not paths:  # so that an empty list traces the graph, as it does for text
            return iter([(slice(0), tf.constant([], tf.string))])
        return read_input_chunks(self.graph.extractor, paths, errors)
