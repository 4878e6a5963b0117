"""Numbered version directories, which TF Serving polls. It ignores non-numeric names."""

import tempfile
from collections.abc import Callable
from pathlib import Path


def write_next_version(base_directory: Path, write_directory: Callable[[Path], None]) -> Path:
    """Write a directory, and rename it to the next version number in `base_directory`.

    The number is chosen after the write, and a rename never replaces a non-empty directory. So
    concurrent writers get distinct numbers, and the last to finish gets the highest.

    Args:
        base_directory: the parent of all versions. It is created if it is missing.
        write_directory: a function that creates and fills a directory at the path it is given.

    Returns:
        The path of the new version.
    """
    base_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=base_directory, prefix=".unfinished-") as temporary_root:
        staging_path = Path(temporary_root, "export")
        write_directory(staging_path)
        numbers = [int(entry.name) for entry in base_directory.iterdir() if entry.name.isdecimal()]
        version = max(numbers, default=0)
        while True:
            version += 1
            version_path = base_directory / str(version)
            try:
                return staging_path.rename(version_path)
            except OSError:
                if not version_path.exists():
                    raise
