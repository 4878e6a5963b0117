"""The cells of TSV and CSV files. docs/data.md has the rules for delimiters and quotes."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.readers.table import HEAD_ROW_COUNT, Record
from semdraft_tf.data.text import MAX_LINE_LENGTH, normalize_text, read_raw_lines

CSV_DELIMITERS = "\t,;|"
_QUOTED_CELL = re.compile(r'"([^"]|"")*+"')
_QUOTING_ADVICE = "Give --quoting none if quotes are part of the text"


class DelimitedFile:
    """A `Grid`. Its `delimiter` is a tab if no candidate splits its lines."""

    def __init__(self, path: str, options: FileOptions, is_csv: bool) -> None:
        self.name, self._options, self._is_csv = path, options, is_csv
        lines = itertools.islice(read_raw_lines(path, options.encoding), HEAD_ROW_COUNT)
        self.head_lines = [line[:10_000].replace("\r", " ") for line in lines]
        self.delimiter = options.delimiter or (self._find_delimiter() if is_csv else "\t")
        rows = (list(map(normalize_text, cells)) for cells in self._split_head(self.delimiter))
        self.head = {number: cells for number, cells in enumerate(rows, 1) if any(cells)}

    def _split_head(self, delimiter: str) -> Iterator[list[str]]:
        for line in self.head_lines:
            if delimiter == "\t" or self._options.quoting == "none":
                yield [cell.strip('"') for cell in line.split(delimiter)]
            else:
                yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))

    def _find_delimiter(self) -> str:
        """Return the candidate that splits the most lines into the same number of cells."""
        scores = {}
        for delimiter in CSV_DELIMITERS:
            cell_counts = Counter(len(cells) for cells in self._split_head(delimiter) if cells[1:])
            scores[delimiter] = max(cell_counts.values(), default=0)
        best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
        line_count = sum(1 for line in self.head_lines if line.strip())
        if len(best) > 1 and best[0] != "\t" and scores[best[0]] > line_count / 2:
            raise InputError(
                f"{self.name}: {' or '.join(map(repr, best))} could separate its columns. "
                "Give --delimiter, or --format plain if it has one column"
            )
        return best[0]

    def count_delimiters(self, text: str) -> int:
        """Count delimiters, except a comma or semicolon before a space: it may be punctuation."""
        is_punctuation = self.delimiter in ",;"
        return text.count(self.delimiter) - is_punctuation * text.count(self.delimiter + " ")

    def read_records(self, header_line: int, column_count: int) -> Iterator[Record]:
        """Yield the rows below `header_line`. If `column_count` is 1, only tabs split lines."""

        def read_lines() -> Iterator[str]:
            return itertools.islice(
                read_raw_lines(self.name, self._options.encoding), header_line, None
            )

        delimiter = self.delimiter if column_count > 1 else "\t"
        if self._options.quoting:
            is_quoted = self._options.quoting == "csv"
        else:
            is_quoted = delimiter != "\t" or _is_quoted(read_lines(), column_count, self._is_csv)
        lines = enumerate(read_lines(), header_line + 1)
        if is_quoted:
            return self._parse_quoted(lines, delimiter, column_count)
        return ((number, line.split(delimiter)) for number, line in lines)

    def _parse_quoted(
        self, lines: Iterable[tuple[int, str]], delimiter: str, column_count: int
    ) -> Iterator[Record]:
        record_lines: list[str] = []
        start = size = 0

        def feed_lines() -> Iterator[str]:
            nonlocal start, size
            for number, line in lines:
                start, size = (start, size + len(line) + 1) if record_lines else (number, len(line))
                if size > MAX_LINE_LENGTH:
                    raise csv.Error(f"a row is over the limit of {MAX_LINE_LENGTH:,} characters")
                record_lines.append(line)
                yield line.rstrip(" \r").replace("\r", " ") + "\n"

        reader = csv.reader(feed_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                # An unbalanced quote merges complete rows, up to the next unbalanced quote.
                if (
                    len(record_lines) > 1
                    and not self._options.quoting
                    and all(self.count_delimiters(x) >= column_count - 1 for x in record_lines if x)
                ):
                    raise InputError(
                        f"{self.name}, line {start}: a quote joins {len(record_lines)} lines that "
                        f"each look like a row. {_QUOTING_ADVICE}, or --quoting csv if they are one"
                    )
                yield start, cells
                record_lines.clear()
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {start}: a quote is unbalanced, or a cell too long ({error}). "
                + _QUOTING_ADVICE
            ) from None


def _is_quoted(lines: Iterable[str], column_count: int, is_csv: bool) -> bool:
    """Return whether the quotes in tab-separated `lines` are those that a spreadsheet writes."""
    quotes_all_text, has_quotes = True, False
    separators = {",", ";"}  # Excel quotes exactly the cells that contain its list separator.
    for line, next_line in itertools.pairwise(itertools.chain(filter(None, lines), [""])):
        if '"' not in line:
            is_row = line.strip() and ("\t" in line or column_count < 2)
            if is_row and (separators or quotes_all_text):
                quotes_all_text, separators = False, {x for x in separators if x not in line}
            continue
        cells, has_quotes = [cell.strip(" ") for cell in line.split("\t")], True
        quoted = set(filter(_QUOTED_CELL.fullmatch, cells))
        if any('""' in cell[1:-1] for cell in quoted):
            return True
        if any('"' in cell and cell not in quoted for cell in cells):
            # An open quote is a line break in a cell, unless complete rows are on both sides.
            is_partial = is_csv or min(len(cells), next_line.count("\t") + 1) < column_count
            return bool(next_line and is_partial and _QUOTED_CELL.fullmatch(cells[-1] + '"'))
        quotes_all_text &= sum(cell in quoted for cell in cells) >= min(column_count, 2)
        separators = {
            x for x in separators if all((x in cell) == (cell in quoted) for cell in cells)
        }
    return has_quotes and (is_csv or quotes_all_text or bool(separators))
