"""The training command, its run directory, and the error messages of all commands."""

import json
import re
import resource
import shutil
import zipfile

import numpy as np
import pytest
from files import list_checkpoint_steps, snapshot_files, write_corpus
from models import SMALL_SETTINGS
from processes import get_stdout, run_python, run_semdraft

from semdraft_tf import Config, Corpus, InputError, demo_corpus, load
from semdraft_tf.runs.stopping import should_stop_early
from semdraft_tf.storage.checkpoints import CheckpointStore
from semdraft_tf.storage.run_directory import resolve_model_path


@pytest.fixture
def directory(tmp_path):
    write_corpus(tmp_path, demo_corpus("valid"))
    (tmp_path / "short.de").write_text("Ein Hund.\n")
    settings = SMALL_SETTINGS | {"train": ["train.en", "train.de"], "vocabulary_size": 400}
    settings |= {"batch_tokens": 400, "batch_shapes": 1, "decoder_layers": 1, "steps": 999}
    (tmp_path / "small.yaml").write_text(json.dumps(settings))
    (tmp_path / "typo.yaml").write_text("step: 5\n")
    return tmp_path


TRAIN = ["train", "--train", "train.en", "train.de", "--out", "run"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--train", "train.en", "none.de", "--out", "run"], "cannot read none.de"),
        (["train", "--train", "train.en", "short.de", "--out", "run"], "has 200, short.de has 1"),
        ([*TRAIN, "--valid", "train.en", "short.de"], "short.de has 1"),
        ([*TRAIN, "--stesp", "5"], "--stesp"),
        ([*TRAIN, "--steps", "-5"], "steps must be"),
        ([*TRAIN, "--draft", "big"], "invalid choice"),
        ([*TRAIN, "--encoding", "utf-9"], "not a text encoding"),
        ([*TRAIN, "--config", "typo.yaml"], "typo.yaml: there is no setting 'step'"),
        ([*TRAIN, "--config", "none.yaml"], "none.yaml"),
        ([*TRAIN[:-1], "."], "not a run directory"),
        ([*TRAIN[:-1], "short.de"], "not a run directory"),
        (TRAIN[:-2], "give --out"),
        ([*TRAIN, "--fine-tune", "nowhere"], "nowhere does not exist"),
        (["average", ".", "--to", "mean.keras"], "neither a run directory nor"),
        (["average", "a.keras", "b.keras", "--to", "short.de"], "must be a new file"),
        (["translate", "nowhere"], "nowhere does not exist"),
        (["translate", "."], "neither a run directory nor"),
        (["translate", ".", "--n-best", "5"], "cannot be more than beam"),
        (["evaluate", ".", "--beam", "0"], "beam must be"),
        (["export", "nowhere", "--to", "out"], "nowhere does not exist"),
    ],
)
def test_invalid_command_prints_one_error_and_writes_nothing(directory, arguments, message):
    before = snapshot_files(directory)
    result = run_semdraft(*arguments, cwd=directory)
    assert result.returncode != 0
    assert result.stdout == b""
    *notes, error = result.stderr.decode().splitlines()
    assert message in error
    assert all(note.startswith("Holding out") for note in notes)
    assert snapshot_files(directory) == before


@pytest.mark.parametrize("command", ["train", "evaluate", "translate", "average", "export"])
def test_help_imports_no_tensorflow(command):
    result = run_python("-X", "importtime", "-m", "semdraft_tf", command, "--help")
    assert f"semdraft {command}" in get_stdout(result)
    assert not re.search(rb"tensorflow|keras|numpy", result.stderr)


def test_diverging_run_stops_without_checkpoint(directory):
    arguments = ["--config", "small.yaml", "--learning-rate", "1e30", "--out", "run"]
    result = run_semdraft("train", *arguments, cwd=directory)
    assert result.returncode == 1
    assert b"the loss became" in result.stderr
    assert not list(directory.rglob("*.keras"))


def test_load_skips_damaged_checkpoint_and_rejects_newer_format(demo_run, tmp_path, caplog):
    run = shutil.copytree(demo_run, tmp_path / "moved")
    best = resolve_model_path(run)
    content = bytearray(best.read_bytes())
    content[len(content) // 2] ^= 1  # a bit of the weights
    best.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load(best)
    assert load(run).translate(["A dog."])
    assert f"skipping {best}" in caplog.text

    newer = tmp_path / "newer.keras"
    with zipfile.ZipFile(resolve_model_path(run)) as old, zipfile.ZipFile(newer, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'"format": \d+', b'"format": 99', old.read(name)))
    (run / "run.json").write_text('{"format": 99}')
    for path in (newer, run):
        with pytest.raises(InputError, match="format 99"):
            load(path)


