"""Lists and manifests that name a recording or an image on each line."""

import contextlib
import functools
import hashlib
import io
import itertools
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_formats import has_several_columns, open_grids
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.parallel_files import get_path_language, zip_lines
from semdraft_tf.data.readers.manifest import open_manifest
from semdraft_tf.data.text import Row, normalize_text, read_lines, read_raw_lines
from semdraft_tf.data.text_encoding import Encoding

MAX_FILE_BYTES = 100_000_000
NPY_MAGIC = b"\x93NUMPY"
CORRUPT_FILE_MESSAGE = "is damaged"
"""The error for a file that has a valid header but cannot be decoded."""

_MAX_REPORTED_ERRORS = 10


class MediaFileInfo(NamedTuple):
    location: str  # the list's path, and the first line that names the file
    digest: str


class MediaFileError(InputError):
    """Media files that cannot be read. `errors` maps each path to a predicate: "is missing"."""

    def __init__(self, errors: Mapping[str, str], files: Mapping[str, MediaFileInfo] = {}) -> None:
        self.errors = errors
        lines = [
            f"{files[path].location}: {path} {error}" if path in files else f"{path} {error}"
            for path, error in itertools.islice(errors.items(), _MAX_REPORTED_ERRORS)
        ]
        footer = [f"and {len(errors) - len(lines):,} more"] * (len(errors) > len(lines))
        header = [f"{len(errors):,} files cannot be used:"] * (len(errors) > 1)
        super().__init__("\n  ".join(header + lines + footer))


@contextlib.contextmanager
def annotate_file_errors(files: Mapping[str, MediaFileInfo]) -> Iterator[None]:
    """Add each file's location in its list to a `MediaFileError` that has only paths."""
    try:
        yield
    except MediaFileError as error:
        raise MediaFileError(error.errors, files) from None


def read_media_file(path: str) -> tuple[bytes, str]:
    """Return the content and its SHA-256. The caller prefixes an error's message with `path`."""
    try:
        if not Path(path).is_file():
            raise InputError("is not a file" if Path(path).exists() else "is missing")
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"is over the limit of {MAX_FILE_BYTES:,} bytes")
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if not data:
        raise InputError("is empty")
    return data, hashlib.sha256(data).hexdigest()


def decode_feature_grid(data: bytes) -> NDArray[np.float16]:
    """Decode a `.npy` array of shape [..., depth] to [positions, depth]."""
    try:
        grid = np.load(io.BytesIO(data), allow_pickle=False)
    except ValueError, EOFError, MemoryError, SyntaxError, tokenize.TokenError:
        raise InputError("is damaged, or not an array of numbers") from None
    is_numeric = isinstance(grid, np.ndarray) and grid.dtype.kind in "fiub"
    if not is_numeric or not grid.ndim * grid.size:
        raise InputError("is not an array of numbers")
    if not np.abs(grid).max() <= np.finfo(np.float16).max:
        raise InputError("has values that are not finite, or too large for float16")
    return np.ascontiguousarray(grid.reshape(-1, grid.shape[-1]), np.float16)


def resolve_list_entry(line: str, directory: Path) -> str:
    """Join `line` to `directory` without normalizing it, which would name another file."""
    name = line.strip().lstrip("\ufeff")
    return str(directory / name) if name else ""


def read_list_paths(list_path: str | Path, encoding: Encoding) -> Iterator[str]:
    return (
        resolve_list_entry(line, Path(list_path).parent)
        for line in read_raw_lines(list_path, encoding)
    )


def _read_manifest(
    path: str | Path, options: FileOptions, target_count: int
) -> Iterator[tuple[int, Row | None]]:
    """Yield each line number and its (path, text, ...), or `()` or `None` as in `Reader`."""
    if options.get_format(path) not in ("csv", "tsv", "txt", "spreadsheet"):
        raise InputError(
            f"{path} is not a CSV or TSV manifest. Give one, or a list of files and then a text "
            "file for each target: LIST TGT"
        )
    for grid in open_grids(str(path), options):
        table, indices = open_manifest(grid, options, target_count)
        if target_count:
            table.log_columns(indices)
            if (text_count := len(indices) - 1) % target_count:
                raise InputError(
                    f"{grid.name}: --columns names {text_count} texts for {target_count} targets"
                )
        for line, row in table.read_rows(indices, convert=str.strip):
            yield (
                line,
                row
                and (resolve_list_entry(row[0], Path(path).parent), *map(normalize_text, row[1:])),
            )


