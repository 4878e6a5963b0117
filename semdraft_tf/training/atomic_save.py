"""Makes Keras's save methods, which truncate their destination first, safe on a full disk."""

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from semdraft_tf.common.atomic_files import write_atomically
from semdraft_tf.keras_internals import confirm_overwrite


class _NamedBuffer(io.BytesIO):
    """Keras's `save_weights` accepts a buffer, but checks the suffix of `str(filepath)`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def __str__(self) -> str:
        return self.name


def _save_through_memory(save: Callable[..., None], path: Path) -> None:
    """Build the HDF5 file in memory, since HDF5 can crash the process if a disk write fails."""
    buffer = _NamedBuffer(path.name)
    save(buffer)
    path.write_bytes(buffer.getbuffer())


def save_atomically(
    save: Callable[..., None], filepath: Any, overwrite: bool, in_memory: bool = False
) -> None:
    """Call `save(path)` in a temporary directory, then move each file that it wrote into place.

    There are several files with `zipped=False` or `max_shard_size`. None is replaced until all are
    written. A URL, such as gs://bucket/model.keras, is passed to `save` unchanged.
    With `in_memory`, `save` gets a buffer for a single HDF5 file in place of the path.
    """
    if not isinstance(filepath, str | os.PathLike) or "://" in str(filepath):
        save(filepath, overwrite=overwrite)
        return
    path = Path(filepath).absolute()
    if not overwrite and path.exists() and not confirm_overwrite(str(filepath)):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    parent = path if path.is_dir() else path.parent  # A directory may be a mount point.
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix=".partial-") as temporary_directory,
        contextlib.ExitStack() as replacements,
    ):
        if in_memory:
            _save_through_memory(save, Path(temporary_directory, path.name))
        else:
            save(Path(temporary_directory, path.name))
        for file in list(filter(Path.is_file, Path(temporary_directory).rglob("*"))):
            # As with a write in place, symbolic links and permissions are kept.
            destination = (path.parent / file.relative_to(temporary_directory)).resolve()
            if destination.exists():
                shutil.copymode(destination, file)
            file.move(replacements.enter_context(write_atomically(destination)))
