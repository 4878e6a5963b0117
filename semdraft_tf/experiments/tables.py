"""The systems and columns of each of the paper's tables (Ai and Fang 2021, section 6)."""

from typing import NamedTuple

REFINE_ROUNDS = 3
MISSING_WORD_RATE = 0.3


class System(NamedTuple):
    """A table row: a draft name, and whether refinement and monolingual training are on."""

    draft: str
    refined: bool = False
    monolingual: bool = False

    @property
    def label(self) -> str:
        """The row heading, which is also the system's key in the JSON report."""
        name = "plain Transformer" if self.draft == "none" else f"{self.draft} draft"
        return name + " + monolingual" * self.monolingual + ", refined" * self.refined

    @property
    def control(self) -> "System":
        """The baseline: a plain Transformer with the same training data and settings."""
        return System("none", monolingual=self.monolingual)


TableResults = dict[System, list[dict[str, float]]]
"""For each system and each seed, the values by column name."""


class Table(NamedTuple):
    """A table's title, its rows, and its columns as keys of `COLUMNS`."""

    title: str
    systems: tuple[System, ...]
    columns: tuple[str, ...]


COLUMNS = {  # name: (heading, decimal places)
    "bleu": ("BLEU", 2),
    "bleu_gain": ("Over its control", 2),
    "bleu_p": ("p", 3),
    "tokenised_bleu": ("Tokenised BLEU", 2),
    "chrf": ("chrF", 2),
    "time": ("Time", 2),
    "missing_bleu": ("BLEU, words missing", 2),
    "missing_bleu_gain": ("Over its control", 2),
    "missing_bleu_p": ("p", 3),
    "text_gain": ("Over no monolingual text", 2),
    "text_p": ("p", 3),
    "kl": ("KL", 2),
    "cosine": ("cos(G(s), t)", 3),
    "bleu_z_zeroed": ("z zeroed", 2),
    "bleu_z_shuffled": ("z shuffled", 2),
}

_PLAIN, _DRAFT, _REFINED = System("none"), System("gaussian"), System("gaussian", refined=True)
_MAIN_SYSTEMS = _PLAIN, _DRAFT, _REFINED
_ABLATION_SYSTEMS = _PLAIN, _DRAFT, *map(System, ("generator", "source-gaussian", "source"))
_TABLE_5_SYSTEMS = _PLAIN, _DRAFT, *(system._replace(monolingual=True) for system in _MAIN_SYSTEMS)
_BLEU_COLUMNS = ("bleu", "bleu_gain", "bleu_p")
_MISSING_WORD_COLUMNS = ("missing_bleu", "missing_bleu_gain", "missing_bleu_p")
_PROBE_COLUMNS = ("kl", "cosine", "bleu", "bleu_z_zeroed", "bleu_z_shuffled")

TABLES = {
    1: Table("Translation", _MAIN_SYSTEMS, (*_BLEU_COLUMNS, "tokenised_bleu", "chrf", "time")),
    2: Table("Missing words", _MAIN_SYSTEMS, ("bleu", *_MISSING_WORD_COLUMNS)),
    3: Table("Reliance on the draft", (_DRAFT, _REFINED), _PROBE_COLUMNS),
    4: Table("Kinds of draft", _ABLATION_SYSTEMS, (*_BLEU_COLUMNS, *_MISSING_WORD_COLUMNS)),
    5: Table("Monolingual text", _TABLE_5_SYSTEMS, (*_BLEU_COLUMNS, "text_gain", "text_p")),
}
