"""Line splitting and normalization of text, and validation of lists of strings."""

import contextlib
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.compressed_files import decompress_file
from semdraft_tf.data.text_encoding import Encoding, decode_chunks

Row = tuple[str, ...]
"""Normalized texts: a source, then its targets."""

MAX_LINE_LENGTH = 1_000_000
"""In characters. It bounds the line buffer, so a file without line endings is rejected early."""


def normalize_text(text: str) -> str:
    """Apply NFC, and replace each run of whitespace with one space."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\ufeff", " ").split()))


def to_string_list(texts: Iterable[str | Path]) -> list[str]:
    """Return `texts` as a list with lone surrogates replaced. A single string is rejected."""
    items = [] if isinstance(texts, Path) else texts
    lines = [str(text) if isinstance(text, Path) else text for text in items]
    if isinstance(texts, str | Path) or not all(isinstance(line, str) for line in lines):
        raise InputError('pass a list of strings, such as ["A dog runs."]')
    return [line.encode(errors="replace").decode() for line in lines]


def group_by_target(translations: Iterable[Any], target_count: int) -> list[list[str]]:
    """Transpose the strings or tuples that `translate` returns into one list per target."""
    if target_count == 1:
        return [to_string_list(translations)]
    rows = list(translations)
    if not all(isinstance(row, tuple | list) and len(row) == target_count for row in rows):
        raise InputError(f"expected a tuple of {target_count} target strings for each source")
    return [to_string_list(row[index] for row in rows) for index in range(target_count)]


def decode_lines(chunks: Iterator[bytes], name: str, encoding: Encoding) -> Iterator[str]:
    """Yield each line of the file `name` on arrival, without line ending or byte-order mark.

    A carriage return ends a line only in a file that has no line feed.
    """
    separator, buffer, line_count = "", "", 0

    def create_length_error(line_number: int) -> InputError:
        return InputError(
            f"{name}, line {line_number}: over the limit of {MAX_LINE_LENGTH:,} characters"
        )

    for text in decode_chunks(chunks, name, encoding):
        buffer += text
        if "\n" in text:
            if separator == "\r":
                raise create_length_error(1)
            separator, buffer = "\n", buffer.replace("\r\n", "\n")
        elif not separator and len(buffer) > MAX_LINE_LENGTH:
            separator = "\r"  # A later line feed would make line 1 too long.
        if separator:
            *lines, buffer = buffer.split(separator)
            if len(lines[0] if lines else buffer) > MAX_LINE_LENGTH:
                raise create_length_error(line_count + 1)
            line_count += len(lines)
            yield from [line.lstrip("\ufeff") for line in lines]
    if buffer:
        lines = buffer.removesuffix("\r").split(separator or "\r")
        yield from [line.lstrip("\ufeff") for line in lines]


@contextlib.contextmanager
def convert_read_errors(path: str | Path) -> Iterator[None]:
    """Convert an `OSError` from reading `path` to an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def read_chunks(path: str | Path) -> Iterator[bytes]:
    """Yield the decompressed bytes of a file."""
    with convert_read_errors(path):
        yield from decompress_file(path)


def read_raw_lines(path: str | Path, encoding: Encoding) -> Iterator[str]:
    """Return the decoded lines of a file, without normalization."""
    return decode_lines(read_chunks(path), str(path), encoding)


def read_lines(path: str | Path, encoding: Encoding = "utf-8") -> Iterator[str]:
    """Return the normalized lines of a file."""
    return map(normalize_text, read_raw_lines(path, encoding))
