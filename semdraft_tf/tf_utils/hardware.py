"""Device, precision and thread defaults for this machine."""

import contextlib
import functools
import logging
import os
import subprocess
from pathlib import Path

import tensorflow as tf

logger = logging.getLogger(__name__)

_FEW_CORES = 4
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR_ID, _DISPLAY_CLASS_PREFIX = "0x10de", "0x03"
_NVIDIA_SMI_TIMEOUT_SECONDS = 10

UNUSABLE_GPU_MESSAGE = (
    "this machine has an NVIDIA GPU, but TensorFlow cannot use it. Install the CUDA libraries with "
    'the gpu extra (pip install ".[gpu]" in a clone) and check the driver with nvidia-smi, or set '
    "CUDA_VISIBLE_DEVICES=-1 to choose the CPU"
)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def has_unusable_gpu() -> bool:
    """Whether TensorFlow finds no GPU, although there is an NVIDIA card that is not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and not tf.config.list_physical_devices("GPU") and _has_nvidia_card()


def _has_nvidia_card() -> bool:
    """The PCI bus lists a card that has no driver. Under WSL, only nvidia-smi lists it."""
    with contextlib.suppress(OSError):
        for device in _PCI_DEVICES.iterdir():
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == _NVIDIA_VENDOR_ID and kind.startswith(_DISPLAY_CLASS_PREFIX):
                return True
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.check_output(
            ["nvidia-smi", "-L"], stderr=subprocess.DEVNULL, timeout=_NVIDIA_SMI_TIMEOUT_SECONDS
        )
        return b"GPU" in listing
    return False


@functools.cache
def log_device() -> None:
    """Log once per process whether models run on a GPU, with a warning if one is unusable."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        names = {gpu.get("device_name", "unknown model") for gpu in details}
        logger.info(f"Device: GPU ({', '.join(sorted(names))})")
    elif has_unusable_gpu():
        logger.warning(f"Warning: running on the CPU: {UNUSABLE_GPU_MESSAGE}")
    else:
        logger.info("Device: CPU")


def has_bfloat16() -> bool:
    """Whether matrix products are faster in bfloat16 here."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0,)) >= (8,) for gpu in details)
    cpu = Path("/proc/cpuinfo")
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return onednn and cpu.exists() and "avx512_bf16" in cpu.read_text()


def configure_tensorflow() -> None:
    """Apply the process-wide defaults, which TensorFlow reads before it runs its first op."""
    _enable_memory_growth()
    limit_intra_op_threads()


def _enable_memory_growth() -> None:
    """Without it, TensorFlow reserves all GPU memory, and a second process gets none.

    The variable would override a choice made through `tf.config`, so then it is not set.
    """
    if not any(
        tf.config.experimental.get_memory_growth(gpu) is not None
        or tf.config.get_logical_device_configuration(gpu)
        for gpu in tf.config.list_physical_devices("GPU")
    ):
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def limit_intra_op_threads() -> None:
    """On few cores, splitting the batch is far faster than intra-op parallelism.

    TensorFlow takes this setting for the whole process, and only before it has run anything.
    A number of threads that the user has set is not changed.
    """
    thread_count = tf.config.threading.get_intra_op_parallelism_threads()
    if (
        thread_count
        or "TF_NUM_INTRAOP_THREADS" in os.environ
        or has_gpu()
        or count_cores() > _FEW_CORES
    ):
        return
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)


def count_parallel_parts() -> int:
    """Return the number of parts to split a batch into, so that every core has one."""
    one_thread = tf.config.threading.get_intra_op_parallelism_threads() == 1
    return min(count_cores(), _FEW_CORES) if one_thread and not has_gpu() else 1
