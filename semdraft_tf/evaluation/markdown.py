"""Formatting of Markdown tables."""

import re
from collections.abc import Iterable, Sequence


def escape_markdown(text: str) -> str:
    """Escape `text` so that a table cell renders it without markup, links, math or line breaks."""
    return re.sub(r"[\\`*_\[\]<>|~$&@:#!]|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table that ends with a newline. Cells are not escaped."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
