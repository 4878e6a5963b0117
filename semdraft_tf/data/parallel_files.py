"""The reader of line-aligned parallel files."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.compressed_files import remove_compression_suffix
from semdraft_tf.data.file_options import FileOptions, get_suffix_format
from semdraft_tf.data.readers.columns import find_header_line
from semdraft_tf.data.readers.delimited import DelimitedFile
from semdraft_tf.data.readers.labels import find_requested_columns, find_role_columns
from semdraft_tf.data.readers.manifest import MEDIA_PATH, SOURCE_ADVICE, is_media_source
from semdraft_tf.data.readers.reader import Reader
from semdraft_tf.data.readers.table import HEAD_ROW_COUNT
from semdraft_tf.data.text import Row, normalize_text, read_lines


def get_path_language(path: str | Path) -> str | None:
    """Return the language code in a file name such as test.de or test.de.txt.gz."""
    match = re.search(r"\.([a-z]{2})(\.txt)?$", remove_compression_suffix(path))
    return match[1] if match else None


def zip_lines(
    paths: Sequence[str | Path], line_readers: Sequence[Callable[[], Iterator[str]]]
) -> Iterator[Row]:
    """Join the lines that each of `line_readers` yields for the corresponding one of `paths`."""
    # Empty lines at the end are padding, unless another file has text on those lines.
    empty_count = 0
    for row in itertools.zip_longest(*(read() for read in line_readers)):
        if not any(row):
            empty_count += 1
            continue
        if None in row:
            files = zip(paths, line_readers, strict=True)
            counts = (f"{path} has {sum(1 for _ in read()):,}" for path, read in files)
            raise InputError(f"the files must have equal line counts, but {', '.join(counts)}")
        if empty_count:
            yield from itertools.repeat(("",) * len(paths), empty_count)
            empty_count = 0
        yield row


def _is_column_file(path: str, options: FileOptions) -> bool:
    """Return whether `path` is a table of one column, which may be quoted and have a header."""
    if options.quoting == "csv":
        return get_suffix_format(path) in ("csv", "tsv", "txt")
    return options.format != "plain" and get_suffix_format(path) in ("csv", "tsv")


def _read_column(path: str, options: FileOptions) -> Iterator[str]:
    if not _is_column_file(path, options):
        return read_lines(path, options.encoding)
    file = DelimitedFile(path, options, get_suffix_format(path) == "csv")
    # A spreadsheet program can append empty cells to every row.
    cell_counts = (1 if any(cells[1:]) else len(cells) for cells in file.head.values())
    return (
        normalize_text(" ".join(x)) for _, x in file.read_records(0, min(cell_counts, default=1))
    )


def create_parallel_reader(paths: Sequence[str], options: FileOptions) -> Reader:
    line_readers = [functools.partial(_read_column, path, options) for path in paths]
    columns = [itertools.islice(read(), HEAD_ROW_COUNT) for read in line_readers]
    head = dict(enumerate(itertools.zip_longest(*columns, fillvalue=""), 1))
    source, target, *_ = head.get(1, ("", ""))
    if is_media_source(source, target) or (
        MEDIA_PATH.fullmatch(source) and (Path(paths[0]).parent / source).is_file()
    ):
        raise InputError(f"{paths[0]} is a list of files: {SOURCE_ADVICE}")
    header_line = 0
    if all(_is_column_file(path, options) for path in paths):
        header_line = find_header_line(" and ".join(paths), head, options)
    names = head.get(header_line) or [get_path_language(f".{Path(x).name}") or "" for x in paths]
    if (find_requested_columns(names, options) or find_role_columns(names, options)) == [1, 0]:
        raise InputError(f"{paths[0]} is the target column ({names[0]}): give the source first")

    def read_rows() -> Iterator[Row]:
        return itertools.islice(zip_lines(paths, line_readers), header_line, None)

    return Reader(paths, " ".join(["plain", *map(get_suffix_format, paths)]), read_rows, len(paths))
