"""How a text is split into segments for the model, and how their translations are joined.

Each rule is an RE2 substitution, so that `tf.strings` and google-re2 give the same result in linear
time. RE2 has no lookaround, so the rules mark every possible sentence end with a control character,
and then confirm or remove the marks. In doubt they split: a model that is given two sentences drops
one, which costs more than a wrong split.
"""

import functools
import unicodedata
from typing import Any, NamedTuple

import re2

from semdraft_tf.runtime.abbreviations import (
    ARTICLE,
    CONJUNCTION,
    FINAL_ABBREVIATION,
    PREFIX_ABBREVIATION,
    SENTENCE_STARTER,
    WORD_AFTER_ORDINAL,
    WORD_BEFORE_NAME,
    WORD_BEFORE_ORDINAL,
)


class Rule(NamedTuple):
    pattern: str
    replacement: str


BOUNDARY = "\x01"
"""Separates the segments. The first rule removes it, with all control characters, from the text."""

_MARK = "\x02"  # a possible sentence end
TRANSLATION_START, TRANSLATION_END = "\x03", "\x04"

_PERIOD = "[.．…]"
_EXCLAMATION = "[!?‼⁇⁈⁉]"
_CJK_STOPS = "。｡！？"
_SCRIPT_STOPS = f"{_CJK_STOPS}؟۔।॥։።៕។။"  # never part of a number, a name or an abbreviation
_CJK_CLOSERS = '"”’」』）】〉》)'
_CLOSER = r"""["'”“’‘»«›‹)\]）*_]"""
_OPENER = r"""["'“„‘«»(\[¿¡]?"""
_BULLETS = "•‣⁃◦▪●"
_SYMBOL = (
    rf"(?:[\p{{So}}{_BULLETS}\x{{2190}}-\x{{21ff}}\x{{1f000}}-\x{{1faff}}]"
    r"[\x{200d}\x{fe0f}\x{e0020}-\x{e007f}]*|\[\d{1,3}\]|&nbsp;)"
)
_ATTRIBUTES = r"(?: +[\w:-]+=[^<>\x01]*)? */?>"
_TAG = rf"</?[a-zA-Z][\w:-]*{_ATTRIBUTES}"
_BLOCK_TAG = rf"</?(?i:p|br|hr|div|li|ul|ol|h[1-6]|t[dhr]){_ATTRIBUTES}"
_ADDRESS = r"(?:https?://|www\.)[!-;=?-~]+|[\w.+-]{1,64}@[\w.-]+"
_WORD_START = r"""(?:^|[\x01\x02\pZ"“„‘«»(\[/>.,:;–—-]|(?:^|[\x01\pZ])')"""
_STARTER = rf"(?:{SENTENCE_STARTER}|THE|AN|TWO|THIS|HE|SHE|THEY)[\pZ,'’]"

# A joiner shapes letters from Arabic to Sinhala, and in Myanmar, Khmer and Mongolian. A zero-width
# space separates words from Thai to Khmer.
_MEANINGFUL_FORMAT = (
    r"[\x{600}-\x{dff}\x{1000}-\x{109f}\x{1780}-\x{18af}\x{fb50}-\x{fefc}][\x{200c}\x{200d}\x{180e}]+"
    r"|[\x{e00}-\x{109f}\x{1780}-\x{17ff}]\x{200b}"
    r"|[\p{So}\x{fe0f}\x{1f000}-\x{1faff}]\x{200d}"
    r"|\x{1f3f4}[\x{e0020}-\x{e007f}]+"
    r"|[\x{600}-\x{605}\x{6dd}\x{70f}\x{890}\x{891}\x{8e2}]"
)

# Invisible, but not in the category Cf: the grapheme joiner, Hangul fillers, variation selectors.
_BLANKS = r"\x{34f}\x{3164}\x{ffa0}\x{e0100}-\x{e01ef}"

