"""The devices and workers that train one run."""

import contextlib
import functools
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from semdraft_tf.common.errors import InputError
from semdraft_tf.tf_utils import hardware

logger = logging.getLogger(__name__)


def _count_workers() -> int:
    """Return the number of chief and worker tasks in TF_CONFIG, or 0 if it is unset."""
    try:
        tasks = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return sum(len(tasks.get(task_type, [])) for task_type in ("chief", "worker"))
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"TF_CONFIG does not describe a cluster: {error}") from None


def _select_local_devices(count: int) -> list[str]:
    """Return the names of `count` GPUs or, if there is no GPU, of `count` logical CPU devices."""
    if hardware.has_unusable_gpu():
        raise InputError(f"--devices is {count}: {hardware.UNUSABLE_GPU_MESSAGE}")
    if not hardware.has_gpu():
        logger.warning(
            f"Warning: no GPU is visible, so --devices {count} splits the CPU into {count} logical "
            f"devices. That adds no compute: --accumulate {count} gives the same updates"
        )
        cpu = tf.config.list_physical_devices("CPU")[0]
        logical_configs = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, logical_configs)
    devices = tf.config.list_logical_devices("GPU" if hardware.has_gpu() else "CPU")
    if len(devices) < count:
        raise InputError(f"--devices is {count}, but the visible device count is {len(devices)}")
    return [device.name for device in devices[:count]]


class Cluster:
    """A distribution strategy, and collective operations between its workers.

    Create it before TensorFlow runs any op. Every worker must call its methods in the same order.

    Args:
        device_count: the number of local devices. It must be 1 if TF_CONFIG lists several workers,
            since each then uses all its GPUs.

    Attributes:
        strategy: the `tf.distribute` strategy.
        replica_count: the number of devices over all workers.
        is_chief: whether this worker writes the run directory.
    """

    def __init__(self, device_count: int) -> None:
        hardware.configure_tensorflow()
        self._is_multi_worker = _count_workers() > 1
        if self._is_multi_worker:
            if device_count > 1:
                raise InputError("with TF_CONFIG each worker uses all its GPUs: omit --devices")
            logger.info("Waiting for the other workers in TF_CONFIG")
            try:
                self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            except ValueError as error:
                raise InputError(f"TF_CONFIG cannot be used: {error}") from None
        elif device_count > 1:
            self.strategy = tf.distribute.MirroredStrategy(_select_local_devices(device_count))
        else:
            self.strategy = tf.distribute.get_strategy()
            if (count := len(tf.config.list_physical_devices("GPU"))) > 1:
                logger.info(f"Using one of {count} GPUs; --devices {count} would use them all")
        self.replica_count: int = self.strategy.num_replicas_in_sync
        self.is_chief = not self._is_multi_worker or self.strategy.extended.should_checkpoint

    @contextlib.contextmanager
    def report_worker_failure(self) -> Iterator[None]:
        """Convert the TensorFlow errors that a failed worker causes into `InputError`."""
        try:
            yield
        except tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError:
            if not self._is_multi_worker:
                raise
            raise InputError("another worker has stopped: restart all workers to resume") from None

    def _gather_integers(self, value: int) -> list[int]:
        """Return the `value` of every replica of every worker."""
        if not self._is_multi_worker:
            return [value]
        local_values = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant([value], tf.int64)
        )
        return self.strategy.gather(local_values, axis=0).numpy().tolist()

    def is_true_on_any_worker(self, flag: bool) -> bool:
        """Return whether any worker passed True. It blocks until every worker has called it."""
        return any(self._gather_integers(flag))

    def is_equal_on_all_workers(self, value: Any) -> bool:
        """Return whether every worker passed the same JSON-serializable `value`."""
        digest = hashlib.sha256(json.dumps(value).encode()).digest()
        return len(set(self._gather_integers(int.from_bytes(digest[:7])))) == 1


@functools.cache
def get_process_cluster(device_count: int) -> Cluster:
    """Return this process's `Cluster`. A second strategy would reuse the first's collectives."""
    return Cluster(device_count)
