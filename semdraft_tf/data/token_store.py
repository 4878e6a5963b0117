"""Stores a tokenized corpus on disk."""

import functools
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from semdraft_tf.common.errors import InputError
from semdraft_tf.common.token_ids import PAD
from semdraft_tf.data.cache import Cache, open_entry
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.progress import track_progress
from semdraft_tf.data.text import Row
from semdraft_tf.data.vocabulary import Vocabulary

_CHUNK_ROWS = 10_000


class TokenStore:
    """The usable rows of a corpus, as one flat, memory-mapped array of token ids.

    Args:
        corpus: The rows to tokenize. Those with an empty side are dropped.
        vocabulary: The vocabulary of all sides.
        max_length: Rows with more tokens in a stored side, including the end token, are dropped.
        max_words: Rows with more words in any side are dropped. None means no limit.
        cache: The cache in which to store the ids. Without it, they are in temporary files.
        max_sides: The number of sides to store, from the first.

    Attributes:
        lengths: [rows, sides]. The token count of each text, including the end token.
        corpus_indices: [rows]. The index of each stored row in `corpus`.
        summary: A message with the number of rows read, and the number dropped for each reason.

    Raises:
        InputError: Every row is dropped.
    """

    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        max_length: int,
        max_words: int | None = None,
        cache: Cache | None = None,
        max_sides: int = 2,
    ) -> None:
        self._id_dtype = np.min_scalar_type(len(vocabulary) - 1)
        self._side_count = min(corpus.column_count, max_sides)
        build = functools.partial(self._write_files, corpus, vocabulary, max_length, max_words)
        vocabulary_digest = hashlib.sha256(vocabulary.proto).hexdigest()
        key = cache and [corpus.get_cache_key(), vocabulary_digest, max_length, max_words]
        with open_entry(cache, "tokens", key, build) as directory:
            self._ids = np.memmap(directory / "ids", self._id_dtype, "r")
            self.corpus_indices = np.memmap(directory / "rows", np.uint32, "r")
            lengths = np.fromfile(directory / "lengths", np.int32)
            self.summary = (directory / "summary").read_text()
        self.lengths = lengths.reshape(-1, self._side_count)
        self._offsets = (np.cumsum(lengths, dtype=np.int64) - lengths).reshape(self.lengths.shape)

    def _write_files(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        max_length: int,
        max_words: int | None,
        directory: Path,
    ) -> None:
        drop_counts: Counter[str] = Counter()
        length_reason, side_count = f"over {max_length} tokens", self._side_count
        # A longer text must exceed `max_length`, and encoding it could use a lot of memory.
        max_characters = max_length * max(map(len, vocabulary.pieces))

        def filter_rows() -> Iterator[tuple[int, Row]]:
            for index, row in enumerate(track_progress(corpus, "Tokenizing", len(corpus))):
                if not all(row):
                    drop_counts["with an empty side"] += 1
                elif max_words and max([text.count(" ") for text in row]) >= max_words:
                    drop_counts[f"over {max_words} words"] += 1
                elif max(map(len, row[:side_count])) > max_characters:
                    drop_counts[length_reason] += 1
                else:
                    yield index, row

        with (
            (directory / "ids").open("wb") as ids_file,
            (directory / "lengths").open("wb") as lengths_file,
            (directory / "rows").open("wb") as indices_file,
        ):
            for chunk in itertools.batched(filter_rows(), _CHUNK_ROWS, strict=False):
                texts = [text for _, row in chunk for text in row[:side_count]]
                encoded = vocabulary.encode_sentences(texts)
                lengths = np.fromiter(map(len, encoded), np.int32).reshape(-1, side_count)
                ids = np.fromiter(itertools.chain.from_iterable(encoded), self._id_dtype)
                keep_mask = lengths.max(axis=1) <= max_length
                drop_counts[length_reason] += int((~keep_mask).sum())
                lengths_file.write(lengths[keep_mask].tobytes())
                indices_file.write(np.array([i for i, _ in chunk], np.uint32)[keep_mask].tobytes())
                ids_file.write(ids[keep_mask.repeat(lengths.sum(axis=1))].tobytes())
        drops = [f", dropped {count:,} {reason}" for reason, count in drop_counts.items() if count]
        unit = "pairs" if side_count > 1 else "sentences"
        summary = f"read {len(corpus):,} {unit}" + "".join(drops)
        if drop_counts.total() == len(corpus):
            raise InputError(f"no {unit} are left: {summary}")
        (directory / "summary").write_text(summary)

    def read_batch(
        self, indices: NDArray[np.intp], side: int, shape: tuple[int, int]
    ) -> NDArray[np.int32]:
        """Return the ids of one side of the rows at `indices`, padded or truncated to `shape`."""
        positions = np.arange(shape[1])
        valid_mask = positions < self.lengths[indices, side, None]
        flat_indices = self._offsets[indices, side, None] + positions
        batch = np.full(shape, PAD, np.int32)
        batch[: len(indices)][valid_mask] = self._ids[flat_indices[valid_mask]]
        return batch
