"""The interface between the Python API and whatever runs a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

type Translation = Any
"""A string or, from a two-target model, a tuple of two strings."""


class Hypothesis(NamedTuple):
    """An entry of an n-best list: its `text`, and its length-normalized log-probability `score`."""

    text: Translation
    score: float


def as_translation(targets: Sequence[str | bytes]) -> Translation:
    """Convert the text of each target to a `Translation`."""
    texts = tuple(text.decode() if isinstance(text, bytes) else text for text in targets)
    return texts if len(texts) > 1 else texts[0]


class Engine(Protocol):
    """Translates and scores with one set of search settings. A source is a text or a file path."""

    def translate(self, sources: list[str]) -> list[list[Hypothesis]]:
        """Return the n-best list of each source, or raise `InputError` for unusable files."""

    def translate_with_errors(
        self, sources: list[str]
    ) -> tuple[list[list[Hypothesis]], dict[str, str]]:
        """Return the n-best lists, and the error message for each unusable file."""
        return self.translate(sources), {}

    def score(self, sources: list[str], *targets: list[str]) -> list[float]:
        """Return the score of each pair, or NaN if a side is too long for the model."""
