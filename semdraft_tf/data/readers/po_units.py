"""The units of a gettext PO file."""

import functools
import gettext
import re
from collections.abc import Iterator

import polib

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.readers.translation_memory import Unit
from semdraft_tf.data.text import MAX_LINE_LENGTH, read_chunks, read_lines
from semdraft_tf.data.text_encoding import Encoding, get_file_encoding

_BATCH_LINES = 5000
_ENTRY_START = re.compile(r"#(?!~)|(#~ )?(msgctxt|msgid) ")


def _read_batches(path: str, encoding: Encoding) -> Iterator[tuple[int, list[str]]]:
    """Yield a line offset and the lines of complete entries, since polib does not stream."""
    file_encoding = get_file_encoding(path, encoding)
    charset = polib.detect_encoding(next(read_chunks(path), b"").replace(b"\x00", b""))
    lines: list[str] = []
    offset, entry_size, is_after_msgstr = 0, 0, False
    for line in read_lines(path, encoding if file_encoding else charset):
        if is_after_msgstr and _ENTRY_START.match(line):
            entry_size, is_after_msgstr = 0, False
            if len(lines) >= _BATCH_LINES:
                yield offset, lines
                offset, lines = offset + len(lines), []
        is_after_msgstr |= line.startswith(("msgstr", "#~ msgstr"))
        lines.append(line)
        location = f"{path}, line {offset + len(lines)}"
        if (entry_size := entry_size + len(line) + 1) > MAX_LINE_LENGTH:
            raise InputError(
                f"{location}: an entry is over the limit of {MAX_LINE_LENGTH:,} characters"
            )
        # polib would remove the last character of the text in place of the missing quote.
        if line.startswith(("msg", '"')) and not line.endswith('"'):
            raise InputError(f"{location}: a string has no closing quote")
    yield offset, lines


@functools.lru_cache(16)
def _get_form_indices(plural_forms: str) -> tuple[int, int]:
    """Return the `msgstr` indices for the counts 1 and 3, since 0 and 2 can have special forms."""
    try:
        get_index = gettext.c2py(plural_forms.partition("plural=")[2].partition(";")[0])
        return get_index(1), get_index(3)
    except ValueError, ZeroDivisionError:  # A template has no formula, and gettext's is `n != 1`.
        return 0, 1


def read_po_units(path: str, encoding: Encoding) -> Iterator[Unit]:
    metadata: dict[str, str] = {}
    for offset, lines in _read_batches(path, encoding):
        try:
            catalog = polib.pofile("\n".join([*lines, "", ""]), encoding="utf-8")
        except (OSError, ValueError, IndexError) as error:
            message = re.sub(r"(?<=\(line )\d+", lambda x: str(int(x[0]) + offset), str(error))  # noqa: B023
            raise InputError(f"{path}: {message}") from None
        metadata = catalog.metadata or metadata
        locales = metadata.get("X-Source-Language", ""), metadata.get("Language", "")
        tags = tuple(locale.partition("@")[0] for locale in locales)
        for entry in catalog:
            if entry.obsolete or not entry.msgid:
                continue
            pairs = [(entry.msgid, entry.msgstr)]
            if forms := entry.msgstr_plural:
                singular, plural = _get_form_indices(metadata.get("Plural-Forms", ""))
                pairs = [(entry.msgid_plural, forms.get(min(len(forms) - 1, plural), ""))]
                pairs[:0] = [(entry.msgid, forms.get(singular, ""))] * (len(forms) > 1)
            for source, target in pairs:
                yield Unit(tags, [[source], [target]], skip_reason="fuzzy" * entry.fuzzy)
