"""The small trained runs in tests/trained_runs, and the commands that train them."""

import shutil
import tarfile
from pathlib import Path

from processes import format_flags
from synthetic_media import write_backbone_preset, write_image, write_media_corpus, write_recording

ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "trained_runs"

_COMMON = {"encoder_layers": 1, "decoder_layers": 1, "learning_rate": 0.01, "dropout": 0}
_COMMON |= {"precision": "float32"}
_TEXT = _COMMON | {"width": 64, "filter_size": 128}
_DECODER = _TEXT | {"steps": 700, "save_every": 700, "word_drop": 0}
_MEDIA = _COMMON | {"width": 32, "heads": 2, "filter_size": 64, "vocabulary_size": 330}
_MEDIA |= {"decoder": "two-target", "steps": 400, "batch_tokens": 400, "batch_shapes": 1}
RUN_SETTINGS = {
    "l2r": _TEXT | {"decoder_layers": 2, "steps": 1200, "save_every": 400},
    "r2l": _DECODER | {"decoder": "r2l", "draft": "none"},
    "bidirectional": _DECODER | {"decoder": "bidirectional"},
    "middle": _DECODER | {"decoder": "middle", "draft": "none"},
    "two-target": _DECODER | {"decoder": "two-target", "wait": 1},
    "speech": _MEDIA | {"source": "speech", "accumulate": 2, "batch_tokens": 200, "max_length": 40},
    "image": _MEDIA | {"source": "image", "draft": "none", "max_length": 20},
}


def train_run(name, directory, run_command):
    """Train the run `name` by calling `run_command(*arguments)`. Returns its run directory.

    Text runs use the demo corpus. The image run's backbone preset is deleted after training.
    """
    flags, preset = format_flags(**RUN_SETTINGS[name]), directory / "preset"
    if name == "speech":
        flags += ["--train", *write_media_corpus(directory, "train", 200, write_recording)]
    if name == "image":
        write_backbone_preset(preset)
        flags += ["--train", *write_media_corpus(directory, "train", 100, write_image)]
        flags += ["--backbone", preset]
    run_command("train", *flags, "--out", directory / name)
    shutil.rmtree(preset, ignore_errors=True)
    return directory / name


def extract_run(name, directory):
    """Extract the stored run `name` into `directory`. Returns its run directory."""
    with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(directory)
    return directory / name
