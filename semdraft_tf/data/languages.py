"""Language tags and names, such as `en-US`, `deu` and `German`."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langcodes import Language


@functools.lru_cache(1024)
def parse_language_tag(tag: str) -> "Language | None":
    if not re.fullmatch(r"(?ai)[a-z]{2,3}([-_][a-z0-9]{2,8}){0,3}", tag):
        return None
    import langcodes

    language = langcodes.get(tag).prefer_macrolanguage() if langcodes.tag_is_valid(tag) else None
    return language if language and language.language else None


@functools.lru_cache(1024)
def parse_language_name(name: str) -> "Language | None":
    """Return the language that `name` starts with, in any language, if it has a two-letter code.

    The names of the other 7,000 languages include many ordinary words.
    """
    if len(name) < (4 if name.isascii() else 2):
        return None
    import langcodes

    try:
        language = langcodes.find(name).prefer_macrolanguage()
    except LookupError:
        return None
    return language if len(language.language or "") == 2 else None


def parse_language(text: str) -> "Language | None":
    return parse_language_tag(text) or parse_language_name(text)


def get_language_code(text: str) -> str | None:
    """Return the primary language subtag of a tag or name: `zh` for `zh-CN` and for `Chinese`."""
    language = parse_language(text)
    return language.language if language else None


@functools.lru_cache(1024)
def _get_subtags(language: "Language") -> dict[str, Any]:
    """Return the subtags, with the script that a region implies, such as `Hant` for `zh-TW`."""
    implied = {"script": language.maximize().script} if language.territory else {}
    return implied | language.to_dict()


def find_language_indices(requested: str, languages: Sequence["Language | None"]) -> list[int]:
    """Return the indices of `languages` equal to `requested` or, if there are none, compatible.

    `en-US` is compatible with `en`, but not with `en-GB`.
    """
    if not (expected := parse_language(requested)):
        return []
    subtags = _get_subtags(expected)
    compatible = [
        index
        for index, language in enumerate(languages)
        if language and all(subtags.get(key, x) == x for key, x in _get_subtags(language).items())
    ]
    return [index for index in compatible if languages[index] == expected] or compatible
