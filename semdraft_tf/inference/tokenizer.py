"""A vocabulary as TensorFlow ops: from lines to the network's inputs, and from ids to text."""

import tensorflow as tf
from tensorflow_text import SentencepieceTokenizer, normalize_utf8

from semdraft_tf.data.vocabulary import Vocabulary
from semdraft_tf.inference.segments import Assembly, pair_segments, split_segments


def _shift_right(x: tf.Tensor, first_value: int) -> tf.Tensor:
    return tf.concat([[first_value], x], 0)[:-1]


def _compute_offsets(is_start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return each token's offset in its span, and that span's length. `is_start` is [tokens]."""
    span_indices = tf.cumsum(tf.cast(is_start, tf.int32)) - 1
    starts = tf.cast(tf.where(is_start)[:, 0], tf.int32)
    lengths = tf.concat([starts[1:], [tf.size(is_start)]], 0) - starts
    offsets = tf.range(tf.size(is_start)) - tf.gather(starts, span_indices)
    return offsets, tf.gather(lengths, span_indices)


class Tokenizer(tf.Module):
    """Gives the same ids as `Vocabulary.encode`; for a source, as its `source_vocabulary`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._source_processor = SentencepieceTokenizer(vocabulary.source_vocabulary.proto)
        self._target_processor = SentencepieceTokenizer(vocabulary.proto)
        self.vocabulary = vocabulary
        self._starts_word, self._ends_sentence = vocabulary.starts_word, vocabulary.ends_sentence

    def split_chunks(self, lines: tf.Tensor, limit: int) -> tuple[tf.RaggedTensor, Assembly]:
        """Map [lines] of bytes to ids, [chunks, (tokens)], and how to join their results."""
        segments = split_segments(lines)
        chunks, indices = self.split_long_rows(self.tokenize_sources(segments.sources), limit)
        return chunks, segments.create_assembly(indices)

    def split_pairs(self, *sides: tf.Tensor) -> tuple[list[tf.RaggedTensor], tf.Tensor]:
        """Map sides of [lines] of bytes to sides of [pairs, (tokens)], and their line indices."""
        (sources, *targets), line_indices = pair_segments(*sides)
        return [self.tokenize_sources(sources), *map(self.tokenize, targets)], line_indices

    def tokenize_sources(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Like `tokenize`, but with unknown typographic variants in their plain forms."""
        return self._source_processor.tokenize(normalize_utf8(texts, "NFC"))

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Map [texts] to [texts, (tokens)]."""
        return self._target_processor.tokenize(normalize_utf8(texts, "NFC"))

    def detokenize(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """Map [texts, (tokens)] to [texts]."""
        return self._source_processor.detokenize(ids)  # so that translation loads one processor

    def split_long_rows(
        self, rows: tf.RaggedTensor, limit: int
    ) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Return chunks of 1 to `limit` tokens, [chunks, (tokens)], and each chunk's row index.

        A row within `limit` is one chunk. A longer one is split after every period, then between
        words, and finally anywhere. No token is lost.
        """
        ids, row_indices = rows.values, tf.cast(rows.value_rowids(), tf.int32)
        is_start = row_indices != _shift_right(row_indices, -1)
        starts_word = tf.gather(self._starts_word, ids)
        follows_period = _shift_right(tf.gather(self._ends_sentence, ids), False)
        is_start |= (_compute_offsets(is_start)[1] > limit) & follows_period & starts_word

        # Split at the first word that starts in each window of half the limit.
        offsets, lengths = _compute_offsets(is_start)
        windows = (offsets - _compute_offsets(is_start | starts_word)[0]) // (limit // 2)
        is_start |= (lengths > limit) & (windows > _shift_right(windows, 0))

        is_start |= _compute_offsets(is_start)[0] % limit == 0
        starts = tf.where(is_start)[:, 0]
        chunks = tf.RaggedTensor.from_row_starts(ids, starts, validate=False)
        return chunks, tf.gather(row_indices, starts)