_CLEANING_RULES = (
    Rule(r"[\t\v\f\r\x1c-\x1f\x85\x{2028}\x{2029}]", " "),
    Rule(rf"({_MEANINGFUL_FORMAT})|[\p{{Cf}}\x00-\x09\x0b-\x1f\x7f-\x9f{_BLANKS}]", r"\1"),
    Rule(r"(?m)^\pZ+|\pZ+$", ""),
    Rule(r"(\n+)", rf"{BOUNDARY}\1{BOUNDARY}"),
)

_MARKING_RULES = (
    # Without a space: "baby.A dog", "ball!a horse", "park.2 men". The first alternative skips
    # addresses, and the next rule removes the mark that this leaves after them.
    Rule(
        rf"({_ADDRESS})"
        rf"|((?:[\pL\pM\pZ][\pL\pM]|\d|{_CLOSER}){_PERIOD}+{_CLOSER}*)"
        rf"({_OPENER}(?:\p{{Lu}}\p{{Ll}}|\p{{Lo}}|{_STARTER}|{ARTICLE} ))"
        rf"|([a-z]{{3}}{_PERIOD})(\d+ )"
        rf"|(\S{_EXCLAMATION}+{_CLOSER}*)({_OPENER}[\pL\d])",
        rf"\1\2\4\6{_MARK}\3\5\7",
    ),
    Rule(rf"({_ADDRESS}){_MARK}", r"\1"),
    # French has a space before its closing quotation mark.
    Rule(
        rf"((?:{_PERIOD}|{_EXCLAMATION})(?:\pZ»|{_CLOSER})*)([\pZ\p{{No}}—–\[]|-\pZ|{_SYMBOL}|{_TAG})",
        rf"\1{_MARK}\2",
    ),
    Rule(
        rf"([{_SCRIPT_STOPS}][{_CJK_CLOSERS}]*)([^{_SCRIPT_STOPS}{_CJK_CLOSERS}!?,，、])",
        rf"\1{_MARK}\2",
    ),
)

_CONFIRMING_RULES = (
    Rule(rf"{_MARK}(\pZ*)({_OPENER}{_STARTER})", rf"{BOUNDARY}\1{BOUNDARY}\2"),
    # Initials and abbreviations of single letters, before the rule below sees them: "by J. Smith",
    # "J. K. Rowling", "z. B. 5".
    Rule(rf"( {WORD_BEFORE_NAME} \p{{Lu}}\.| M\.){_MARK}", r"\1"),
    Rule(rf"({_WORD_START}[\p{{Lu}}\p{{Ll}}]\.){_MARK}(\pZ*[\p{{Lu}}\p{{Ll}}]\.){_MARK}?", r"\1\2"),
    # Not an abbreviation or an ordinal: "gate b. a boy", "I am 25. Dogs", "on Main St. Children".
    Rule(rf"( \p{{Ll}}\.){_MARK}(\pZ+)({ARTICLE} )", rf"\1{BOUNDARY}\2{BOUNDARY}\3"),
    Rule(
        rf"(\bI am \d+\.|\p{{Ll}} \p{{Lu}}\p{{Ll}}+ St\.){_MARK}(\pZ+)(\p{{Lu}})",
        rf"\1{BOUNDARY}\2{BOUNDARY}\3",
    ),
    # Not an initial: "gate B. Dogs", "Terminal B. 2 men".
    Rule(
        rf"({_WORD_START}\p{{Ll}}+ \p{{Lu}}\.){_MARK}(\pZ+)|( \p{{Lu}}\.){_MARK}(\pZ+)(\P{{Lu}})",
        rf"\1\3{BOUNDARY}\2\4{BOUNDARY}\5",
    ),
)

