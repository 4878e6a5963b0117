"""JSON Lines and JSON arrays: objects, whose texts may be inside a `translation` object."""

import functools
import itertools
import json
import reprlib
from collections.abc import Iterator
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.readers.bad_rows import BadRows
from semdraft_tf.data.readers.labels import find_requested_columns, find_role_columns
from semdraft_tf.data.readers.manifest import SOURCE_ADVICE, is_media_source
from semdraft_tf.data.readers.table import HEAD_ROW_COUNT
from semdraft_tf.data.text import MAX_LINE_LENGTH, Row, normalize_text, read_chunks, read_raw_lines
from semdraft_tf.data.text_encoding import INVALID_CHARACTER, decode_chunks

_BLANK_LINE = object()
_KEYS_ADVICE = (
    "Select the source and the target with --languages or --columns, as in --languages en de"
)
_LAYOUT_ADVICE = "Convert the file to one object per line, or to a top-level array of objects"


def get_first_character(path: str, options: FileOptions) -> str:
    texts = decode_chunks(read_chunks(path), path, options.encoding)
    return next(filter(None, map(str.lstrip, texts)), "")[:1]


def _parse_lines(path: str, options: FileOptions) -> Iterator[Any]:
    """Yield the value on each line, or the line itself if it is not JSON."""
    for line in map(str.strip, read_raw_lines(path, options.encoding)):
        try:
            yield json.loads(line) if line else _BLANK_LINE
        except ValueError, RecursionError:
            yield line


def _parse_array(path: str, options: FileOptions) -> Iterator[Any]:
    import ijson

    items = ijson.sendable_list()
    parser = ijson.items_coro(items, "item")
    item_count = pending_size = 0
    try:
        for text in filter(None, decode_chunks(read_chunks(path), path, options.encoding)):
            parser.send(text.encode())
            pending_size = 0 if items else pending_size + len(text)
            if pending_size > MAX_LINE_LENGTH:
                raise ValueError(f"an item is over the limit of {MAX_LINE_LENGTH:,} characters")
            yield from items
            item_count += len(items)
            items.clear()
        parser.close()
    except (ijson.JSONError, ValueError) as error:
        message = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not a valid JSON array after item {item_count + len(items):,}: {message}"
        ) from None
    yield from items


def _flatten_record(record: Any) -> Any:
    """Move the items of a `translation` object to the top level of `record`."""
    for key in list(record) if isinstance(record, dict) else ():
        if key.casefold() == "translation" and isinstance(record[key], dict):
            record |= record.pop(key)
    return record


@functools.lru_cache(1024)
def _find_keys(
    keys: tuple[str, ...], languages: tuple[str, ...], columns: tuple[str | int, ...]
) -> list[str]:
    """Return the source and target among `keys` by name, since the order of keys is arbitrary."""
    options = FileOptions(languages=languages, columns=columns)
    indices = find_requested_columns(keys, options) or find_role_columns(keys, options) or []
    return [keys[index].casefold() for index in indices]


def read_json_rows(path: str, options: FileOptions) -> Iterator[Row | None]:
    def find_keys(record: dict[str, Any]) -> list[str]:
        return _find_keys(tuple(record), tuple(options.languages), tuple(options.columns))

    is_array = get_first_character(path, options) == "["
    unit, parse = ("item", _parse_array) if is_array else ("line", _parse_lines)
    records = map(_flatten_record, parse(path, options))
    bad_rows = BadRows(path, options.skip_bad_rows)
    keys: list[str] = []
    for number, record in enumerate(records, 1):
        if record is _BLANK_LINE:
            yield ()
            continue
        if record == "{" and not keys and not is_array:
            raise InputError(f"{path}, line {number}: an object spans lines. {_LAYOUT_ADVICE}")
        if not isinstance(record, dict):
            message = f"expected a JSON object per line or per array item: {reprlib.repr(record)}"
        else:
            if not keys:
                # The first object can lack a text, so the following objects are also examined.
                head = itertools.islice(map(_flatten_record, parse(path, options)), HEAD_ROW_COUNT)
                objects = (x for x in itertools.chain([record], head) if isinstance(x, dict))
                keys = next(filter(None, map(find_keys, objects)), [])
                _check_first_record(path, record, keys)
            fields = {key.casefold(): value for key, value in record.items()}
            texts = ["" if (text := fields.get(key)) is None else text for key in keys]
            if fields.keys().isdisjoint(keys):
                message = f"it has neither {' nor '.join(keys)}"
            elif not all(key in fields for key in keys) and (own_keys := find_keys(record)):
                message = f"it has {' and '.join(own_keys)} instead of {' and '.join(keys)}"
            elif all(
                isinstance(text, str) and not INVALID_CHARACTER.search(text) for text in texts
            ):
                yield tuple(map(normalize_text, texts))
                continue
            else:
                message = f"{' and '.join(keys)} must be text, not {reprlib.repr(texts)}"
        bad_rows.add(f"{unit} {number}", message)
        yield None
    bad_rows.log_summary()


def _check_first_record(path: str, record: dict[str, Any], keys: list[str]) -> None:
    """Raise if no `keys` were found, or if the source of `record` is a media path."""
    if not keys:
        has_text = any(isinstance(value, str) for value in record.values())
        raise InputError(
            f"{path} has the keys {', '.join(record):.200}. "
            + (_KEYS_ADVICE if has_text else f"None of them has text. {_LAYOUT_ADVICE}")
        )
    fields = {key.casefold(): value for key, value in record.items()}
    if is_media_source(str(fields.get(keys[0])), str(fields.get(keys[1]))):
        raise InputError(
            f"{path} lists recordings or images: convert it to CSV or TSV, and {SOURCE_ADVICE}"
        )
