"""Selects and creates the tokenizer that BLEU, ROUGE and WER use."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import sacrebleu

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import BLEU_TOKENIZERS

SEGMENTING_TOKENIZERS = ("zh", "char", "ja-mecab", "ko-mecab")
"""The tokenizers that segment text without spaces between its words."""

# ISO 639 codes. `char` replaces MeCab so that a score does not depend on the installed packages.
_LANGUAGE_TOKENIZERS = dict.fromkeys(["zh", "zho", "chi", "cmn", "yue"], "zh") | dict.fromkeys(
    ["ja", "jpn", "ko", "kor", "th", "tha", "lo", "lao", "km", "khm", "my", "mya"], "char"
)
_LANGUAGE_TOKENIZERS |= dict.fromkeys(["bo", "bod", "dz", "dzo"], "char")

# Patterns of Unicode character names. Korean has spaces, but between phrases.
_HAN_NAME_PATTERN = re.compile("CJK|IDEOGRAPHIC")
_UNSEGMENTED_PATTERN = re.compile(
    r"(HALFWIDTH )?(CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|HANGUL|THAI|LAO|KHMER|MYANMAR|TIBETAN|YI"
    r"|TAI|NEW TAI|JAVANESE|BALINESE)\b"
)
_MIN_CHINESE_HAN_FRACTION = 0.9


def _select_by_script(references: Sequence[Sequence[str]]) -> str:
    """Return `zh` or `char` if letters of unsegmented scripts outnumber all other words."""
    text = " ".join(line for column in references for line in column)
    letter_counts = {
        character: count
        for character, count in Counter(text).items()
        if character.isalpha() and _UNSEGMENTED_PATTERN.match(unicodedata.name(character, ""))
    }
    other_words = text.translate(dict.fromkeys(map(ord, letter_counts), " ")).split()
    letter_count = sum(letter_counts.values())
    if letter_count <= sum(any(map(str.isalpha, word)) for word in other_words):
        return "13a"
    han_count = sum(
        count
        for letter, count in letter_counts.items()
        if _HAN_NAME_PATTERN.match(unicodedata.name(letter))
    )
    return "zh" if han_count >= _MIN_CHINESE_HAN_FRACTION * letter_count else "char"


def select_tokenizer(
    references: Sequence[Sequence[str]], tokenizer: str = "auto", language: str | None = None
) -> str:
    """Return the name of the sacreBLEU tokenizer for one target.

    Args:
        references: the target's reference lists. Their script is used if `language` has no rule.
        tokenizer: returned unchanged unless it is "auto".
        language: the target's language tag, such as "zh", "zh-TW" or "jpn_Jpan".
    """
    if tokenizer != "auto":
        return tokenizer
    primary_subtag = re.split("[-_]", (language or "").lower())[0]
    return _LANGUAGE_TOKENIZERS.get(primary_subtag) or _select_by_script(references)


def create_bleu_metric(tokenizer: str, smooth_method: str = "exp") -> sacrebleu.BLEU:
    """Create sacreBLEU's metric with a `tokenizer` that `select_tokenizer` returned."""
    # sacreBLEU's other tokenizers download a model.
    if tokenizer not in BLEU_TOKENIZERS:
        raise InputError(
            f"tokenizer must be one of {', '.join(BLEU_TOKENIZERS)}, not {tokenizer!r}"
        )
    try:
        return sacrebleu.BLEU(force=True, tokenize=tokenizer, smooth_method=smooth_method)
    except RuntimeError:
        raise InputError(
            f"the tokenizer {tokenizer} needs: pip install 'sacrebleu[{tokenizer[:2]}]'"
        ) from None


def check_tokenizer(tokenizer: str) -> None:
    """Raise `InputError` if `tokenizer` is unknown or its package is not installed."""
    create_bleu_metric(select_tokenizer([], tokenizer))