def is_manifest(path: str | Path, options: FileOptions) -> bool:
    # A pipe can be read only once, so it is always a list.
    return Path(path).is_file() and has_several_columns(str(path), options)


def read_media_paths(list_path: str | Path, options: FileOptions) -> Iterator[str]:
    """Return the path in each row of a list or a manifest, or "" for a row without one."""
    if not is_manifest(list_path, options):
        return read_list_paths(list_path, options.encoding)
    return (row[0] if row else "" for _, row in _read_manifest(list_path, options, 0))


def read_grid_depth(list_path: str | Path, options: FileOptions) -> int:
    """Return the feature depth of the first listed file if it is a `.npy` file, or else 0."""
    for line, path in enumerate(read_media_paths(list_path, options), 1):
        if path.lower().endswith(".npy"):
            try:
                return decode_feature_grid(read_media_file(path)[0]).shape[1]
            except InputError as error:
                raise InputError(f"{list_path}, line {line}: {path} {error}") from None
        if path:
            break
    return 0


def _check_languages(text_paths: Sequence[str | Path], target_count: int) -> None:
    if len(text_paths) % target_count:
        usage = " ".join(["LIST", "TGT", "TGT2"][: 1 + target_count])
        raise InputError(f"give a list of files, then a text file for each target: {usage}")
    for target in range(target_count):
        if (
            len(languages := set(map(get_path_language, text_paths[target::target_count])) - {None})
            > 1
        ):
            raise InputError(
                f"{' and '.join(sorted(map(str, languages)))} would be texts for the same target. "
                "Two languages need a two-target model (in Python, targets=2), and alternate"
            )


def _read_located_rows(
    paths: Sequence[str | Path], target_count: int, options: FileOptions
) -> Iterator[tuple[str, Row | None]]:
    """Yield the location and the cells of each line of manifests, or of a list and its texts."""
    list_path, *text_paths = paths
    if not text_paths or all(is_manifest(path, options) for path in paths):
        for path in paths:
            for line_number, row in _read_manifest(path, options, target_count):
                yield f"{path}, line {line_number}", row
        return
    for name, default in vars(FileOptions()).items():
        if name not in ("encoding", "languages") and getattr(options, name) not in (default, []):
            raise InputError(f"--{name.replace('_', '-')} is for tables, not for a list of files")
    _check_languages(text_paths, target_count)
    line_readers = [functools.partial(read_list_paths, list_path, options.encoding)]
    line_readers += [functools.partial(read_lines, text, options.encoding) for text in text_paths]
    for line_number, row in enumerate(zip_lines(paths, line_readers), 1):
        yield f"{list_path}, line {line_number}", row


def read_media_rows(
    paths: Sequence[str | Path], target_count: int, options: FileOptions
) -> tuple[list[Row], dict[str, MediaFileInfo]]:
    """Return a (path, target, ...) row per `target_count` texts of a line, and the files.

    `paths` are a list and its text files, or manifests. A manifest's row without a pair is `()`.
    """
    rows: list[Row] = []
    files: dict[str, MediaFileInfo] = {}
    errors = {}
    for location, row in _read_located_rows(paths, target_count, options):
        if not row:
            rows.append(())
            continue
        path, *cells = row
        if "\t" in path or (not path and any(cells)):
            raise InputError(f"{location}: a line names one file, and nothing else")
        if path and path not in files:
            try:
                files[path] = MediaFileInfo(location, read_media_file(path)[1])
            except InputError as error:
                files[path], errors[path] = MediaFileInfo(location, ""), str(error)
        rows += [(path, *cells[i : i + target_count]) for i in range(0, len(cells), target_count)]
    if errors:
        raise MediaFileError(errors, files)
    if not files:
        raise InputError(f"{paths[0]} names no file")
    return rows, files
