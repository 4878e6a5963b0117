"""Options for reading corpus files. An omitted option is inferred from the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.compressed_files import remove_compression_suffix
from semdraft_tf.data.text_encoding import Encoding

FORMATS = ("plain", "tsv", "csv", "jsonl", "tmx", "xliff", "po")
QUOTINGS = ("csv", "none")
_SUFFIXES = {
    "tsv": (".tsv", ".tab"),
    "csv": (".csv",),
    "txt": (".txt",),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "tmx": (".tmx",),
    "xliff": (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"),
    "po": (".po", ".pot"),
    "spreadsheet": (".xlsx", ".xlsm", ".xls", ".ods"),
}


def get_suffix_format(path: str | Path) -> str:
    """Return the format that the suffix of `path` denotes, or "" for an unknown suffix."""
    suffix = Path(remove_compression_suffix(path)).suffix.lower()
    return next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), "")


@dataclass(frozen=True)
class FileOptions:
    """Each field is a flag, and a keyword of `Corpus.from_files`: see docs/data.md."""

    encoding: Encoding = "utf-8"
    format: str | None = None
    languages: Sequence[str] = ()
    columns: Sequence[str | int] = ()
    header_line: int | None = None
    delimiter: str | None = None
    quoting: str | None = None
    skip_bad_rows: bool = False
    sheets: Sequence[str] = ()

    @property
    def column_indices(self) -> list[int]:
        """`columns` as indices from 0, if they are numbers."""
        is_numeric = all(str(column).isdecimal() for column in self.columns)
        return [int(column) - 1 for column in self.columns] if is_numeric else []

    @property
    def column_names(self) -> list[str]:
        """`columns`, unless they are numbers."""
        return [] if self.column_indices else list(map(str, self.columns))

    def get_format(self, path: str | Path) -> str:
        """Return `format`, or else the format that the suffix of `path` denotes."""
        return self.format or get_suffix_format(path)

    def __post_init__(self) -> None:
        for name, choices in (("format", FORMATS), ("quoting", QUOTINGS)):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}")
        for name in ("languages", "columns"):
            values = getattr(self, name)
            if values and (isinstance(values, str) or not 2 <= len(set(values)) == len(values)):
                raise InputError(f"--{name} takes a distinct source and target, not {values!r}")
        if isinstance(self.sheets, str):
            raise InputError(f"sheets takes a list of names, not {self.sheets!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '" \r\n'):
            raise InputError(
                f"--delimiter must be one character, like ';', not {self.delimiter!r}. "
                "For tabs, give --format tsv"
            )
        if (self.header_line or 0) < 0:
            raise InputError("--header-line is a line number, or 0 for no header")
