"""Converts a corpus to padded NumPy batches."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semdraft_tf.common import batch_keys as keys
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config
from semdraft_tf.data.batch_plan import BatchPlan, PlannedBatch
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.features import FeatureSource
from semdraft_tf.data.monolingual import MonolingualSampler, check_monolingual
from semdraft_tf.data.token_store import TokenStore
from semdraft_tf.data.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

Batch = dict[str, NDArray[Any]]

# Validation has few batches, so compiling more shapes would cost more than the padding does.
_VALIDATION_SHAPE_COUNT = 4
_LENGTH_MULTIPLE = 8


class Batches:
    """The tokenized pairs of a corpus, in batches of similar length.

    A batch maps each of `sequence_keys` to int32 token ids [rows, length]. It also has
    `PAIR_INDEX` and `CORPUS_SIZE`: see `batch_keys`.

    Args:
        corpus: The pairs, optionally with a second target or with partners.
        vocabulary: The vocabulary of all sides.
        config: Supplies the length limits, the token budget, the shape count and the seed.
        training: Whether to drop pairs over `max_words` or `max_length`. Validation keeps every
            pair that fits in a batch.
        cache: The cache for token ids and features. Without it, they are in temporary files.
        monolingual: Monolingual corpora. Each pair is batched with one of their sentences.
        extractor: The feature extractor for speech or images. With it, the source is float16
            [rows, positions, feature_depth], and each position counts as a token.

    Attributes:
        sequence_keys: The keys of the source, the targets, and any partners or monolingual text.
        feature_depth: The size of a source feature vector, or 0 for a text source.
        batches_per_epoch: The number of batches in each epoch.

    Raises:
        InputError: The arguments are incompatible, a media file is invalid, or no pair is usable.
    """

    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        config: Config,
        training: bool = True,
        cache: Cache | None = None,
        monolingual: Sequence[Corpus] = (),
        extractor: FeatureSource | None = None,
    ) -> None:
        check_monolingual(monolingual, corpus)
        if corpus.column_count < 2:
            raise InputError("batches need pairs: pass text in one language as monolingual=[text]")
        if bool(corpus.files) != bool(extractor):
            raise InputError(
                "speech and images need all of: Corpus.from_list, a model with that source, and "
                "model.batches(corpus)"
            )
        max_tokens, seed = config.training.batch_tokens, config.training.seed
        max_length = min(config.model.max_length, max_tokens) if training else max_tokens
        max_words = config.training.max_words if training else None
        second_target = (keys.SECOND_TARGET,) * (corpus.column_count > 2)
        corpus_keys = (*keys.PAIR, *(keys.PARTNERS if corpus.has_partners else second_target))
        self.sequence_keys = corpus_keys + (keys.MONOLINGUAL,) * bool(monolingual)
        self._token_keys = corpus_keys[1:] if extractor else corpus_keys
        self._tokens = TokenStore(
            corpus.select_text_columns(),
            vocabulary,
            max_length,
            max_words,
            cache,
            len(self._token_keys),
        )
        logger.info(f"{'Training' if training else 'Validation'} data: {self._tokens.summary}")
        self._corpus_size = len(corpus)
        pair_lengths = self._tokens.lengths.max(axis=1)
        self.feature_depth = extractor.depth if extractor else 0
        if extractor:
            pair_lengths = np.maximum(pair_lengths, self._open_features(corpus, extractor, cache))
        max_shapes = config.training.batch_shapes if training else _VALIDATION_SHAPE_COUNT
        # Partners double a pair's streams, and must not exhaust memory late in a run.
        token_budget = max(max_tokens // (1 + corpus.has_partners), int(pair_lengths.max()))
        self._plan = BatchPlan(pair_lengths, token_budget, max_shapes, seed)
        self.batches_per_epoch = self._plan.batches_per_epoch
        if extractor:
            # A bucket's batches may also contain pairs from any shorter bucket.
            self._bucket_lengths = {
                bound: self._compute_lengths(np.flatnonzero(pair_lengths <= bound), bound)
                for bound in self._plan.bounds.tolist()
            }
        if monolingual:
            self._monolingual = TokenStore(
                Corpus.concatenate(monolingual), vocabulary, max_length, max_words, cache
            )
            logger.info(f"Monolingual data: {self._monolingual.summary}")
            self._sampler = MonolingualSampler(pair_lengths, self._monolingual.lengths[:, 0], seed)

    def _open_features(
        self, corpus: Corpus, extractor: FeatureSource, cache: Cache | None
    ) -> NDArray[np.int32]:
        """Open the feature store, and return the source length of each usable pair."""
        paths = [row[0] for row in corpus]
        files = {path: corpus.files[path] for path in paths if path}
        self._features = extractor.open_feature_store(files, cache)
        digests = (files[paths[index]].digest for index in self._tokens.corpus_indices)
        self._file_indices = np.array([self._features.index_by_digest[x] for x in digests], np.intp)
        return self._features.lengths[self._file_indices]

    def iterate_epoch(self, epoch: int, fixed_shapes: bool = False) -> Iterator[Batch]:
        """Iterate over the batches of one epoch.

        Args:
            epoch: The index of the epoch, from 0, which determines the order.
            fixed_shapes: Whether batches with features have one shape per bucket, since XLA
                compiles each shape. Otherwise each is padded only to fit its own pairs. Text
                batches always have one shape per bucket.
        """
        first_step = epoch * self.batches_per_epoch
        return self._read_batches(self._plan.plan_epoch(epoch), first_step, fixed_shapes)

    def iterate_from_step(self, step: int, fixed_shapes: bool = False) -> Iterator[Batch]:
        """Iterate over all epochs indefinitely, skipping `step` batches. See `iterate_epoch`."""
        return self._read_batches(self._plan.iterate_from_step(step), step, fixed_shapes)

    def _read_batches(
        self, planned_batches: Iterable[PlannedBatch], first_step: int, fixed_shapes: bool
    ) -> Iterator[Batch]:
        for step, (pair_indices, row_count, length) in enumerate(planned_batches, first_step):
            batch: Batch = {}
            if self.feature_depth:
                source_length, length = (
                    self._bucket_lengths[length]
                    if fixed_shapes
                    else self._compute_lengths(pair_indices, length)
                )
                indices = self._file_indices[pair_indices]
                batch[keys.SOURCE] = self._features.read_batch(indices, (row_count, source_length))
            shape = row_count, length
            for side, key in enumerate(self._token_keys):
                batch[key] = self._tokens.read_batch(pair_indices, side, shape)
            if keys.MONOLINGUAL in self.sequence_keys:
                indices = self._sampler.sample_indices(pair_indices, step)
                batch[keys.MONOLINGUAL] = self._monolingual.read_batch(indices, 0, shape)
            batch[keys.PAIR_INDEX] = corpus_indices = np.zeros((row_count, 1), np.int32)
            corpus_indices[: len(pair_indices), 0] = self._tokens.corpus_indices[pair_indices]
            batch[keys.CORPUS_SIZE] = np.full((row_count, 1), self._corpus_size, np.int32)
            yield batch

    def _compute_lengths(self, pair_indices: NDArray[np.intp], bound: int) -> tuple[int, int]:
        """Return the padded lengths of the features and of the text, each at most `bound`.

        Features and text differ too much in length to share one padded length.
        """

        def round_up_max(lengths: NDArray[np.int32]) -> int:
            return min(bound, math.ceil(lengths.max() / _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE)

        feature_lengths = self._features.lengths[self._file_indices[pair_indices]]
        return round_up_max(feature_lengths), round_up_max(self._tokens.lengths[pair_indices])
