"""Device reporting and GPU defaults, with a simulated PCI bus, nvidia-smi and device list."""

import logging
import os

import pytest
import tensorflow as tf

from semdraft_tf import InputError
from semdraft_tf.runs.cluster import Cluster
from semdraft_tf.tf_utils import hardware

GROWTH_VARIABLE = "TF_FORCE_GPU_ALLOW_GROWTH"


@pytest.fixture(autouse=True)
def simulated_machine(tmp_path, monkeypatch, caplog):
    """Simulates no GPU until a test adds files to `tmp_path`."""
    tf.config.list_physical_devices()  # TensorFlow enumerates devices once, while GPUs are hidden.
    (tmp_path / "pci").mkdir()
    monkeypatch.setattr(hardware, "_PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    caplog.set_level(logging.INFO, "semdraft_tf")
    hardware.log_device.cache_clear()


def add_pci_device(directory, vendor, device_class):
    device = directory / "pci" / f"{vendor}-{device_class}"
    device.mkdir()
    (device / "vendor").write_text(f"{vendor}\n")
    (device / "class").write_text(f"{device_class}\n")


def test_log_device_without_nvidia_gpu_logs_cpu_once(tmp_path, caplog):
    add_pci_device(tmp_path, "0x8086", "0x030000")  # Another vendor's GPU
    add_pci_device(tmp_path, "0x10de", "0x060400")  # An NVIDIA bridge
    hardware.log_device()
    hardware.log_device()
    assert caplog.messages == ["Device: CPU"]


@pytest.mark.parametrize("listed_by", ["pci", "nvidia-smi"])
def test_unusable_gpu_warns_and_rejects_devices(tmp_path, monkeypatch, caplog, listed_by):
    if listed_by == "pci":
        add_pci_device(tmp_path, "0x10de", "0x030200")
    else:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA T4'\n")
        (tmp_path / "nvidia-smi").chmod(0o700)
    hardware.log_device()
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "gpu extra" in caplog.text
    with pytest.raises(InputError, match=r"--devices is 2: .* gpu extra"):
        Cluster(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert not hardware.has_unusable_gpu()


@pytest.mark.parametrize(
    ("variable", "growth", "logical_devices", "expected"),
    [
        (None, None, None, "true"),
        ("false", None, None, "false"),
        (None, False, None, None),
        (None, None, [tf.config.LogicalDeviceConfiguration(memory_limit=1024)], None),
    ],
)
def test_memory_growth_is_enabled_unless_the_user_has_chosen(
    monkeypatch, variable, growth, logical_devices, expected
):
    monkeypatch.setattr(os, "environ", {GROWTH_VARIABLE: variable} if variable else {})
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU:0"])
    monkeypatch.setattr(tf.config.experimental, "get_memory_growth", lambda gpu: growth)
    monkeypatch.setattr(tf.config, "get_logical_device_configuration", lambda gpu: logical_devices)
    hardware.configure_tensorflow()
    assert os.environ.get(GROWTH_VARIABLE) == expected
