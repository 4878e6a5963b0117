"""The rows of a translation memory, from the units that the TMX, XLIFF and PO parsers yield."""

import functools
import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.languages import find_language_indices, get_language_code, parse_language
from semdraft_tf.data.readers.reader import Reader
from semdraft_tf.data.text import Row, normalize_text

logger = logging.getLogger(__name__)

type Segment = Sequence[str | tuple[Hashable, ...]]
"""Text, and a tuple for each inline tag. Corresponding tags of a unit have equal tuples."""


class Unit(NamedTuple):
    """One entry.

    Attributes:
        languages: the language tag of each segment, or "" if the file does not declare it.
        is_directed: whether the first segment is known to be the source.
        skip_reason: "fuzzy" or "untranslated", or "" for a usable entry.
    """

    languages: tuple[str, ...]
    segments: Sequence[Segment]
    is_directed: bool = True
    skip_reason: str = ""


def _has_text(segment: Segment) -> bool:
    return any(isinstance(part, str) and part.replace("\ufeff", "").strip() for part in segment)


def _render_segments(segments: Sequence[Segment]) -> Row:
    """Replace inline tags with `{1}`, `{2}`, ..., in the order of the source."""
    parts = list(itertools.chain(*segments))
    tags = dict.fromkeys(part for part in parts if not isinstance(part, str))
    placeholders: dict[Hashable, str] = {}
    if tags:
        literals = set(re.findall(r"\{\d+\}", "".join(x for x in parts if isinstance(x, str))))
        unused = (text for n in itertools.count(1) if (text := f"{{{n}}}") not in literals)
        placeholders = dict(zip(tags, unused, strict=False))
    return tuple(
        normalize_text("".join([x if isinstance(x, str) else placeholders[x] for x in segment]))
        for segment in segments
    )


@functools.lru_cache(1024)
def _select_segments(
    path: str, requested: tuple[str, ...], tags: tuple[str, ...]
) -> list[int] | None:
    """Return the index in `tags` of each requested language, or `None` if one is absent."""
    if requested == tags:
        return list(range(len(tags)))
    languages = list(map(parse_language, tags))
    matches = [
        [index for index, tag in enumerate(tags) if tag.lower() == code.lower()][:1]
        or find_language_indices(code, languages)
        for code in requested
    ]
    for code, indices in zip(requested, matches, strict=True):
        if len(variants := {tags[index] for index in indices}) > 1:
            raise InputError(
                f"{path}: {code} matches {' and '.join(sorted(variants))}. "
                "Give the complete tag with --languages"
            )
    if len(tags) == len(requested) == 2 and "" in tags:
        # A segment without a declared language has the remaining requested language.
        for order in ([0, 1], [1, 0]):
            if all(i in x or not tags[i] for i, x in zip(order, matches, strict=True)):
                return order
    selected = [indices[0] for indices in matches if indices]
    return selected if len(set(selected)) == len(requested) else None


def _infer_languages(path: str, units: Iterator[Unit]) -> tuple[str, ...]:
    """Return the source and target language of the first units, which must agree."""
    head = [unit for unit in itertools.islice(units, 100) if len(unit.languages) > 1]
    if not head:
        raise InputError(f"there is no translated entry at the start of {path}")
    # An XLIFF unit without a target can lack the target's language.
    head = [unit for unit in head if not unit.skip_reason] or head
    directions = {unit.languages for unit in head}
    is_ambiguous = len(head[0].languages) > 2 or not head[0].is_directed
    if is_ambiguous or len(directions) > 1:
        directions = {tuple(get_language_code(x) or x for x in tags) for tags in directions}
    if is_ambiguous or len(directions) > 1:
        raise InputError(
            f"{path} has the languages {', '.join(sorted(set().union(*directions))):.200}. "
            "Select the source and the target with --languages, as in --languages en de"
        )
    tags = directions.pop()
    codes = tuple(get_language_code(tag) or tag for tag in tags)
    return codes if codes[0] != codes[1] else tags


def create_memory_reader(
    path: str, file_format: str, read_units: Callable[[], Iterator[Unit]], options: FileOptions
) -> Reader:
    requested = tuple(options.languages or options.column_names)
    languages = requested or _infer_languages(path, read_units())
    source, *targets = languages
    logger.info(f"{path}: from {source or 'source'} to {', '.join(targets) or 'target'}")

    def read_rows() -> Iterator[Row | None]:
        skipped: Counter[str] = Counter()
        found_languages: set[str] = set()
        unit_count = 0
        for unit in read_units():
            unit_count += 1
            if not (indices := _select_segments(path, languages, unit.languages)):
                reason = f"without {' and '.join(languages)}"
                found_languages.update(filter(None, unit.languages))
            elif not (reason := unit.skip_reason):
                if all(map(_has_text, segments := [unit.segments[index] for index in indices])):
                    yield _render_segments(segments)
                    continue
                reason = "untranslated"
            skipped[reason] += 1
            yield None
        summary = ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())
        if skipped and skipped.total() == unit_count:
            tags = ", ".join(sorted(found_languages))
            hint = tags and f". Check --languages: it has {tags:.200}"
            raise InputError(f"{path} has no usable entry ({summary}){hint}")
        if skipped:
            logger.warning(f"{path}: skipped {skipped.total():,} entries: {summary}")

    return Reader([path], file_format, read_rows, len(languages), () if requested else languages)
