"""The rows of a table: a TSV file, a CSV file or a worksheet."""

import logging
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.readers.bad_rows import BadRows
from semdraft_tf.data.readers.columns import CREDIT, MAX_TITLE_LINES, Cells, is_text
from semdraft_tf.data.text import Row, normalize_text

logger = logging.getLogger(__name__)

HEAD_ROW_COUNT = 100

type Record = tuple[int, list[str]]
"""The line number at which a row starts, and its cells."""


class Grid(Protocol):
    """Cells, of which `head` maps the first line numbers to normalized, non-blank rows."""

    name: str

    @property
    def head(self) -> Mapping[int, Cells]: ...

    def read_records(self, header_line: int, column_count: int) -> Iterator[Record]:
        """Yield the rows below `header_line`, most of which have `column_count` cells."""


class Table:
    """A grid with a known header line, which is 0 if it has no header."""

    def __init__(self, grid: Grid, header_line: int, skip_bad_rows: bool) -> None:
        self._grid, self._header_line, self._skip_bad_rows = grid, header_line, skip_bad_rows
        self.names = grid.head.get(header_line, [])
        self.head_rows = [cells for line, cells in grid.head.items() if line > header_line]
        if not self.head_rows:
            raise InputError(f"there is no text in {grid.name} below its header")
        cell_counts = [len(cells) for cells in self.head_rows if len(cells) > 1]
        self.column_count = len(self.names) or statistics.mode(cell_counts or [1])

    def log_columns(self, indices: Sequence[int], hint: str = "") -> None:
        source, *targets = (self.names[i] if self.names else f"column {i + 1}" for i in indices)
        logger.info(f"{self._grid.name}: from {source} to {', '.join(targets)}{hint}")

    def read_rows(
        self, indices: Sequence[int], convert: Callable[[str], str] = normalize_text
    ) -> Iterator[tuple[int, Row | None]]:
        """Yield each line number with the converted cells at `indices`, as `Reader` describes."""
        name, column_count = self._grid.name, self.column_count
        bad_rows = BadRows(name, self._skip_bad_rows)
        header = tuple(self.names[index] for index in indices) if self.names else ()
        reversed_header = header[::-1]
        # Lines without a delimiter are notes before and after the rows, and errors between them.
        note_lines = [line for line in self._grid.head if line < self._header_line]
        title_count = None
        for line, cells in self._grid.read_records(self._header_line, column_count):
            row = None
            if not any(map(str.strip, cells)):
                yield line, ()
                continue
            if len(cells) == 1 or (line == 1 and cells[0] == "sep="):
                if len(note_lines) < MAX_TITLE_LINES + (title_count or 0):
                    note_lines.append(line)
                    yield line, None
                    continue
            elif title_count is None:
                title_count = len(note_lines)
            if len(note_lines) != title_count:
                for note_line in note_lines[title_count:]:
                    bad_rows.add(f"line {note_line}", _describe_cell_count(1, column_count))
                del note_lines[title_count:]
            if len(cells) != column_count and not _is_aligned(cells, indices, column_count):
                bad_rows.add(f"line {line}", _describe_cell_count(len(cells), column_count))
            elif (row := tuple([convert(cells[index]) for index in indices])) == header:
                row = None  # Concatenated files repeat their header.
            elif row == reversed_header:
                raise InputError(
                    f"{name}, line {line}: a second header has the columns in the opposite order. "
                    "Split the file there"
                )
            elif not any(row):
                row = ()
            yield line, row
        if note_lines:
            lines = ", ".join(map(str, note_lines))
            logger.warning(f"{name}: skipped as a title or a note: line {lines}")
        bad_rows.log_summary()


def _describe_cell_count(cell_count: int, column_count: int) -> str:
    return f"other rows have {column_count} cells, but this has {cell_count}"


def _is_aligned(cells: Cells, indices: Sequence[int], column_count: int) -> bool:
    """Return whether a row differs from `column_count` only by empty cells or a credit.

    Otherwise a stray delimiter or a line break may have shifted text out of its column.
    """
    if len(cells) <= max(indices) or any(CREDIT.match(cells[index]) for index in indices):
        return False
    extra = [cell for cell in cells[column_count:] if cell.strip()]
    unused = [cell for index, cell in enumerate(cells[:column_count]) if index not in indices]
    return not extra or (all(map(CREDIT.match, extra)) and not any(map(is_text, unused)))
