"""Corpora with sides that a model generated. The generated rows are stored in a temporary file."""

import functools
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.progress import track_progress
from semdraft_tf.data.text import Row, normalize_text

_CHUNK_ROWS = 10_000


class Teacher(Protocol):
    """Any object with the `translate` method of `Translator`."""

    def translate(self, texts: list[str], **search: Any) -> list[Any]:
        """Return a string for each of `texts`, or a tuple of strings if there are two targets."""


def _translate_rows(model: Teacher, rows: Sequence[Row], **search: Any) -> list[Row]:
    """Return the targets that `model` generates for the source of each of `rows`."""
    sources = list(dict.fromkeys(row[0] for row in rows))  # an image has a row for each caption
    translations = model.translate(sources, **search) if sources else []
    targets_by_source = {
        source: tuple(map(normalize_text, [texts] if isinstance(texts, str) else texts))
        for source, texts in zip(sources, translations, strict=True)
    }
    return [targets_by_source[row[0]] for row in rows]


def _map_chunks(
    corpus: Corpus, transform: Callable[[Sequence[Row]], Iterable[Row]], partnered: bool = False
) -> Corpus:
    """Apply `transform` to each chunk of rows, and return a corpus that reads the results."""
    directory = tempfile.TemporaryDirectory(prefix="semdraft-")  # `read_rows` keeps it alive
    rows = track_progress(corpus, "Translating", len(corpus))
    row_count, side_count = 0, corpus.column_count
    with Path(directory.name, "rows").open("w") as file:
        for chunk in itertools.batched(rows, _CHUNK_ROWS, strict=False):
            for row in transform(chunk):
                print(json.dumps(row), file=file)
                row_count, side_count = row_count + 1, len(row)

    def read_rows() -> Iterator[Row]:
        with Path(directory.name, "rows").open() as file:
            yield from map(tuple, map(json.loads, file))

    result = corpus.replace_rows(read_rows, row_count, column_count=side_count)
    result.get_cache_key, result.has_partners = functools.cache(result.compute_digest), partnered
    return result


def distilled(corpus: Corpus, *teachers: Teacher) -> Corpus:
    """Replace the targets with translations, for sequence-level distillation (Kim and Rush 2016).

    Args:
        corpus: The corpus whose sources are translated. Its targets are discarded.
        *teachers: The models that translate, each with its default search settings.

    Returns:
        A corpus whose rows contain the source and then the targets of each teacher, in order.
    """

    def replace_targets(rows: Sequence[Row]) -> Iterator[Row]:
        translations = (_translate_rows(teacher, rows) for teacher in teachers)
        for row, *targets in zip(rows, *translations, strict=True):
            yield row[0], *itertools.chain(*targets)

    return _map_chunks(corpus, replace_targets)


def with_partners(corpus: Corpus, l2r: Teacher, r2l: Teacher | None = None) -> Corpus:
    """Add pseudo-references (partners) to each pair, for training a bidirectional decoder.

    Each stream is trained while attending to a partner in the opposite direction. The partners
    come from greedy search, since at inference the other stream is also an early hypothesis.

    Args:
        corpus: The (source, target) pairs.
        l2r: The model that translates from left to right.
        r2l: The model that translates from right to left. The default is `l2r`, which must then
            be bidirectional.

    Returns:
        A corpus of rows (source, target, left-to-right partner, right-to-left partner). Both
        partners are in reading order.

    Raises:
        InputError: A model cannot decode in the requested direction.
    """

    def add_partners(rows: Sequence[Row]) -> Iterator[Row]:
        forward = _translate_rows(l2r, rows, beam=1, direction="l2r")
        backward = _translate_rows(r2l or l2r, rows, beam=1, direction="r2l")
        return (row[:2] + a + b for row, a, b in zip(rows, forward, backward, strict=True))

    return _map_chunks(corpus, add_partners, partnered=True)


def merge_bilingual_corpora(first: Corpus, second: Corpus) -> Corpus:
    """Merge two bilingual corpora into one with two targets, of which one is empty in each row."""
    if (first.column_count, second.column_count) != (2, 2):
        raise InputError("each of the two corpora must have a source and one target")

    def read_rows() -> Iterator[Row]:
        yield from ((source, target, "") for source, target in first)
        yield from ((source, "", target) for source, target in second)

    merged = Corpus.concatenate([first, second])
    return merged.replace_rows(read_rows, None, lambda: ["gaps", merged.get_cache_key()], 3)


def fill_missing_targets(corpus: Corpus, *models: Teacher) -> Corpus:
    """Generate the empty targets of `merge_bilingual_corpora`, with one of `models` per target."""

    def fill_targets(rows: Sequence[Row]) -> Iterator[Row]:
        filled_rows = list(map(list, rows))
        for side, model in enumerate(models, 1):
            indices = [i for i, row in enumerate(rows) if not row[side] and any(row[1:])]
            translations = _translate_rows(model, [rows[i] for i in indices])
            for index, targets in zip(indices, translations, strict=True):
                if len(targets) > 1:
                    raise InputError("a model that fills in a target must have exactly one target")
                filled_rows[index][side] = targets[0]
        return map(tuple, filled_rows)

    return _map_chunks(corpus, fill_targets)


def three_way(first: Corpus, second: Corpus, to_first: Teacher, to_second: Teacher) -> Corpus:
    """Build a corpus with two targets from two bilingual corpora with the same source language.

    Args:
        first: Pairs of a source and the first target.
        second: Pairs of a source and the second target.
        to_first: The model that generates the first target for the rows of `second`.
        to_second: The model that generates the second target for the rows of `first`.

    Returns:
        A corpus of rows (source, first target, second target): those of `first`, then `second`.

    Raises:
        InputError: A corpus or a model does not have exactly one target.
    """
    return fill_missing_targets(merge_bilingual_corpora(first, second), to_first, to_second)
