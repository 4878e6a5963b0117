"""Decoding of bytes to text, with an encoding for each file."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from semdraft_tf.common.errors import InputError

type Encoding = str | Sequence[str] | Mapping[Any, str]
"""`NAME` for all files, `FILE=NAME` for one, a sequence of those, or a mapping of file to name."""

# Undecodable bytes become lone surrogates, so that their line can be reported.
codecs.register_error("semdraft-mark", lambda x: ("\udcff", cast(UnicodeDecodeError, x).end))
INVALID_CHARACTER = re.compile("[\x00\ud800-\udfff]")


def _get_encodings_by_file(encoding: Encoding) -> dict[str, str]:
    """Map each file to its encoding's name, and "" to the name for all other files."""
    if isinstance(encoding, Mapping):
        return {str(file): name for file, name in encoding.items()}
    entries = [encoding] if isinstance(encoding, str) else encoding
    return dict(entry.rpartition("=")[::2] for entry in entries)


def get_file_encoding(path: str, encoding: Encoding) -> str | None:
    """Return the encoding that is given for `path` specifically, by its path or its base name."""
    for file, name in _get_encodings_by_file(encoding).items():
        if file and (file == Path(path).name or Path(file).resolve() == Path(path).resolve()):
            return name
    return None


def _has_utf8_line(text: str) -> bool:
    """Return whether `text`, decoded as UTF-8, has a valid line with a multi-byte character."""
    return any(
        not line.isascii() and not INVALID_CHARACTER.search(line) for line in text.splitlines()
    )


def _reject_utf8(chunks: Iterator[bytes], path: str, name: str) -> Iterator[bytes]:
    """Raise if the first non-ASCII chunk is UTF-8, which a legacy encoding would misdecode."""
    for chunk in chunks:
        if not chunk.isascii():
            text = codecs.getincrementaldecoder("utf-8")("semdraft-mark").decode(chunk)
            if not text.isascii() and not INVALID_CHARACTER.search(text):
                raise InputError(
                    f"{path} is UTF-8, not {name}. Set its own encoding with --encoding "
                    f"{_get_flag_prefix(path)}utf-8 (in Python, encoding={{FILE: NAME}})"
                )
            yield chunk
            break
        yield chunk
    yield from chunks


def decode_chunks(chunks: Iterator[bytes], path: str, encoding: Encoding) -> Iterator[str]:
    """Decode the bytes of `path`, each chunk as it arrives. A byte-order mark has precedence.

    Raises:
        InputError: for an unknown encoding, or an undecodable line after the text before it.
    """
    file_encoding = get_file_encoding(path, encoding)
    name = file_encoding or _get_encodings_by_file(encoding).get("", "utf-8")
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise InputError(f"{name!r} is not a text encoding") from None
    first_chunk = next(chunks, b"")
    chunks = itertools.chain([first_chunk], chunks)
    if (bom_encoding := json.detect_encoding(first_chunk)) in ("utf-8-sig", "utf-16", "utf-32"):
        name = bom_encoding
    is_utf8 = codecs.lookup(name).name.startswith("utf-8")
    if not is_utf8 and not file_encoding and name != bom_encoding:
        chunks = _reject_utf8(chunks, path, name)
    line_number, is_ascii = 1, True
    try:
        for text in codecs.iterdecode(chunks, name, "semdraft-mark"):
            if invalid := INVALID_CHARACTER.search(text):
                yield text[: invalid.start()]
                line_number += text.count("\n", 0, invalid.start())
                example = "utf-16-le" if "\x00" in text else "cp1252"
                # In a binary file, a few bytes between control characters are valid by chance.
                has_valid_line = not is_ascii or (_has_utf8_line(text) and text.count("\x00") < 10)
                advice = (
                    "Other lines are UTF-8, so correct this line"
                    if is_utf8 and has_valid_line
                    else f"Give its encoding, as in --encoding {_get_flag_prefix(path)}{example} "
                    "(in Python, encoding={FILE: NAME})"
                )
                cause = " (it has NUL bytes, like a compressed or binary file)" * ("\x00" in text)
                raise InputError(f"{path}, line {line_number}: not {name} text{cause}. {advice}")
            line_number += text.count("\n")
            is_ascii &= text.isascii()
            yield text
    except UnicodeError as error:
        raise InputError(f"{path}: {error}; try --encoding utf-16-le") from None


def _get_flag_prefix(path: str) -> str:
    return f"{path}=" if Path(path).exists() else ""  # Standard input has no file name.
