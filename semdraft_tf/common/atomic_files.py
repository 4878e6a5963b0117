"""Atomic writes of files and directories."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError

_STAGING_PREFIX = ".partial-"


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a staging path for a file or directory, and rename it to `path` on success.

    The parents of `path` are created. If the block raises, `path` is unchanged.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=_STAGING_PREFIX) as staging_directory:
        yield Path(staging_directory, path.name)
        # Without this, a power failure could persist the rename but not the content.
        for written_path in Path(staging_directory).rglob("*"):
            _sync_to_disk(written_path)
        Path(staging_directory, path.name).replace(path)
    _sync_to_disk(path.parent)


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, as indented JSON."""
    with write_atomically(path) as staging_path:
        staging_path.write_text(json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`. Raise `InputError` if it is not valid JSON."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_staging_path(path: Path) -> bool:
    """Return whether `path` is a staging directory of `write_atomically`, active or abandoned."""
    return path.name.startswith(_STAGING_PREFIX)


def remove_staging_directories(directory: Path) -> None:
    """Remove the staging directories that killed processes left in `directory`."""
    for staging_directory in filter(is_staging_path, directory.glob("*")):
        shutil.rmtree(staging_directory)
