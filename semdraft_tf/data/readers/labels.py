"""Parsing of the role (source or target) and the language in a column name or a JSON key."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.languages import (
    find_language_indices,
    parse_language_name,
    parse_language_tag,
)

if TYPE_CHECKING:
    from langcodes import Language

_ROLE_WORDS = {
    "source": {"source", "src", "input", "original", "msgid", "quelle", "quelltext"}
    | {"ausgangstext", "quellsprache", "ausgangssprache", "origen", "оригинал", "原文"},
    "target": {"target", "tgt", "trg", "output", "translation", "translated", "reference", "ref"}
    | {"dst", "dest", "msgstr", "ziel", "zieltext", "zielsprache", "übersetzung", "cible"}
    | {"traduction", "destino", "traducción", "перевод", "译文", "訳文"},
}
_TEXT_WORDS = {"text", "texts", "sentence", "sentences", "word", "words", "phrase", "segment"}
_TEXT_WORDS |= {"caption", "transcript", "transcription"}
_METADATA_WORDS = {"id", "lang", "language", "column", "col", "field", "unnamed"}
_ROW_NUMBER_NAMES = {"id", "no"}
_KEYWORDS = _TEXT_WORDS.union(_METADATA_WORDS, *_ROLE_WORDS.values())
# Many codes are also words ("it", "no"), so one needs brackets, an underscore or uppercase.
_EMBEDDED_TAG = re.compile(
    r"(?ai)(?<=[_(\[])[a-z]{2}(?:-\w+|_(?-i:[A-Z]{2}))?(?=[)\]]|$)|^[a-z]{2}(?=_)"
    r"|(?-i:(?<=[a-z] )[A-Z]{2}$)"
)


class Label(NamedTuple):
    role: str | None
    language: "Language | None"
    is_exact: bool  # It consists only of keywords and a language.
    is_text: bool  # It is exact, and has none of `_METADATA_WORDS`.
    has_keyword: bool


@functools.lru_cache(1024)
def parse_label(name: str) -> Label:
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name[:200]).lower())
    roles = [role for role, role_words in _ROLE_WORDS.items() if role_words.intersection(words)]
    other_words = [word for word in words if word not in _KEYWORDS]
    tag = "-".join(other_words)
    language = parse_language_tag(tag) if tag in name.lower().replace("_", "-") else None
    # "key" and "url" are valid three-letter codes, unlike "deu" without a two-letter equivalent.
    if language and len(language.language or "") > 2:
        language = None
    is_exact = bool(language or (words and not other_words))
    if not language:
        by_name = filter(None, map(parse_language_name, [" ".join(other_words), *other_words]))
        tags = (tag for tag in _EMBEDDED_TAG.findall(name) if tag.lower() not in _KEYWORDS)
        language = next(by_name, None) or next(filter(None, map(parse_language_tag, tags)), None)
        is_exact |= bool(language) and len(other_words) == 1
    role = roles[0] if len(roles) == 1 else None
    is_text = is_exact and _METADATA_WORDS.isdisjoint(words)
    return Label(role, language, is_exact, is_text, has_keyword=other_words != words)


def find_names(requested_names: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Return the index in `names` of each requested name or language, if each has a unique one."""
    indices = []
    for requested in requested_names:
        matches = [i for i, name in enumerate(names) if name.casefold() == requested.casefold()]
        if not matches:
            labels = list(map(parse_label, names))
            matches = find_language_indices(requested, [label.language for label in labels])
            matches = [index for index in matches if labels[index].is_text] or matches
        if len(matches) != 1 or matches[0] in indices:
            return None
        indices += matches
    return indices or None


def find_language_columns(codes: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Like `find_names`, but `ID` or `No` is a row number beside `Indonesian` or `Norwegian`."""
    if not codes:
        return None
    languages = {
        get_column_key(name)
        for name in names
        if name.casefold() not in _ROW_NUMBER_NAMES and parse_label(name).is_text
    }
    row_numbers = _ROW_NUMBER_NAMES & languages
    return find_names(codes, ["" if name.casefold() in row_numbers else name for name in names])


def find_requested_columns(names: Sequence[str], options: FileOptions) -> list[int] | None:
    indices = find_names(options.column_names, names)
    return indices or find_language_columns(options.languages, names)


def find_role_columns(names: Sequence[str], options: FileOptions) -> list[int] | None:
    """Return the indices of the source and the target by name, unless `options` contradict them."""
    labels = {i: label for i, name in enumerate(names) if (label := parse_label(name)).is_text}
    indices = [i for role in _ROLE_WORDS for i, label in labels.items() if label.role == role]
    # Beside "text" or "english", a "source" can be the provenance of the row.
    if options.columns or len(labels) != 2 or {labels[i].role for i in indices} != {*_ROLE_WORDS}:
        return None
    for index, code in zip(indices, options.languages, strict=False):
        if labels[index].language and not find_language_indices(code, [labels[index].language]):
            return None
    return indices if len(options.languages) < 3 else None


def get_column_key(name: str) -> str:
    """Return the language code in a column name or, if it has none, the name in lowercase."""
    language = parse_label(name).language
    return (language and language.language) or name.casefold()
