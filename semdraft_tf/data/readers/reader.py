"""The interface between a file format and `Corpus`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from semdraft_tf.data.text import Row


class Reader(NamedTuple):
    """The rows of one table, one translation memory, or one set of parallel files.

    Attributes:
        read_rows: yields normalized rows. To keep `semdraft score` aligned with the file, it also
            yields `()` for a blank line and `None` for any other row that it skips.
        inferred_direction: the languages or names of the columns, if no option gave the direction.
    """

    paths: Sequence[str]
    format: str
    read_rows: Callable[[], Iterator[Row | None]]
    column_count: int
    inferred_direction: tuple[str, ...] = ()
