"""The text rules as TensorFlow ops: lines to segments, and their translations to lines."""

from collections.abc import Iterable
from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from semdraft_tf.runtime.text_rules import (
    BOUNDARY,
    COPIED_SEGMENT,
    JOINING_RULES,
    SPLITTING_RULES,
    TRANSLATION_END,
    TRANSLATION_START,
    Rule,
)


class Translations(NamedTuple):
    text: tf.Tensor  # [lines, n-best, targets]
    scores: tf.Tensor  # [lines, n-best]


class Assembly(NamedTuple):
    """How lines are put together from copied segments and from the translations of chunks."""

    segment_indices: tf.Tensor  # [chunks]
    copied_texts: tf.Tensor  # [segments], empty for one that is translated
    line_indices: tf.Tensor  # [segments]
    line_count: tf.Tensor

    def join_translations(self, chunks: Translations) -> Translations:
        """The lines' translations from those of the chunks, whose scores are summed."""
        marked = tf.strings.join([TRANSLATION_START, chunks.text, TRANSLATION_END])
        segment_count = tf.size(self.copied_texts)
        segments = tf.strings.unsorted_segment_join(marked, self.segment_indices, segment_count)
        segments += self.copied_texts[:, None, None]
        lines = tf.strings.unsorted_segment_join(segments, self.line_indices, self.line_count)
        chunk_lines = tf.gather(self.line_indices, self.segment_indices)
        scores = tf.math.unsorted_segment_sum(chunks.scores, chunk_lines, self.line_count)
        return Translations(apply_rules(JOINING_RULES, lines), scores)


class Segments(NamedTuple):
    """The segments of some lines, in order. Each line has at least one."""

    texts: tf.Tensor  # [segments]
    is_copied: tf.Tensor  # [segments]
    line_indices: tf.Tensor  # [segments]
    line_count: tf.Tensor

    @property
    def sources(self) -> tf.Tensor:
        """[segments]: the texts to translate, and an empty one for a copied segment."""
        return tf.where(self.is_copied, "", self.texts)

    def create_assembly(self, segment_indices: tf.Tensor) -> Assembly:
        """For chunks that belong to the segments at `segment_indices`, [chunks]."""
        copied_texts = tf.where(self.is_copied, self.texts, "")
        return Assembly(segment_indices, copied_texts, self.line_indices, self.line_count)

    def join_by_line(self, texts: tf.Tensor) -> tf.Tensor:
        """[segments] -> [lines]."""
        return tf.strings.unsorted_segment_join(texts, self.line_indices, self.line_count)


def replace_invalid_utf8(texts: tf.Tensor) -> tf.Tensor:
    """Replace each invalid byte sequence in `texts` by U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def apply_rules(rules: Iterable[Rule], texts: tf.Tensor) -> tf.Tensor:
    for pattern, replacement in rules:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def split_segments(lines: tf.Tensor) -> Segments:
    """The segments of [lines] of bytes."""
    texts = tensorflow_text.normalize_utf8(replace_invalid_utf8(lines), "NFC")
    # The sparse result has each segment's line, and takes far fewer ops than a ragged one.
    indices, texts, _ = tf.raw_ops.StringSplitV2(
        input=apply_rules(SPLITTING_RULES, texts), sep=BOUNDARY
    )
    is_copied = tf.strings.regex_full_match(texts, COPIED_SEGMENT)
    return Segments(texts, is_copied, indices[:, 0], tf.size(lines))


def pair_segments(*sides: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Sides of [lines] of bytes -> sides of [pairs] of text, and each pair's line.

    A line is paired sentence by sentence if its sides have equally many, and the same copied text
    apart from spaces. Any other line is one pair.
    """
    segmented_sides = list(map(split_segments, sides))

    def compute_layout(side: Segments) -> tf.Tensor:
        layout = side.join_by_line(tf.where(side.is_copied, side.texts, BOUNDARY))
        return tf.strings.regex_replace(layout, r"\pZ", "")

    layouts = tf.stack(list(map(compute_layout, segmented_sides)))
    is_aligned = tf.reduce_all(layouts == layouts[0], axis=0)
    whole_lines = tf.where(~is_aligned)[:, 0]

    def select_texts(side: Segments) -> tuple[tf.Tensor, tf.Tensor]:
        sentences = tf.where(tf.gather(is_aligned, side.line_indices) & ~side.is_copied)[:, 0]
        texts = (
            tf.gather(side.texts, sentences),
            tf.gather(side.join_by_line(side.texts), whole_lines),
        )
        line_indices = tf.gather(side.line_indices, sentences), whole_lines
        return tf.concat(texts, 0), tf.concat(line_indices, 0)

    texts, line_indices = zip(*map(select_texts, segmented_sides), strict=True)
    return list(texts), line_indices[0]