@pytest.mark.parametrize(("average_bleu", "best"), [(7.0, "average"), (6.0, "step-2")])
def test_best_checkpoint_has_highest_validation_bleu(demo_run, tmp_path, average_bleu, best):
    checkpoints = CheckpointStore(tmp_path)
    for step, score in enumerate([5.0, 6.0, 4.0, 3.0, 2.0], 1):
        for file in (checkpoints.get_step_path(step), checkpoints.average_path):
            shutil.copy(resolve_model_path(demo_run), file)
        extra = {"val_bleu_of_average": average_bleu} if step == 4 else {}
        checkpoints.append_validation({"step": step, "val_bleu": score, **extra}, keep=2)
    assert checkpoints.list_steps() == [5, 4, 2]
    assert checkpoints.find_best_path().stem == best


def test_early_stopping_counts_only_validations_after_warmup_schedules():
    config = Config().replace(patience=2, warmup_steps=1, kl_steps=2, generator_steps=2)
    history = [{"step": n, "val_bleu": x} for n, x in enumerate([9, 8, 7, 5, 6, 6, 4], 1)]
    assert [should_stop_early(config, history[:n]) for n in range(8)] == [False] * 7 + [True]
    assert should_stop_early(config.replace(draft="none"), history[:3])
    assert not should_stop_early(config.replace(patience=0), history)


@pytest.mark.slow
def test_early_stopped_run_resumes_only_with_larger_patience(directory):
    arguments = ["train", "--config", "small.yaml", "--out", "run", "--learning-rate", "0"]
    arguments += ["--warmup-steps", "1", "--kl-steps", "1", "--save-every", "2", "--patience"]
    for patience, last_step, message in [(2, 6, "stopping"), (2, 6, "larger --"), (3, 8, "Cont")]:
        assert message in run_semdraft(*arguments, patience, cwd=directory).stderr.decode()
        assert list_checkpoint_steps(directory / "run")[-1] == last_step


def test_fine_tuning_starts_from_source_run_and_learns_new_data(demo_run, demo_model, tmp_path):
    """The new data changes only the final punctuation, so the rest comes from the source run."""
    pairs = {
        split: [(source, target[:-1] + "!") for source, target in demo_corpus(split)]
        for split in ("valid", "test")
    }
    files = write_corpus(tmp_path, Corpus.from_pairs(pairs["valid"]))
    arguments = ["train", "--fine-tune", demo_run, "--train", *files, "--out", tmp_path / "new"]
    assert b"fine-tuning keeps width" in run_semdraft(*arguments, "--width", "32").stderr
    before = snapshot_files(demo_run)
    get_stdout(run_semdraft(*arguments))
    assert snapshot_files(demo_run) == before
    model = load(tmp_path / "new")
    assert model.vocabulary.proto == demo_model.vocabulary.proto
    assert model.steps_taken <= demo_model.steps_taken // 10
    sources, references = zip(*pairs["test"], strict=True)
    assert np.mean(np.array(model.translate(sources)) == references) > 0.9


@pytest.mark.parametrize(
    ("arguments", "character_count", "message"),
    [
        (["translate", "RUN", "--beam", "1000000000"], 0, "below 65"),
        (["translate", "RUN"], 50_000_000, "1,000,000 characters"),
        ([*TRAIN, "--max-length", "1000000"], 0, "below 1025"),
        ([*TRAIN, "--accumulate", "1000000"], 0, "below 1025"),
        ([*TRAIN, "--devices", "1000000"], 0, "from 1 to 64"),
        pytest.param(
            [*TRAIN, "--config", "small.yaml", "--width", "65536"],
            0,
            "out of memory",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["beam", "line", "max-length", "accumulate", "devices", "model"],
)
def test_value_over_limit_prints_error_without_traceback(
    directory, demo_run, arguments, character_count, message
):
    result = run_python(
        "-m",
        "semdraft_tf",
        *(demo_run if argument == "RUN" else argument for argument in arguments),
        stdin=b"a" * character_count,
        cwd=directory,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert result.returncode == 1
    assert message in result.stderr.decode().splitlines()[-1]
    assert b"Traceback" not in result.stderr
