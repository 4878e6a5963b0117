"""Maps typographic variants, such as ligatures, curly quotes and dashes, to their plain forms."""

import string
import unicodedata
from collections.abc import Container

# NFKC leaves these unchanged, or maps them to other variants.
_PLAIN_FORMS = {
    **dict.fromkeys("’‘‚‛‹›ʼ′´", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‐‑‒–−", "-"),
    **dict.fromkeys("—―", " - "),
    # A zero-width space in Thai, a grapheme joiner, and the selectors of text and emoji style.
    **dict.fromkeys("\u200b\u034f\ufe0e\ufe0f", ""),
}
_COMPATIBILITY_CODE_POINTS = range(0xA0, 0x1FC00)
_HALF_WIDTH_KANA = range(0xFF66, 0xFF9E)


def create_folding_map(known_characters: Container[str]) -> dict[str, str]:
    """Map each variant that is not in `known_characters` to its plain form."""
    variants = [
        character
        for character in map(chr, _COMPATIBILITY_CODE_POINTS)
        # The plain forms of 10² and 1½ would have different values.
        if unicodedata.decomposition(character).startswith("<")
        and unicodedata.category(character) not in ("No", "Sk")
    ]
    variants += [chr(kana) + voicing for kana in _HALF_WIDTH_KANA for voicing in "ﾞﾟ"]
    plain_forms = {variant: unicodedata.normalize("NFKC", variant) for variant in variants}
    folding_map = {
        variant: plain_form
        for variant, plain_form in (plain_forms | _PLAIN_FORMS).items()
        if variant[0] not in known_characters
    }
    if "”" in folding_map:
        # A known “ may be only the German closing quote, so fold it where it opens a quotation.
        folding_map |= {f"“{first}": f'"{first}' for first in string.ascii_letters + string.digits}
    return folding_map
