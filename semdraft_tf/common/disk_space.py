"""Conversion of full-disk errors from any library into `InputError`."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from semdraft_tf.common.errors import InputError

_FULL_DISK_REASONS = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)


@contextlib.contextmanager
def report_full_disk(path: Path) -> Iterator[None]:
    """Raise InputError, naming `path` and its mount point, if the block runs out of disk space.

    Only the message identifies that error: TensorFlow raises ResourceExhaustedError, as it does
    when it is out of memory, and h5py may raise RuntimeError.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = next((text for text in _FULL_DISK_REASONS if text in str(error)), None)
        if reason is None:
            raise
        resolved = path.resolve()
        mount_point = next(filter(os.path.ismount, (resolved, *resolved.parents)))
        raise InputError(
            f"cannot write {path}: {reason}. Free space on the disk mounted at {mount_point}, "
            "then repeat the command"
        ) from None
