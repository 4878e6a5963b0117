"""Translation from text to text as one TensorFlow graph, for both Python and the export."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import keras
import tensorflow as tf

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.decoding.decoders import create_search
from semdraft_tf.inference.batched_scoring import score_in_batches
from semdraft_tf.inference.batched_search import (
    BatchSearch,
    search_dynamic_batch,
    search_in_batches,
)
from semdraft_tf.inference.dynamic_loop import is_small_cpu_request
from semdraft_tf.inference.fixed_shapes import search_compiled_batch
from semdraft_tf.inference.segments import Assembly, Translations
from semdraft_tf.inference.tokenizer import Tokenizer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.projection import prepare_inference_weights
from semdraft_tf.models.drafts.base import DraftOverrides
from semdraft_tf.models.network import Network
from semdraft_tf.models.network_decoder import NetworkDecoder, compute_length_limit

LINES_SPEC = tf.TensorSpec([None], tf.string)
_UNIFORM_LEVEL_COUNT = 2**22  # all levels differ from 0 and 1 in float32


class PairScores(NamedTuple):
    scores: tf.Tensor  # [lines]
    is_truncated: tf.Tensor  # [lines]: whether a side was too long for the model
    is_readable: tf.Tensor  # [lines]: false for a file that cannot be used


class TranslationGraph(Protocol):
    """What Python and an export run. Inputs are [lines] of bytes."""

    tokenizer: Tokenizer
    target_count: int

    def translate(self, lines: tf.Tensor) -> Translations: ...

    def score(self, sources: tf.Tensor, *targets: tf.Tensor) -> PairScores: ...

    def list_resources(self) -> list[Any]:
        """Return the variables and modules that an export must hold."""


def _check_draft(network: Network, config: SearchConfig) -> None:
    overrides = network.draft.supported_overrides
    suffix = f"this model's draft is {network.config.model.draft}"
    if config.refine and "reference" not in overrides:
        raise InputError(f"refine replaces G(s), which only gaussian and generator have: {suffix}")
    if config.draft_seed and "epsilon" not in overrides:
        raise InputError(f"draft_seed samples z from a Gaussian, and there is none: {suffix}")


def _hash_to_normal(ids: tf.RaggedTensor, seed: int, width: int) -> tf.Tensor:
    """Return ε, [sentences, width]. Each row depends only on `seed` and on its own sentence."""
    keys = tf.strings.reduce_join(tf.strings.as_string(ids), axis=1, separator=" ")
    keys = tf.strings.as_string(tf.strings.to_hash_bucket_fast(keys, 2**62))
    salts = [f" {seed} {dimension}" for dimension in range(width)]
    levels = tf.strings.to_hash_bucket_fast(keys[:, None] + salts, _UNIFORM_LEVEL_COUNT)
    return tf.math.ndtri((tf.cast(levels, tf.float32) + 0.5) / _UNIFORM_LEVEL_COUNT)


class TextGraph:
    """A `TranslationGraph` for one network. A chunk is a part of a line that is searched alone."""

    def __init__(
        self,
        network: Network,
        tokenizer: Tokenizer,
        config: SearchConfig,
        export_config: ExportConfig | None = None,
    ) -> None:
        """`export_config` is given for the graph of `serving_default`."""
        _check_draft(network, config)
        self.network, self.tokenizer, self._export_config = network, tokenizer, export_config
        self.target_count = network.config.model.target_count
        piece_bytes = tokenizer.vocabulary.piece_bytes
        padding = [b""] * (network.embedding.row_count - len(piece_bytes))
        self.search = create_search(network.config.model, piece_bytes + padding, config)
        self._source_limit = network.config.model.max_length - 1
        self.translate = tf.function(self._translate, [LINES_SPEC], autograph=False)
        self.score = tf.function(
            self._score, [LINES_SPEC] * (1 + self.target_count), autograph=False
        )

    def list_resources(self) -> list[Any]:
        # Unlike the Keras model, bare variables are stored once, without the optimizer, and where
        # a plain session finds them.
        return [self.tokenizer, *(variable.value for variable in self.network.weights)]

    @contextlib.contextmanager
    def _open_decoder(self, matmul_part_count: int = 1) -> Iterator[NetworkDecoder]:
        """Read the weights before the loop over batches.

        TensorFlow runs the iterations of a loop in parallel only if they access no resource.
        """
        dtype = self.search.config.precision
        with keras.StatelessScope([(x, tf.identity(x.value)) for x in self.network.weights]):
            weights = prepare_inference_weights(self.network, dtype)
            context = ForwardContext(
                dtype,
                needs_gradients=False,
                prepared_weights=weights,
                matmul_part_count=matmul_part_count,
            )
            yield NetworkDecoder(self.network, context)

    def _translate(self, lines: tf.Tensor) -> Translations:
        return self.translate_chunks(*self.split_chunks(lines), {})

    def split_chunks(self, lines: tf.Tensor) -> tuple[tf.RaggedTensor, Assembly]:
        """Return the network's inputs, [chunks, (tokens)], and how to join their translations."""
        return self.tokenizer.split_chunks(lines, self._source_limit)

    def _to_hash_keys(self, chunks: tf.RaggedTensor) -> tf.RaggedTensor:
        """Return integers that identify each chunk: [chunks, (tokens)]."""
        return chunks

    def _split_pairs(self, *sides: tf.Tensor) -> tuple[list[tf.RaggedTensor], tf.Tensor]:
        return self.tokenizer.split_pairs(*sides)

    def _select_batch_search(self, chunk_count: tf.Tensor) -> BatchSearch:
        if self._export_config and self._export_config.xla:
            return search_compiled_batch
        # In Python a second loop would slow each start, and bfloat16 is fast only with oneDNN.
        if self._export_config and self.search.config.precision == "float32":
            is_small_request = is_small_cpu_request(chunk_count)
            return functools.partial(search_dynamic_batch, is_small_request=is_small_request)
        return search_dynamic_batch

    def translate_chunks(
        self,
        chunks: tf.RaggedTensor,
        assembly: Assembly,
        overrides: DraftOverrides,
        matmul_part_count: int = 1,
    ) -> Translations:
        """Return the translations of the lines that `split_chunks` was given."""
        config, width = self.search.config, self.network.embedding.width
        if config.draft_seed:
            epsilon = _hash_to_normal(self._to_hash_keys(chunks), config.draft_seed, width)
            overrides = overrides | {"epsilon": epsilon}
        search_batch = self._select_batch_search(chunks.nrows())
        with self._open_decoder(matmul_part_count) as decoder:
            ids, scores = search_in_batches(decoder, self.search, search_batch, chunks, overrides)
        shape = [-1, config.n_best, self.target_count]
        texts = tf.reshape(self.tokenizer.detokenize(ids), shape)
        scores = tf.reduce_sum(tf.reshape(scores, shape), axis=2)
        return assembly.join_translations(Translations(texts, scores))

    def _score(self, sources: tf.Tensor, *targets: tf.Tensor) -> PairScores:
        # The chunk boundaries in a target are unknown, so a long side is truncated, not split.
        sides, line_indices = self._split_pairs(sources, *targets)
        target_limit = compute_length_limit(self._source_limit + 1) - 1
        limited_sides = list(
            zip(sides, [self._source_limit, target_limit, target_limit], strict=False)
        )
        is_truncated = tf.reduce_any(
            [x.row_lengths() > limit for x, limit in limited_sides], axis=0
        )
        with self._open_decoder() as decoder:
            scores = score_in_batches(decoder, self.search, [x[:, :n] for x, n in limited_sides])
        scores, truncated_counts, pair_counts = (
            tf.math.unsorted_segment_sum(x, line_indices, tf.size(sources))
            for x in (scores, tf.cast(is_truncated, tf.float32), tf.ones_like(scores))
        )
        return PairScores(scores, truncated_counts > 0, pair_counts > 0)
