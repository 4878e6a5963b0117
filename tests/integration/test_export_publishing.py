"""An export appears complete and verified in a new directory, or not at all."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf
from files import snapshot_files

from semdraft_tf import InputError
from semdraft_tf.storage.export_versions import write_next_version

pytestmark = pytest.mark.xdist_group("export")


def test_export_to_full_disk_raises_and_leaves_no_file(one_token_model, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", raise_disk_full)
    with pytest.raises(InputError, match="nothing was exported: No space"):
        one_token_model.export(tmp_path / "1")
    assert not list(tmp_path.iterdir())


def test_export_to_existing_directory_raises_and_changes_nothing(demo_model, demo_export):
    before = snapshot_files(demo_export)
    with pytest.raises(InputError, match="exists already"):
        demo_model.export(demo_export)
    assert snapshot_files(demo_export) == before


def test_export_that_differs_from_model_is_not_published(one_token_model, tmp_path, monkeypatch):
    table = one_token_model.embedding.table
    save, original_values = tf.saved_model.save, table.numpy()

    def save_other_weights(*arguments):
        table.assign(original_values[::-1])
        save(*arguments)
        table.assign(original_values)

    monkeypatch.setattr(tf.saved_model, "save", save_other_weights)
    with pytest.raises(InputError, match="nothing was exported: in a new session, serving_default"):
        write_next_version(tmp_path, functools.partial(one_token_model.export, n_best=1))
    assert not list(tmp_path.iterdir())


def test_concurrent_writers_each_publish_one_complete_version(tmp_path, monkeypatch):
    writer_count = 6
    barrier, rename = threading.Barrier(writer_count, timeout=60), Path.rename

    def rename_after_all_choose_version_1(directory, version):
        if version.name == "1":
            barrier.wait()
        return rename(directory, version)

    def write_version(name, directory):
        directory.mkdir()
        (directory / "writer").write_text(name)
        assert not list(tmp_path.glob("[0-9]*"))

    monkeypatch.setattr(Path, "rename", rename_after_all_choose_version_1)
    names = [f"writer {index}" for index in range(writer_count)]
    with ThreadPoolExecutor(writer_count) as pool:
        writers = (functools.partial(write_version, name) for name in names)
        futures = [pool.submit(write_next_version, tmp_path, writer) for writer in writers]
    assert [(future.result() / "writer").read_text() for future in futures] == names
    assert sorted(entry.name for entry in tmp_path.iterdir()) == list("123456")
