"""The cells of Excel and OpenDocument workbooks."""

import contextlib
import datetime
import functools
import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.compressed_files import check_expansion
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.readers.table import HEAD_ROW_COUNT, Record
from semdraft_tf.data.text import normalize_text, read_chunks

type RowReader = Callable[[], Iterable[Sequence[Any]]]


@contextlib.contextmanager
def _convert_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # For a damaged file, openpyxl raises almost any exception type.
        raise InputError(
            f"cannot read {name} as a spreadsheet: {error}. If it is text, give --format tsv or csv"
        ) from None


def _format_cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
    return str(value)


class Worksheet:
    """A `Grid`. Its line numbers are the sheet's row numbers."""

    def __init__(self, name: str, read_values: RowReader) -> None:
        self.name, self._read_values = name, read_values
        records = itertools.islice(self.read_records(0, 0), HEAD_ROW_COUNT)
        rows = {number: list(map(normalize_text, cells)) for number, cells in records}
        column_count = max(map(len, rows.values()), default=0)
        self.head = {n: x + [""] * (column_count - len(x)) for n, x in rows.items() if any(x)}
        self.has_several_columns = any(sum(map(bool, cells)) > 1 for cells in rows.values())

    def read_records(self, header_line: int, column_count: int) -> Iterator[Record]:
        """Yield rows resized to `column_count`, since a cell cannot shift to another column."""
        with _convert_errors(self.name):
            for number, values in enumerate(self._read_values(), 1):
                if number > header_line:
                    cells = list(map(_format_cell, values[: column_count or None]))
                    yield number, cells + [""] * (column_count - len(cells))


def _open_xlsx(content: io.BytesIO) -> dict[str, RowReader]:
    """Use openpyxl, which streams rows. calamine allocates every cell up to the farthest one."""
    import openpyxl
    from openpyxl.cell.cell import ERROR_CODES
    from openpyxl.utils.escape import unescape

    def read_values(sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # Some programs store incorrect dimensions.
        for row in sheet.iter_rows(values_only=True):
            values = (None if value in ERROR_CODES else value for value in row)
            yield [unescape(value) if isinstance(value, str) else value for value in values]

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
    sheets = (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible")
    return {sheet.title: functools.partial(read_values, sheet) for sheet in sheets}


def _open_with_calamine(content: io.BytesIO) -> dict[str, RowReader]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(content)
    names = (x.name for x in workbook.sheets_metadata if x.visible == SheetVisibleEnum.Visible)
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return {x.name: functools.partial(x.to_python, skip_empty_area=False) for x in sheets}


def open_worksheets(path: str, options: FileOptions) -> list[Worksheet]:
    """Return `options.sheets` or, by default, the only sheet with several columns."""
    content, is_xlsx = io.BytesIO(b"".join(read_chunks(path))), False
    with _convert_errors(path):
        if zipfile.is_zipfile(content):
            archive = zipfile.ZipFile(content)
            check_expansion(Path(path).stat().st_size, sum(x.file_size for x in archive.filelist))
            is_xlsx = "[Content_Types].xml" in archive.namelist()
        content.seek(0)
        row_readers = (_open_xlsx if is_xlsx else _open_with_calamine)(content)
    if missing := [name for name in options.sheets if name not in row_readers]:
        raise InputError(f"{path} has no sheet {missing[0]!r}, only {', '.join(row_readers):.200}")
    sheets = {
        name: Worksheet(f"{path}, sheet {name!r}", row_readers[name])
        for name in options.sheets or row_readers
    }
    if not options.sheets:
        sheets = {name: sheet for name, sheet in sheets.items() if sheet.has_several_columns}
        if not sheets:
            raise InputError(f"{path} has no sheet with a source column and a target column")
        if len(sheets) > 1:
            raise InputError(
                f"{path} has tables in the sheets {', '.join(map(repr, sheets)):.200}. "
                "Name the ones to read with --sheets"
            )
    return list(sheets.values())
