"""The header line of a table, and its source and target columns. docs/data.md has the rules."""

import re
from collections.abc import Mapping, Sequence

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.readers.labels import find_requested_columns, find_role_columns, parse_label

MAX_TITLE_LINES = 10
_MAX_NAME_WORDS = 8
CREDIT = re.compile(r"\s*(https?://\S+$|CC[- ]?(BY|0)|©|Attribution:)")
_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W{0,3}$")
_NUMBER_OR_IDENTIFIER = re.compile(r"[\W\d]*$|(?=\S{0,40}\d)(?a:[\w#:-]+)$")

type Cells = Sequence[str]


def is_text(cell: str) -> bool:
    return not _NUMBER_OR_IDENTIFIER.match(cell) and not CREDIT.match(cell)


def find_text_columns(rows: Sequence[Cells], column_count: int) -> list[int]:
    """Return the indices of the columns in which most non-empty cells are text."""
    columns = ([row[i] for row in rows if row[i:] and row[i]] for i in range(column_count))
    return [i for i, cells in enumerate(columns) if sum(map(is_text, cells)) > len(cells) / 2]


def is_metadata_column(rows: Sequence[Cells], index: int) -> bool:
    """Return whether column `index` has only numbers and identifiers, or one repeated name."""
    cells = [row[index] for row in rows if row[index:] and row[index]]
    is_constant = len(cells) > 2 and len(set(cells)) == 1 and not _is_sentence(cells[0])
    return is_constant or (bool(cells) and not any(map(is_text, cells)))


def _is_sentence(cell: str) -> bool:
    # "No." can name a column of numbers, and a name can end in a remark: "Source (do not edit!)".
    name = cell.partition(" (")[0] if cell.endswith(")") else cell
    is_punctuated = bool(_SENTENCE_END.search(name)) and name.lower() not in ("no.", "nr.")
    return is_punctuated or name.count(" ") >= _MAX_NAME_WORDS


def _has_both_roles(cells: Cells) -> bool:
    return {"source", "target"} <= {parse_label(cell).role for cell in cells}


def _is_header(cells: Cells, options: FileOptions, exact: bool) -> bool:
    """Return whether `cells` name two different things, which a source and its target do not."""
    labels = {cell.casefold(): parse_label(cell) for cell in cells}
    if len(labels.keys() & set(map(str.casefold, options.column_names))) > 1:
        return True
    if any(map(_is_sentence, cells)):
        return _has_both_roles([cell for cell in cells if parse_label(cell).is_exact])
    languages = [x.language for x in labels.values() if x.language and (x.is_exact or not exact)]
    if len(set(languages)) > 1 or _has_both_roles(cells) or find_requested_columns(cells, options):
        return True
    meanings = {label.role or name for name, label in labels.items() if label.is_exact}
    return len(meanings) > 1 and len(languages) < 2


def _may_be_header(cells: Cells, rows_below: Sequence[Cells]) -> bool:
    """Return whether a first row that `_is_header` rejects differs from the pairs below it."""
    if any(map(_is_sentence, cells)):
        return _has_both_roles(cells)
    labels = list(map(parse_label, cells))
    long_count = sum(any(map(_is_sentence, x)) or " ".join(x).count(" ") > 6 for x in rows_below)
    is_brief = all(cell.count(" ") < 2 for cell in cells)
    is_namelike = is_brief or any(x.role or (x.language and x.has_keyword) for x in labels)
    # Many three-letter language codes are also words, such as "cat" and "sun".
    has_name = any(
        label.is_exact and (label.has_keyword or len(cell) != 3 or not cell.isascii())
        for cell, label in zip(cells, labels, strict=True)
    )
    return has_name or (is_namelike and long_count > len(rows_below) / 2)


def find_header_line(path: str, head: Mapping[int, Cells], options: FileOptions) -> int:
    """Return the line number of the header among the rows of `head`, or 0 if there is none."""
    if options.header_line is not None:
        if options.header_line and options.header_line not in head:
            raise InputError(f"{path}: --header-line {options.header_line} is not a row at its top")
        return options.header_line
    # A row with one cell can be a title, but neither a header nor a pair.
    lines = [line for line, cells in head.items() if sum(map(bool, cells)) > 1]
    rows = [head[line] for line in lines]
    top_rows = rows[: MAX_TITLE_LINES + 1]
    indices = [
        index
        for index, cells in enumerate(top_rows)
        if _is_header(cells, options, exact=index > 0 and len(rows[0]) == len(cells))
    ]
    # Columns of language codes make every row of a word list resemble a header.
    if not rows or len({tuple(rows[index]) for index in indices}) > len(top_rows) / 2 + 1:
        return 0
    if indices:
        # Titles and metadata directly above the header can name languages too.
        adjacent = [index for offset, index in enumerate(indices) if index == indices[0] + offset]
        candidates = [i for i in adjacent if find_requested_columns(rows[i], options)]
        index = (candidates or [i for i in adjacent if _has_both_roles(rows[i])] or indices[:1])[-1]
        # Below another row of two cells, "it" and "es" can be a pair of words.
        is_word_pair = not candidates and max(map(len, rows[index])) < 3
        if index + 1 in adjacent and rows[index + 1] != rows[index]:
            index += 1
        elif not is_word_pair or len(rows[index]) not in map(len, rows[:index]):
            return lines[index]
    else:
        # One name can be a question, as in "en, de, Approved?". A repeated cell is a value.
        names = [x for x in rows[0] if not _is_sentence(x) and all(x not in r for r in rows[1:])]
        if sum(map(_is_sentence, rows[0])) == 1 and _is_header(names, options, exact=True):
            return lines[0]
        if not _may_be_header(rows[0], rows[1:]):
            return 0
        index = 0
    raise InputError(
        f"{path}, line {lines[index]}: {' | '.join(rows[index])!r:.80} may be a header. Give "
        f"--header-line {lines[index]} if it is, or else the header's line number (0 for none)"
    )


def select_columns(
    path: str, names: Cells, rows: Sequence[Cells], column_count: int, options: FileOptions
) -> list[int]:
    """Return the indices of the source and the targets. `names` is empty without a header."""
    if indices := find_requested_columns(names, options):
        return indices
    if indices := options.column_indices:
        if not all(0 <= index < column_count for index in indices):
            raise InputError(f"{path}: --columns counts from 1, and it has {column_count} columns")
        return indices
    indices = find_text_columns(rows, column_count)
    if role_indices := find_role_columns(names, options):
        # A "source" can be the provenance of the row, and a "reference" its identifier.
        metadata = [names[i] for i in role_indices if is_metadata_column(rows, i)]
        if not metadata or all(is_metadata_column(rows, i) for i in {*indices} - {*role_indices}):
            return role_indices
        error = f"{metadata[0]} has only identifiers or one repeated value"
    elif requested := options.columns or options.languages:
        error = f"cannot find {' and '.join(map(str, requested))}"
    elif column_count == 2 and not indices:
        return [0, 1]
    else:
        labels = [parse_label(name) for name in names or [""] * column_count]
        for candidates in ([index for index in indices if labels[index].language], indices):
            if len(candidates) == 2:
                order = {"source": 0, None: 1, "target": 2}
                return sorted(candidates, key=lambda index: order[labels[index].role])
        error = f"{len(indices)} of its {column_count} columns contain text"
    header = f"its columns are {', '.join(names):.200}" if names else "it has no header"
    raise InputError(
        f"{path}: {error}, and {header}. "
        "Select the source and the target by name or number with --columns, as in --columns 1 2"
    )
