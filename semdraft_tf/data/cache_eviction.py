"""Keeps the cache under its size limit without removing an entry that a process is using."""

import contextlib
import fcntl
import math
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from semdraft_tf.common.errors import InputError

DEFAULT_SIZE_GB = 20
SIZE_VARIABLE = "SEMDRAFT_CACHE_SIZE_GB"

_ENTRY_NAME = re.compile(r"[a-z]+-[0-9a-f]{32}")  # the same in every format version
_LEASE_PREFIX = "lease-"
_STAT_BLOCK_BYTES = 512


def read_size_limit() -> float:
    """Return the limit in bytes, from the environment."""
    text = os.environ.get(SIZE_VARIABLE) or str(DEFAULT_SIZE_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise InputError(f"{SIZE_VARIABLE} must be a non-negative number, not {text!r}")
    return gigabytes * 1e9


@contextlib.contextmanager
def _lock_cache(directory: Path) -> Iterator[None]:
    """Serialize eviction and changes to leases across threads and processes."""
    with (directory / "eviction.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _read_leased_names(directory: Path) -> set[str]:
    """Return the entry names in the live leases, and delete the other leases."""
    names: set[str] = set()
    for path in directory.glob(f"{_LEASE_PREFIX}*"):
        with path.open("r+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                names.update(file.read().split())
            else:
                path.unlink()
    return names


class Lease:
    """A locked file that lists the entries in use. It expires with this object or its process.

    One file serves all entries, since distillation uses thousands, and file descriptors are
    limited.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        with _lock_cache(directory):
            _read_leased_names(directory)  # deletes the expired leases
            self._descriptor, _ = tempfile.mkstemp(prefix=_LEASE_PREFIX, dir=directory)
            weakref.finalize(self, os.close, self._descriptor)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def add_entry(self, entry_directory: Path) -> None:
        """Create `entry_directory` if needed, mark it as used now, and exempt it from eviction."""
        with _lock_cache(self._directory):
            os.write(self._descriptor, f"{entry_directory.name}\n".encode())
            os.fsync(self._descriptor)  # for readers on other hosts
            entry_directory.mkdir(exist_ok=True)
            os.utime(entry_directory)


def _measure_disk_usage(entry_directory: Path) -> int:
    block_count = 0
    for directory, _, file_names in entry_directory.walk():
        for path in (directory, *(directory / name for name in file_names)):
            with contextlib.suppress(FileNotFoundError):  # another process is building the entry
                block_count += path.lstat().st_blocks
    return block_count * _STAT_BLOCK_BYTES


def evict_entries(directory: Path, max_bytes: float) -> None:
    """Delete unleased entries, least recently used first, until all fit in `max_bytes`."""
    with _lock_cache(directory):
        entries = [path for path in directory.iterdir() if _ENTRY_NAME.fullmatch(path.name)]
        sizes = {entry: _measure_disk_usage(entry) for entry in entries}
        total_bytes, leased_names = sum(sizes.values()), _read_leased_names(directory)
        for entry in sorted(entries, key=lambda path: path.lstat().st_mtime_ns):
            if total_bytes > max_bytes and entry.name not in leased_names:
                # A partly deleted entry fails its checksums, and is built again.
                shutil.rmtree(entry, ignore_errors=True)
                total_bytes -= sizes[entry]
