"""Run directories and `.keras` files of released formats load, translate and resume."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest

from semdraft_tf import load

FORMAT_4_CASES = ["text", "bidirectional", "middle", "two-target", "speech", "image"]
CASES = [(4, case) for case in FORMAT_4_CASES] + [(5, "image"), (6, "text")]


def extract_archive(version, directory):
    with tarfile.open(Path(__file__).parent / f"stored/format-{version}.tar.xz") as archive:
        archive.extractall(directory)


def contains_bytes(content, substring):
    """Search `content` and, if it is a ZIP archive, its members recursively."""
    if substring in content or not content.startswith(b"PK"):
        return substring in content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return any(contains_bytes(archive.read(name), substring) for name in archive.namelist())


def find_backbone_paths(directory):
    """Return the files under `directory` that contain the image case's --backbone."""
    files = filter(Path.is_file, Path(directory).rglob("*"))
    return [file for file in files if contains_bytes(file.read_bytes(), b"small-vgg")]


@pytest.fixture(params=CASES, ids="{0[0]}-{0[1]}".format)
def expected(request, tmp_path, monkeypatch, eager_functions):
    """Changes into a case that programs/write_stored_runs.py wrote. Returns its expected.json."""
    version, case = request.param
    extract_archive(version, tmp_path)
    monkeypatch.chdir(tmp_path / case)
    return json.loads(Path("expected.json").read_text())


def test_stored_model_reproduces_log_probabilities_and_translations(expected):
    batch = dict(np.load("batch.npz"))
    for model in (load("run/checkpoints/step-300.keras"), keras.models.load_model("model.keras")):
        log_probabilities = -np.array(model(batch)["nll"])
        np.testing.assert_allclose(log_probabilities, expected["log_probabilities"], rtol=1e-5)
    hypotheses = [best for (best,) in model.translate_n_best(expected["sources"], 1)]
    assert json.loads(json.dumps(hypotheses)) == [
        [text, pytest.approx(score, abs=1e-4)] for text, score in expected["hypotheses"]
    ]


def read_stored_arrays(path):
    """Return each dataset of a `.keras` archive by its HDF5 path."""
    arrays = {}
    with zipfile.ZipFile(path) as archive, h5py.File(archive.open("model.weights.h5")) as file:
        file.visititems(lambda name, x: arrays.update({name: x[()]} if hasattr(x, "shape") else {}))
    return arrays


def test_saving_again_keeps_weight_paths_and_optimizer_state(expected):
    model = load(path := "run/checkpoints/step-300.keras", compile=True)
    model.save("saved.keras")
    np.testing.assert_equal(read_stored_arrays("saved.keras"), read_stored_arrays(path))


def test_stored_run_resumes_under_original_command(expected, command, caplog):
    command("train", *expected["flags"])
    assert "Continuing from step 300" in caplog.text
    validation = json.loads(Path("run/checkpoints/history.json").read_text())[-1]
    for name in ("step", "loss", "val_perplexity", "val_bleu", "learning_rate"):
        assert validation[name] == pytest.approx(expected["last_validation"][name], rel=1e-3), name
    assert load("run").config.model == load("model.keras").config.model
    assert find_backbone_paths("run") == []


@pytest.mark.parametrize(("version", "file_count"), [(4, 2), (5, 0)])
def test_saved_and_averaged_models_omit_backbone_path(tmp_path, command, version, file_count):
    extract_archive(version, tmp_path)
    assert len(find_backbone_paths(tmp_path / "image/run")) == file_count
    files = tmp_path / "image/model.keras", tmp_path / "image/run/checkpoints/step-300.keras"
    command("average", *files, "--to", tmp_path / "output/average.keras")
    keras.models.load_model(files[0]).save(tmp_path / "output/saved.keras")
    assert find_backbone_paths(tmp_path / "output") == []


@pytest.mark.parametrize(
    ("version", "more_flags"), [(1, ""), (2, "--ema 0.9"), (3, "--both-directions 0.5")]
)
def test_formats_1_to_3_translate_and_resume(tmp_path, command, caplog, version, more_flags):
    extract_archive(version, tmp_path)
    model = load(tmp_path / "run")
    for source, (text, score) in json.loads((tmp_path / "translations.json").read_text()).items():
        assert model.translate_n_best([source], 1, beam=1) == [[(text, pytest.approx(score, 1e-4))]]
    flags = (
        "--width 8 --heads 2 --filter-size 8 --encoder-layers 1 --decoder-layers 1 --steps 310 "
        "--vocabulary-size 400 --save-every 300 --batch-shapes 1 --learning-rate 0.02 "
        f"--precision float32 {more_flags}"
    )
    command("train", "--out", tmp_path / "run", *flags.split())
    assert "Continuing from step 300" in caplog.text
    last_checkpoint = tmp_path / "run/checkpoints/step-310.keras"
    assert load(last_checkpoint, compile=True).optimizer.iterations.numpy() == 310
