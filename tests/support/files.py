"""Writing corpora, and inspecting directories and run directories."""

import json
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def write_corpus(directory, corpus, name="train"):
    """Write one file for each column of `corpus`. Returns their paths."""
    languages = ("en", "de", "fr")
    columns = corpus.columns()
    paths = [directory / f"{name}.{language}" for language in languages[: len(columns)]]
    for path, column in zip(paths, columns, strict=True):
        path.write_text("\n".join(column) + "\n", encoding="utf-8")
    return paths


def snapshot_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_checkpoint_path(run, step):
    return run / "checkpoints" / f"step-{step}.keras"


def list_checkpoint_steps(run):
    """Return the steps of the checkpoints in the run directory `run`, in ascending order."""
    paths = run.glob("checkpoints/step-*.keras")
    return sorted(int(path.stem.removeprefix("step-")) for path in paths)


def read_history(run):
    return json.loads((run / "checkpoints" / "history.json").read_text())


def copy_run_at_step(run, destination, step):
    """Copy the run directory `run` without the checkpoints after `step`. Returns the copy."""
    shutil.copytree(run, destination)
    for later_step in list_checkpoint_steps(destination):
        if later_step > step:
            get_checkpoint_path(destination, later_step).unlink()
    return destination
