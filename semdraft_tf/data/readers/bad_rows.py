"""Rows that cannot be read as a pair."""

import logging

from semdraft_tf.common.errors import InputError

logger = logging.getLogger(__name__)


class BadRows:
    """Raises an error for the first bad row of a file or, with `skip`, counts them."""

    def __init__(self, path: str, skip: bool) -> None:
        self._path, self._skip = path, skip
        self._count, self._example = 0, ""

    def add(self, location: str, error: str) -> None:
        if not self._skip:
            raise InputError(f"{self._path}, {location}: {error}. Fix it, or give --skip-bad-rows")
        self._count += 1
        self._example = self._example or f"{location}: {error}"

    def log_summary(self) -> None:
        if self._count:
            logger.warning(f"{self._path}: skipped {self._count:,} bad rows, first {self._example}")
