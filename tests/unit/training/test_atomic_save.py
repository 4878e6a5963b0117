"""`save` and `save_weights` over existing files."""

import errno
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from files import snapshot_files
from models import assert_same_weights, create_translator

SAVE_CALLS = [
    ("save", "model.keras", {}),
    ("save", "model", {"zipped": False}),
    ("save_weights", "model.weights.h5", {}),
    ("save_weights", "model.weights.json", {"max_shard_size": 4e-5}),
]


@pytest.fixture(scope="module")
def models(vocabulary):
    return [create_translator(vocabulary, seed=seed) for seed in (1, 2)]


@pytest.mark.parametrize(("method", "name", "options"), SAVE_CALLS)
def test_failed_save_keeps_existing_files(models, tmp_path, monkeypatch, method, name, options):
    def raise_disk_full(store):
        raise OSError(errno.ENOSPC, "No space left on device")

    old, new = models
    getattr(old, method)(tmp_path / name, **options)
    old_files = snapshot_files(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(new.embedding, "save_own_variables", raise_disk_full)
        with pytest.raises(OSError, match="No space left"):
            getattr(new, method)(tmp_path / name, **options)
    assert snapshot_files(tmp_path) == old_files

    getattr(new, method)(str(tmp_path / name), **options)
    assert snapshot_files(tmp_path).keys() == old_files.keys()
    loaded = create_translator(new.vocabulary, seed=3)
    if method == "save":
        loaded = keras.models.load_model(tmp_path / name)
    else:
        loaded.load_weights(tmp_path / name)
    assert_same_weights(loaded, new)


def test_save_keeps_symlink_and_mode_and_asks_before_overwriting(models, tmp_path, monkeypatch):
    target, link = tmp_path / "target", tmp_path / "model.keras"
    target.write_bytes(b"old")
    target.chmod(0o600)
    link.symlink_to(target)
    for answer in "ny":
        monkeypatch.setattr("builtins.input", lambda _, answer=answer: answer)
        models[0].save(link, overwrite=False)
        assert (target.read_bytes() == b"old") == (answer == "n")
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600


def test_save_passes_a_url_to_keras(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models[0].save("ram://models/model.keras")  # TensorFlow's in-memory file system
    assert tf.io.gfile.stat("ram://models/model.keras").length > 0
    assert not list(Path().iterdir())
