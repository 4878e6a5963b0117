"""Selection of the readers for a corpus's files."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_options import FORMATS, FileOptions
from semdraft_tf.data.parallel_files import create_parallel_reader
from semdraft_tf.data.readers.columns import find_header_line, select_columns
from semdraft_tf.data.readers.delimited import CSV_DELIMITERS, DelimitedFile
from semdraft_tf.data.readers.json_records import get_first_character, read_json_rows
from semdraft_tf.data.readers.labels import get_column_key
from semdraft_tf.data.readers.manifest import SOURCE_ADVICE, find_media_column
from semdraft_tf.data.readers.reader import Reader
from semdraft_tf.data.readers.spreadsheet import open_worksheets
from semdraft_tf.data.readers.table import Grid, Table
from semdraft_tf.data.readers.translation_memory import Unit, create_memory_reader
from semdraft_tf.data.text import Row

# Punctuation is followed by a space, and a decimal comma is between digits.
_UNSPACED_DELIMITER = re.compile(r"[^\s\d][,;|]\S|\d[,;|][^\s\d]| \|\|\| ")


def has_several_columns(path: str, options: FileOptions) -> bool:
    """Return whether `path` contains several columns, judging by most of its first rows."""
    file_format = options.get_format(path)
    if file_format == "jsonl":
        return get_first_character(path, options) in ("{", "[")
    if file_format not in ("csv", "tsv", "txt", ""):
        return file_format != "plain"
    rows = DelimitedFile(path, options, file_format == "csv").head.values()
    split_rows = [cells for cells in rows if len(cells) > 1]
    return len(split_rows) > len(rows) / 2 and any(sum(map(bool, x)) > 1 for x in split_rows)


def create_readers(paths: Sequence[str], options: FileOptions) -> list[Reader]:
    """Return one reader for parallel files, or one for each table or translation memory."""
    if not paths:
        raise InputError("a corpus needs a source file and a target file")
    for path in paths:
        if Path(path).is_fifo():
            raise InputError(f"{path} is a pipe, but a corpus is read more than once")
    if len(paths) > 1 and not _are_tables(paths, options):
        return [create_parallel_reader(paths, options)]
    return [reader for path in paths for reader in _create_file_readers(path, options)]


def _are_tables(paths: Sequence[str], options: FileOptions) -> bool:
    """Return whether each of `paths` is a table, as opposed to one column of a corpus."""
    tables = [path for path in paths if has_several_columns(path, options)]
    ambiguous = [x for x in tables if not options.get_format(x) or _has_prose_commas(x, options)]
    if len(tables) == len(paths) and (options.format or not ambiguous):
        return True
    if not tables and all(_is_delimited_text(path, options) for path in paths):
        tables = list(paths)
    elif len(tables) < len(paths) and tables == ambiguous:
        return False
    raise InputError(
        f"{tables[0]} appears to have several columns, so {' and '.join(paths):.200} may not be "
        "parallel files. Give --format plain if each file is one column (and --quoting csv if a "
        "spreadsheet saved it), or --format tsv or csv if each is a table"
    )


def _has_prose_commas(path: str, options: FileOptions) -> bool:
    """Return whether `path` is a CSV file in which every delimiter may be punctuation."""
    file = options.get_format(path) == "csv" and DelimitedFile(path, options, is_csv=True)
    return bool(file and not file.count_delimiters("\n".join(file.head_lines)))


def _is_delimited_text(path: str, options: FileOptions) -> bool:
    """Return whether `path` is a `.txt` file with a CSV delimiter on each of its first lines."""
    lines = options.get_format(path) == "txt" and DelimitedFile(path, options, False).head_lines
    return bool(lines and all(map(_UNSPACED_DELIMITER.search, filter(None, lines))))


def open_grids(path: str, options: FileOptions) -> Sequence[Grid]:
    """Return the worksheets of a spreadsheet, or the one grid of a delimited file."""
    file_format = options.get_format(path)
    if file_format == "spreadsheet":
        return open_worksheets(path, options)
    if file_format not in ("csv", "tsv", "txt"):
        raise InputError(
            f"a corpus needs a source file and a target file, but got only {path}. "
            f"If it contains both, give --format {', '.join(FORMATS[1:])}"
        )
    file = DelimitedFile(path, options, file_format == "csv")
    if not file.head:
        raise InputError(f"there is no text in {path}")
    if sum(len(cells) > 1 for cells in file.head.values()) < len(file.head) / 3:
        delimiters = options.delimiter or (CSV_DELIMITERS if file_format == "csv" else "\t")
        raise InputError(
            f"{path}: its lines are not split into columns by "
            f"{' or '.join(map(repr, delimiters))}. Give --delimiter, or a second file"
        )
    return [file]


def _read_units(path: str, file_format: str, options: FileOptions) -> Iterator[Unit]:
    # These modules import lxml and polib, which other formats do not need.
    from semdraft_tf.data.readers import po_units, xml_units

    read_units = {
        "tmx": xml_units.read_tmx_units,
        "xliff": xml_units.read_xliff_units,
        "po": po_units.read_po_units,
    }[file_format]
    return read_units(path, options.encoding)


def _create_file_readers(path: str, options: FileOptions) -> list[Reader]:
    file_format = options.get_format(path)
    if file_format == "jsonl":
        column_count = len(options.columns or options.languages) or 2
        return [Reader([path], file_format, lambda: read_json_rows(path, options), column_count)]
    if file_format in ("tmx", "xliff", "po"):
        read_units = functools.partial(_read_units, path, file_format, options)
        return [create_memory_reader(path, file_format, read_units, options)]
    return [_create_table_reader(path, grid, options) for grid in open_grids(path, options)]


def _create_table_reader(path: str, grid: Grid, options: FileOptions) -> Reader:
    media_index = find_media_column(grid)
    manifest_message = f"{grid.name} is a manifest of recordings or images: {SOURCE_ADVICE}"
    try:
        table = Table(grid, find_header_line(grid.name, grid.head, options), options.skip_bad_rows)
        names = table.names
        indices = select_columns(grid.name, names, table.head_rows, table.column_count, options)
    except InputError as error:
        if media_index is None:
            raise
        raise InputError(f"{manifest_message}. As a table of text: {error}") from None
    if media_index in indices:
        raise InputError(manifest_message)
    is_inferred = bool(names) and not options.columns and not options.languages
    table.log_columns(indices, " (--columns changes that)" * is_inferred)
    direction = tuple(get_column_key(names[index]) for index in indices) if is_inferred else ()

    def read_rows() -> Iterator[Row | None]:
        return (row for _, row in table.read_rows(indices))

    return Reader([path], options.get_format(path), read_rows, len(indices), direction)
