"""A per-user disk cache, in which each entry is named by a hash of all of its inputs."""

import contextlib
import fcntl
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from semdraft_tf import __version__
from semdraft_tf.common.atomic_files import remove_staging_directories, write_atomically
from semdraft_tf.common.errors import InputError
from semdraft_tf.data.cache_eviction import Lease, evict_entries, read_size_limit
from semdraft_tf.data.text import convert_read_errors

logger = logging.getLogger(__name__)

_FORMAT_VERSION = 3
"""Increment this when the same key would give a different entry, as after a change to a reader."""

_CHECKSUMS_FILENAME = "checksums.json"
_process_leases: set[Lease] = set()


def hash_file(path: str | Path) -> str:
    """Return the SHA-256 hex digest of a file, or raise InputError if it cannot be read."""
    with convert_read_errors(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _compute_checksums(entry: Path) -> bytes:
    paths = sorted(path for path in entry.iterdir() if path.name != _CHECKSUMS_FILENAME)
    return json.dumps({path.name: hash_file(path) for path in paths}).encode()


def _is_valid_entry(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUMS_FILENAME).read_bytes() == _compute_checksums(entry)
    except OSError, InputError:
        return False


def _create_user_directory(root: Path) -> Path:
    """Return a subdirectory that only this user can access, since `root` may be shared."""
    directory = root / f"user-{os.getuid()}"
    directory.mkdir(0o700, parents=True, exist_ok=True)
    if directory.lstat().st_uid != os.getuid():
        raise PermissionError(f"{directory} belongs to another user")
    directory.chmod(0o700)
    if not os.access(directory, os.W_OK):
        raise PermissionError(f"{directory} is read-only")
    return directory


class Cache:
    """A disk cache that threads and processes can share. It creates no files until it is used.

    No process evicts an entry while a `Cache` object that has used it is alive.

    Args:
        root: The cache's root directory. The default is $SEMDRAFT_CACHE, or else `semdraft-tf` in
            $XDG_CACHE_HOME or ~/.cache.

    Raises:
        InputError: $SEMDRAFT_CACHE_SIZE_GB is not a non-negative number.
    """

    def __init__(self, root: str | Path | None = None) -> None:
        self._root = root or os.environ.get("SEMDRAFT_CACHE")
        self._max_bytes = read_size_limit()
        self._leases: list[Lease] = []

    @cached_property
    def directory(self) -> Path:
        """This user's subdirectory of the root, created on first access.

        If the default root is unusable, this is a temporary directory. An unusable root that the
        user chose raises InputError.
        """
        default_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "semdraft-tf")
        try:
            return _create_user_directory(Path(self._root or default_root).expanduser())
        except (OSError, RuntimeError) as error:
            message = f"cannot use the cache ({error}): set its directory with --cache"
            if self._root:
                raise InputError(message) from None
        # Cluster jobs often have no writable home directory, and must still train.
        logger.warning(f"Using a temporary directory, since this run {message}")
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="semdraft-")
        return Path(self._temporary_directory.name)

    @cached_property
    def _lease(self) -> Lease:
        # Racing threads can each create a lease, and all of them must stay alive.
        self._leases.append(lease := Lease(self.directory))
        return lease

    @contextlib.contextmanager
    def lock_entry(self, kind: str, key: Any) -> Iterator[Path]:
        """Yield the directory for `key` under an exclusive lock, released if the process dies."""
        name = hashlib.sha256(json.dumps([_FORMAT_VERSION, __version__, key]).encode()).hexdigest()
        directory = self.directory / f"{kind}-{name[:32]}"
        self._lease.add_entry(directory)
        with (directory / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                logger.info(f"Waiting for another process to prepare the {kind}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield directory

    def get_or_build(self, kind: str, key: Any, build_entry: Callable[[Path], object]) -> Path:
        """Return the directory of an entry, and build it first if it is missing or corrupt.

        Args:
            kind: The type of the entry, in lowercase letters, such as "tokens".
            key: A JSON value that identifies all inputs of the entry.
            build_entry: Writes the entry's files into the empty directory that it is given.
        """
        if kind == "download":  # a corpus reopens its files by path, after this object is freed
            _process_leases.add(self._lease)
        with self.lock_entry(kind, key) as directory:
            entry = directory / "entry"
            if _is_valid_entry(entry):
                return entry
            if entry.exists():
                logger.warning(f"{entry} does not match its checksums: rebuilding it")
                shutil.rmtree(entry)
            remove_staging_directories(directory)
            with write_atomically(entry) as staging_directory:
                staging_directory.mkdir()
                build_entry(staging_directory)
                checksums = _compute_checksums(staging_directory)
                (staging_directory / _CHECKSUMS_FILENAME).write_bytes(checksums)
        evict_entries(self.directory, self._max_bytes)
        return entry


@contextlib.contextmanager
def open_entry(
    cache: Cache | None, kind: str, key: Any, build_entry: Callable[[Path], object]
) -> Iterator[Path]:
    """Yield the result of `Cache.get_or_build` or, without `cache`, a temporary entry."""
    if cache:
        yield cache.get_or_build(kind, key, build_entry)
        return
    with tempfile.TemporaryDirectory() as directory:
        build_entry(Path(directory))
        yield Path(directory)
