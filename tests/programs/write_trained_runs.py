"""Train the runs that the tests share, and write them to tests/trained_runs.

Usage: write_trained_runs.py [NAME ...]

The names are the keys of RUN_SETTINGS in tests/support/trained_runs.py; the default is all.
The checkpoints have no optimizer state, so these runs cannot be resumed.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

# As in the tests: a batch is then one part on any machine, which fixes the random draws.
os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1"}
sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import numpy as np
from trained_runs import ARCHIVE_DIRECTORY, RUN_SETTINGS, train_run

import semdraft_tf
from semdraft_tf.cli.main import main

# Weights that are multiples of this compress to about one byte each.
WEIGHT_RESOLUTION = 2**-7


def run_command(*arguments):
    assert main(list(map(str, arguments))) == 0


def shrink_run(run):
    """Keep only the last checkpoint and step 400, with rounded weights and no optimizer state."""
    shutil.rmtree(run / "logs")
    kept_steps = 400, RUN_SETTINGS[run.name]["steps"]
    for path in sorted(run.glob("checkpoints/*.keras")):
        if path.stem not in (f"step-{step}" for step in kept_steps):
            path.unlink()
            continue
        model = semdraft_tf.load(path)
        for weight in model.trainable_weights:
            weight.assign(np.round(weight.numpy() / WEIGHT_RESOLUTION) * WEIGHT_RESOLUTION)
        model.save(path)


if __name__ == "__main__":
    ARCHIVE_DIRECTORY.mkdir(exist_ok=True)
    for name in sys.argv[1:] or RUN_SETTINGS:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["SEMDRAFT_CACHE"] = f"{directory}/cache"
            run = train_run(name, Path(directory), run_command)
            shrink_run(run)
            with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz", "w:xz") as archive:
                archive.add(run, name)
