"""Tables in which one column names recordings or images."""

import re

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.readers.columns import find_header_line, find_text_columns, select_columns
from semdraft_tf.data.readers.labels import find_language_columns, parse_label
from semdraft_tf.data.readers.table import Grid, Table

MEDIA_PATH = re.compile(
    r"(?i).*\S\.(wav|flac|mp[34]|m4a|aac|ogg|opus|aiff?|sph|jpe?g|png|gif|bmp|tiff?|web[mp]|npy)"
)
_METADATA_NAMES = {"id", "speaker", "speaker_id", "gender", "accent", "split", "license"}
_AMBIGUOUS_NAMES = {"source", "src", "reference", "ref"}
SOURCE_ADVICE = "give --source speech or --source image (in Python, use Corpus.from_list)"


def is_media_source(source: str, target: str) -> bool:
    """Return whether a pair is a path and its text, and not a file name that was translated."""
    return bool(MEDIA_PATH.fullmatch(source)) and " " not in source and not MEDIA_PATH.match(target)


def find_media_column(grid: Grid) -> int | None:
    """Return the index of the first column in which at least half of the cells are media paths."""
    rows = [cells for cells in grid.head.values() if len(cells) > 1]
    for index in range(max(map(len, rows), default=0)):
        paths = [row for row in rows if row[index:] and MEDIA_PATH.fullmatch(row[index])]
        if len(paths) >= len(rows) / 2:
            return index
    return None


def open_manifest(grid: Grid, options: FileOptions, target_count: int) -> tuple[Table, list[int]]:
    """Return the table, and the indices of its path column and of `target_count` text columns."""
    path_index = find_media_column(grid)
    if path_index is None or options.header_line is not None:
        header_line = find_header_line(grid.name, grid.head, options)
    else:
        header_line = 0  # The header is the last row of several cells above the first path.
        for line, cells in grid.head.items():
            if any(map(MEDIA_PATH.fullmatch, cells)):
                break
            header_line = line if sum(map(bool, cells)) > 1 else header_line
    table = Table(grid, header_line, options.skip_bad_rows)
    names, rows = table.names, table.head_rows
    if options.columns:
        options = FileOptions(columns=options.columns)
        return table, select_columns(grid.name, names, rows, table.column_count, options)
    if path_index is None:
        raise InputError(
            f"{grid.name}: no column names recordings or images. Give the path column and the "
            "text columns with --columns, or a list of files and its text: LIST TGT"
        )
    if not target_count:
        return table, [path_index]
    excluded = {path_index, *(i for i, x in enumerate(names) if x.casefold() in _METADATA_NAMES)}
    text_indices = [i for i in find_text_columns(rows, table.column_count) if i not in excluded]
    filled_indices = [i for i in range(len(names)) if any(row[i:] and row[i] for row in rows)]
    labels = {i: parse_label(names[i]) for i in filled_indices if i not in excluded}
    # Without the other role, a "source" can be the provenance and a "reference" an identifier.
    has_both_roles = {"source", "target"} <= {label.role for label in labels.values()}
    by_name = [
        index
        for index, label in labels.items()
        if label.is_text and (has_both_roles or names[index].casefold() not in _AMBIGUOUS_NAMES)
    ]
    by_name.sort(key=lambda index: labels[index].role == "target")
    text_names = [name if i in labels else "" for i, name in enumerate(names)]
    by_language = find_language_columns(options.languages[-target_count:], text_names)
    for indices in (by_language, by_name, text_indices):
        if indices and len(indices) == target_count:
            return table, [path_index, *indices]
    candidates = ", ".join(names[i] if names else str(i + 1) for i in text_indices)
    raise InputError(
        f"{grid.name}: the model has {target_count} target(s), but the columns with text are: "
        f"{candidates or 'none':.200}. Give the path and text columns with --columns"
    )