_UNMARKING_RULES = (
    # "Dr. Lee", "John F. Kennedy", "U.S. Army", but not "5 p.m. Dogs".
    Rule(rf"(\b[ap]\.m\.){_MARK}(\pZ+)(\p{{Lu}})", rf"\1{BOUNDARY}\2{BOUNDARY}\3"),
    Rule(rf"({_WORD_START}(?:{PREFIX_ABBREVIATION}|[\p{{Lu}}\p{{Ll}}د])\.){_MARK}", r"\1"),
    # A pause inside a sentence: "waits... and runs".
    Rule(rf"(\.\.\.|…){_MARK}(\pZ+{CONJUNCTION} )", r"\1\2"),
    # "No. 5", "Apple Inc. said".
    Rule(rf"({_WORD_START}{FINAL_ABBREVIATION}\.){_MARK}(\pZ*(?:[\d(&]|\p{{Ll}}))", r"\1\2"),
    # "am 3. Mai", "der 2. Platz".
    Rule(rf"({_WORD_START}(?i:{WORD_BEFORE_ORDINAL}) \d{{1,3}}\.){_MARK}", r"\1"),
    Rule(rf"(\b\d\d?\.){_MARK}(\pZ*(?:(?i:{WORD_AFTER_ORDINAL})(?:\PL|$)|\d\d?\.))", r"\1\2"),
    # A quotation inside a sentence: '"Stop!" he said', 「はい。」と言った.
    Rule(rf"([!?！？]\pZ?{_CLOSER}){_MARK}(\pZ+\p{{Ll}})|([」』]){_MARK}([とっ])", r"\1\2\3\4"),
)

_SEPARATING_RULES = (
    Rule(rf"{_MARK}(\pZ*)", rf"{BOUNDARY}\1{BOUNDARY}"),
    Rule(rf"(\pZ*(?:{_BLOCK_TAG}|[{_BULLETS}])\pZ*)", rf"{BOUNDARY}\1{BOUNDARY}"),
    # Emoji, bullets and tags before a sentence would degrade the translation. A tag stays with its
    # sentence if that holds another one, which may close it.
    Rule(rf"(^|{BOUNDARY})((?:(?:{_SYMBOL}|</\w+>|[-–—*#>]+\pZ)\pZ*)+)", rf"\1\2{BOUNDARY}"),
    Rule(
        rf"(^|{BOUNDARY})({_TAG}(?:{_TAG}|{_SYMBOL}|\pZ)*)"
        rf"([^<{BOUNDARY}\pZ][^<{BOUNDARY}]*(?:{BOUNDARY}|$))",
        rf"\1\2{BOUNDARY}\3",
    ),
)

SPLITTING_RULES = (
    *_CLEANING_RULES,
    *_MARKING_RULES,
    *_CONFIRMING_RULES,
    *_UNMARKING_RULES,
    *_SEPARATING_RULES,
)
"""Applied in order to text in NFC, they put `BOUNDARY` between the segments of a text."""

COPIED_SEGMENT = rf"(?:\PL|{_TAG}|&nbsp;)*"
"""A segment that matches this in full has no letter to translate, and is copied to the output."""

JOINING_RULES = (
    Rule(rf"([{_CJK_STOPS}][{_CJK_CLOSERS}]*){TRANSLATION_END}\pZ*{TRANSLATION_START}", r"\1"),
    Rule(rf"{TRANSLATION_END}(?:\pZ*{TRANSLATION_START}|\pZ+)", " "),
    Rule(f"[{TRANSLATION_START}{TRANSLATION_END}]", ""),
)
"""For a text's concatenated segments, with each translation between the two markers."""


@functools.cache
def _compile_single_segment_check() -> Any:
    # The other rules need a mark, which only these insert.
    rules = (*_CLEANING_RULES, *_MARKING_RULES, *_SEPARATING_RULES)
    options = re2.Options()
    options.never_capture = True
    patterns = [f"^{COPIED_SEGMENT}$", *(rule.pattern for rule in rules)]
    return re2.compile("|".join(f"(?:{pattern})" for pattern in patterns), options)


def is_single_segment(text: str) -> bool:
    """Whether no rule applies to `text`, so that the model translates all of it as it is."""
    return (
        _compile_single_segment_check().search(unicodedata.normalize("NFC", text).encode()) is None
    )
