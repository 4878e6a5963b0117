"""Write an archive for tests/compatibility/stored with the release that introduces a format.

Usage: write_stored_runs.py ARCHIVE.tar.xz [CASE ...]

Each case is a directory with:
    run/            a run directory, interrupted before its last checkpoint
    model.keras     that run's model, saved from Python
    batch.npz       token ids, and features in place of a speech or image source
    expected.json   the training flags, and the results that later releases must reproduce
"""

import contextlib
import json
import os
import random
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

# As in the tests: a batch is then one part on any machine, which fixes the dropout masks.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"

import numpy as np
import soundfile
from PIL import Image

import semdraft_tf
from semdraft_tf.cli.main import main

CHECKPOINT_STEP, LAST_STEP = 300, 305
COMMON_FLAGS = (
    "--out run --width 8 --heads 2 --filter-size 8 --encoder-layers 1 --decoder-layers 1 "
    f"--steps {LAST_STEP} --save-every {CHECKPOINT_STEP} --vocabulary-size 330 --batch-tokens 200 "
    "--batch-shapes 1 --learning-rate 0.02 --precision float32"
)
ONE_TARGET = "--train data/source data/en --valid data/source data/en"
TWO_TARGETS = "--train data/source data/en data/de --valid data/source data/en data/de"
CASE_FLAGS = {
    "text": ONE_TARGET,
    "bidirectional": f"{ONE_TARGET} --decoder bidirectional",
    "middle": f"{ONE_TARGET} --decoder middle",
    "two-target": f"{TWO_TARGETS} --decoder two-target --wait 2 --fusion gate",
    "speech": f"{TWO_TARGETS} --source speech --decoder two-target --max-length 40",
    "image": f"{ONE_TARGET} --source image --backbone presets/small-vgg --max-length 20",
}
# Each word in French, English and German, and the frequency of its tone in Hz.
WORDS = [
    ("rouge", "red", "rot", 300),
    ("vert", "green", "grün", 900),
    ("bleu", "blue", "blau", 2700),
]


def write_source(case, index, words):
    """Write the recording or picture of `words` if `case` has one. Returns the source line."""
    french, english, _, frequencies = zip(*words, strict=True)
    if case == "speech":
        time = np.arange(1200) / 8000
        tones = [np.sin(2 * np.pi * hertz * time) * (time < 0.1) / 2 for hertz in frequencies]
        soundfile.write(f"data/{index}.wav", np.concatenate(tones), 8000)
        return f"{index}.wav"
    if case == "image":
        picture = Image.new("RGB", (8 * len(words), 8))
        for position, color in enumerate(english):
            picture.paste(color, (8 * position, 0, 8 * position + 8, 8))
        picture.save(f"data/{index}.png")
        return f"{index}.png"
    return " ".join(french)


def write_corpus(case):
    Path("data").mkdir()
    generator, rows = random.Random(0), []
    for index in range(24):
        words = generator.choices(WORDS, k=generator.randint(4, 5))
        targets = (" ".join(word[column] for word in words) for column in (1, 2))
        rows.append((write_source(case, index, words), *targets))
    for name, column in zip(("source", "en", "de"), zip(*rows, strict=True), strict=True):
        Path("data", name).write_text("\n".join(column) + "\n", "utf-8")
    return rows


def write_backbone():
    import keras_hub

    backbone = keras_hub.models.VGGBackbone([1] * 3, [4] * 3, image_shape=(32, 32, 3))
    backbone.save_to_preset("presets/small-vgg")
    converter = keras_hub.layers.VGGImageConverter(scale=1 / 128, offset=-1)
    converter.save_to_preset("presets/small-vgg")


def interrupt_run():
    """Remove what the run wrote after CHECKPOINT_STEP. Returns its last validation."""
    history_file = Path("run/checkpoints/history.json")
    history = json.loads(history_file.read_text())
    kept_entries = [entry for entry in history if entry["step"] <= CHECKPOINT_STEP]
    history_file.write_text(json.dumps(kept_entries))
    for name in (f"step-{LAST_STEP}.keras", "average.keras"):
        Path("run/checkpoints", name).unlink()
    shutil.rmtree("run/logs")
    return history[-1]


def create_batch(model):
    """Random sequences of 6, 3 and 1 text tokens, each followed by the end token and padding."""
    generator, batch = np.random.default_rng(0), {}
    for side in ("source", "target", "second_target")[: 1 + model.config.model.target_count]:
        batch[side] = np.zeros((3, 7), "int32")
        for row, length in zip(batch[side], (6, 3, 1), strict=True):
            row[: length + 1] = [*generator.integers(264, len(model.vocabulary), length), 2]
    if model.extractor:
        batch["source"] = generator.normal(size=(3, 4, model.extractor.depth)).astype("float16")
    return batch


def write_case(case):
    rows = write_corpus(case)[:3]
    if case == "image":
        write_backbone()
    flags = f"{COMMON_FLAGS} {CASE_FLAGS[case]}".split()
    assert main(["train", *flags]) == 0
    shutil.rmtree("presets", ignore_errors=True)
    last_validation = interrupt_run()

    model = semdraft_tf.load(f"run/checkpoints/step-{CHECKPOINT_STEP}.keras")
    model.save("model.keras")
    batch = create_batch(model)
    np.savez("batch.npz", **batch)
    sources = [f"data/{row[0]}" if model.extractor else row[0] for row in rows]
    expected = {
        "flags": flags,
        "log_probabilities": (-np.array(model(batch)["nll"])).tolist(),
        "sources": sources,
        "hypotheses": [best for (best,) in model.translate_n_best(sources, 1)],
        "last_validation": last_validation,
    }
    Path("expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    archive_path, *cases = sys.argv[1:]
    with tarfile.open(archive_path, "w:xz") as archive:
        for case in cases or CASE_FLAGS:
            with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
                write_case(case)
                archive.add(".", case)
