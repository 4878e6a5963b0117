"""`Corpus`: re-iterable rows of parallel text, monolingual text, or media paths with text."""

import hashlib
import heapq
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.cache import hash_file
from semdraft_tf.data.file_formats import create_readers
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.media_files import MediaFileInfo, read_media_rows
from semdraft_tf.data.readers.reader import Reader
from semdraft_tf.data.text import Row, normalize_text, read_raw_lines, to_string_list
from semdraft_tf.data.text_encoding import Encoding


def _require_rows(rows: Iterator[Row], paths: Sequence[str]) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise InputError(f"there is no text in {' or '.join(paths)}")
    yield first
    yield from rows


def _align_rows(rows: Iterator[Row | None], column_count: int) -> Iterator[Row]:
    """Yield empty texts for each blank line before the last row, and `()` for each skipped row."""
    blank_count = 0
    for row in rows:
        if row == ():
            blank_count += 1
            continue
        yield from itertools.repeat(("",) * column_count, blank_count)
        blank_count = 0
        yield row or ()


class Corpus:
    """Rows of (source, target, ...) strings that can be iterated repeatedly.

    Create one with a `from_*` class method. Text files are streamed on each iteration, so they need
    not fit in memory. Text is normalized to NFC with single spaces. `len` gives the row count.
    """

    def __init__(
        self,
        read_rows: Callable[[], Iterable[Row]],
        size: int | None = None,
        get_cache_key: Callable[[], Any] | None = None,
        column_count: int = 2,
        paths_by_direction: Mapping[tuple[str, ...], str] | None = None,
        has_partners: bool = False,
        files: Mapping[str, MediaFileInfo] | None = None,
    ) -> None:
        """Wrap a function that returns normalized rows.

        Args:
            read_rows: returns a new iterable of the rows on each call.
            size: the row count, if it is known without reading the rows.
            get_cache_key: returns a JSON value that changes with the rows. Defaults to the digest.
            column_count: the number of strings in a row.
            paths_by_direction: maps the column names of each file whose direction was inferred to
                that file's path.
            has_partners: whether the last two columns are a bidirectional model's partner targets.
            files: the location and digest of each source, if the sources are media paths.
        """
        self._read_rows = read_rows
        self._size = size
        self.get_cache_key = get_cache_key or self.compute_digest
        self.column_count = column_count
        self.paths_by_direction = paths_by_direction or {}
        self.has_partners = has_partners
        self.files = files or {}

    def __iter__(self) -> Iterator[Row]:
        return iter(self._read_rows())

    def __len__(self) -> int:
        if self._size is None:
            self._size = sum(1 for _ in self)
        return self._size

    def replace_rows(
        self,
        read_rows: Callable[[], Iterable[Row]],
        size: int | None = None,
        get_cache_key: Callable[[], Any] | None = None,
        column_count: int | None = None,
    ) -> "Corpus":
        """Return a corpus with other rows and the same metadata."""
        metadata = self.paths_by_direction, self.has_partners, self.files
        return Corpus(read_rows, size, get_cache_key, column_count or self.column_count, *metadata)

    def materialize_rows(self, rows: Iterable[Sequence[str]]) -> "Corpus":
        """Return a corpus with the normalized `rows` in memory and the same metadata."""
        row_list = list(map(tuple, rows))
        return self.replace_rows(lambda: row_list, len(row_list))

    @classmethod
    def from_files(cls, *paths: str | Path, **options: Any) -> "Corpus":
        """Open parallel files, tables or translation memories, and read them once to validate them.

        Args:
            *paths: line-aligned files with the source first, or files that each contain every
                column. Those are concatenated.
            **options: the reader options in docs/data.md: `encoding`, `format`, `languages`,
                `columns`, `header_line`, `delimiter`, `quoting`, `skip_bad_rows` and `sheets`.

        Returns:
            A corpus that streams the files on each iteration.

        Raises:
            InputError: if a file is unreadable, empty, malformed or ambiguous, or if parallel files
                have different line counts.
        """
        corpus = cls.open_files(paths, FileOptions(**options))
        len(corpus)
        return corpus

    @classmethod
    def open_files(
        cls, paths: Sequence[str | Path], options: FileOptions, aligned: bool = False
    ) -> "Corpus":
        """Open files like `from_files`, but validate only their first lines until iterated.

        With `aligned`, blank rows are kept, and each skipped row is `()`.
        """

        def create_corpus(reader: Reader) -> Corpus:
            def read_rows() -> Iterator[Row]:
                rows = reader.read_rows()
                output = _align_rows(rows, reader.column_count) if aligned else filter(None, rows)
                return _require_rows(output, reader.paths)

            def get_cache_key() -> Any:
                return [reader.format, repr(options), *map(hash_file, reader.paths)]

            directions = {reader.inferred_direction: reader.paths[0]}
            return cls(read_rows, None, get_cache_key, reader.column_count, directions)

        return cls.concatenate(map(create_corpus, create_readers(list(map(str, paths)), options)))

    @classmethod
    def from_list(
        cls, listing: str | Path, *texts: str | Path, targets: int = 1, **options: Any
    ) -> Self:
        """Read a list or a manifest of recordings or images, with their texts.

        Args:
            listing: a file with one media path per line, relative to that file. Without `texts`, a
                manifest: a table with a path column and text columns.
            *texts: text files that are line-aligned with `listing`. Files beyond the first
                `targets` are additional references, and alternate between the targets.
            targets: the model's number of targets, 1 or 2.
            **options: reader options, as in `from_files`.

        Returns:
            An in-memory corpus of (path, target, ...) rows, with one row per set of references.

        Raises:
            InputError: if a media file is missing, empty or too large, or if the texts do not match
                `listing` or `targets`.
        """
        rows, files = read_media_rows([listing, *texts], targets, FileOptions(**options))
        return cls.from_media_rows([row for row in rows if row], files, targets)

    @classmethod
    def from_media_rows(
        cls, rows: Sequence[Row], files: Mapping[str, MediaFileInfo], target_count: int
    ) -> Self:
        """Create a corpus from the result of `read_media_rows`."""
        corpus = cls(lambda: rows, len(rows), column_count=1 + target_count, files=files)
        corpus.get_cache_key = lambda: [list(files), corpus.compute_digest()]
        return corpus

    @classmethod
    def from_pairs(cls, pairs: Iterable[Sequence[str]]) -> Self:
        """Create an in-memory corpus of sentence pairs.

        Args:
            pairs: (source, target) or (source, target, second target) tuples or lists of strings.

        Returns:
            A corpus of the normalized pairs.

        Raises:
            InputError: if an item is not a tuple or list of two or three strings.
        """
        rows = []
        for pair in pairs:
            is_row = isinstance(pair, tuple | list) and len(pair) in (2, 3)
            if not is_row or not all(isinstance(text, str) for text in pair):
                raise InputError(f"each pair must be (source, target) strings, not {pair!r:.80}")
            rows.append(tuple(map(normalize_text, pair)))
        return cls(lambda: rows, len(rows), column_count=len(rows[0]) if rows else 2)

    @classmethod
    def from_text(cls, path: str | Path, encoding: Encoding = "utf-8") -> Self:
        """Open a monolingual plain-text file with one sentence per line.

        Args:
            path: the file, which may be compressed. A line feed or a carriage return ends a line.
            encoding: an encoding name, or a mapping from file to encoding name.

        Returns:
            A one-column corpus that streams the non-empty lines.

        Raises:
            InputError: if the file is unreadable or has no text. An undecodable line after the
                first raises it during iteration.
        """

        def read_rows() -> Iterator[Row]:
            lines = (x for line in read_raw_lines(path, encoding) for x in line.split("\r"))
            return _require_rows(zip(filter(None, map(normalize_text, lines))), [str(path)])

        next(read_rows())
        return cls(
            read_rows, None, lambda: ["text", repr(encoding), hash_file(path)], column_count=1
        )

    @classmethod
    def from_sentences(cls, sentences: Iterable[str]) -> Self:
        """Create an in-memory monolingual corpus.

        Args:
            sentences: strings in one language.

        Returns:
            A one-column corpus of the non-empty, normalized sentences.

        Raises:
            InputError: if `sentences` is a single string, or contains a non-string.
        """
        rows = [(text,) for text in map(normalize_text, to_string_list(sentences)) if text]
        return cls(lambda: rows, len(rows), column_count=1)

    @classmethod
    def concatenate(cls, corpora: Iterable["Corpus"]) -> "Corpus":
        """Join corpora in order, without copying their rows.

        Args:
            corpora: one or more corpora with the same source type and column count.

        Returns:
            A corpus that iterates over each of `corpora`.

        Raises:
            InputError: if `corpora` is empty or mixed, or if two files have opposite directions.
        """
        parts = list(corpora)
        if len({(part.column_count, bool(part.files)) for part in parts}) != 1:
            raise InputError("expected one or more corpora of one source type and column count")
        if len(parts) == 1:
            return parts[0]
        are_sizes_known = all(part._size is not None for part in parts)
        return cls(
            lambda: itertools.chain.from_iterable(parts),
            sum(map(len, parts)) if are_sizes_known else None,
            get_cache_key=lambda: [part.get_cache_key() for part in parts],
            column_count=parts[0].column_count,
            paths_by_direction=merge_directions(parts),
            has_partners=parts[0].has_partners,
            files={path: file for part in parts for path, file in part.files.items()},
        )

    def columns(self) -> list[list[str]]:
        """Load the corpus into memory, transposed.

        Returns:
            The list of sources, then one list per target. In a media corpus, each path appears
            once, and its further rows become additional reference lists.
        """
        rows = self._group_rows_by_path() if self.files else iter(self)
        return [list(column) for column in zip(*rows, strict=True)]

    def _group_rows_by_path(self) -> Iterator[Row]:
        """Yield one row per path, padded by repeating its references, which changes no score."""
        references: dict[str, list[Row]] = {}
        for row in self:
            if row[0]:
                references.setdefault(row[0], []).append(row[1:])
        groups = [list(filter(all, rows)) or rows for rows in references.values()]
        max_count = max(map(len, groups), default=0)
        for path, rows in zip(references, groups, strict=True):
            yield path, *itertools.chain(*itertools.islice(itertools.cycle(rows), max_count))

    def select_text_columns(self) -> "Corpus":
        """Return the corpus without its column of media paths, if it has one."""
        if not self.files:
            return self
        corpus = Corpus(
            lambda: (row[1:] for row in self), len(self), column_count=self.column_count - 1
        )
        corpus.has_partners = self.has_partners
        return corpus

    def _get_source_key(self, source: str) -> str:
        """Return the source text or, for a media path, the digest of the file's content."""
        return self.files[source].digest if source in self.files else source

    def compute_digest(self) -> str:
        """Return the SHA-256 of the rows, independent of file format, and cache the row count."""
        digest, size = hashlib.sha256(), 0
        for row in self:
            cells = (self._get_source_key(row[0]), *row[1:]) if self.files else row
            digest.update("\t".join(cells).encode() + b"\n")
            size += 1
        self._size = size
        return digest.hexdigest()

    def select_held_out(self, count: int) -> "Corpus":
        """Return the `count` complete rows with the lowest source hashes, including ties."""
        heap: list[int] = []  # Hashes are negated, so the largest is at the root.
        candidates = []
        max_hash = math.inf if count > 0 else -1
        for row in self:
            if (crc := zlib.crc32(self._get_source_key(row[0]).encode())) <= max_hash and all(row):
                candidates.append((crc, row))
                (heapq.heappush if len(heap) < count else heapq.heappushpop)(heap, -crc)
                max_hash = -heap[0] if len(heap) == count else max_hash
        return self.materialize_rows(row for crc, row in candidates if crc <= max_hash)

    def exclude_rows(self, held_out: "Corpus") -> "Corpus":
        """Return the rows that are not in `held_out`, a result of `select_held_out`."""
        sources = {row[0] for row in held_out}
        size = None if self._size is None else self._size - len(held_out)
        return self.replace_rows(
            lambda: (x for x in self if x[0] not in sources or not all(x)), size
        )

    def sample_evenly(self, count: int, selected: bool = True) -> Iterator[Row]:
        """Yield at most `count` evenly spaced rows or, if `selected` is false, all other rows."""
        row_count = len(self)
        return (row for i, row in enumerate(self) if (i * count % row_count < count) == selected)


def merge_directions(corpora: Iterable[Corpus]) -> dict[tuple[str, ...], str]:
    """Merge the `paths_by_direction` of `corpora`, and reject two opposite directions."""
    paths = {key: path for x in corpora for key, path in x.paths_by_direction.items() if key}
    for direction, path in paths.items():
        if direction != direction[::-1] and direction[::-1] in paths:
            raise InputError(
                f"{path} and {paths[direction[::-1]]} have their columns in opposite orders: "
                f"give the direction, as in --columns {' '.join(direction)}"
            )
    return paths
