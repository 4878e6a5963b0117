import errno
import os

import pytest
import tensorflow as tf

from semdraft_tf import InputError
from semdraft_tf.common.disk_space import report_full_disk


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        tf.errors.ResourceExhaustedError(None, None, "logs/events; No space left on device"),
    ],
)
def test_full_disk_error_names_path_and_mount_point(tmp_path, error):
    message = f"cannot write {tmp_path}/run: No space left on device.* disk mounted at /"
    with pytest.raises(InputError, match=message), report_full_disk(tmp_path / "run"):
        raise error


def test_out_of_memory_error_is_not_reported_as_full_disk(tmp_path):
    with pytest.raises(tf.errors.ResourceExhaustedError), report_full_disk(tmp_path):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")
