"""Runs that are killed, signaled, damaged or distributed end like an uninterrupted run."""

import contextlib
import functools
import json
import random
import resource
import shutil
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from files import (
    copy_run_at_step,
    get_checkpoint_path,
    list_checkpoint_steps,
    read_history,
    snapshot_files,
    write_corpus,
)
from models import SMALL_SETTINGS
from processes import (
    create_kill_hook,
    get_stdout,
    run_semdraft,
    start_semdraft,
    start_workers,
    wait_for_logs,
)

from semdraft_tf import demo_corpus, load

pytestmark = pytest.mark.xdist_group("resuming")

TRAIN = ["train", "--config", "small.yaml"]
STEP_COUNT, SAVE_INTERVAL = 22, 5
LONG_RUN_FLAGS = ["--steps", 410, "--save-every", 25]
ENDLESS_RUN_FLAGS = ["--steps", 100_000, "--save-every", 50_000]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("resuming")
    write_corpus(directory, demo_corpus("valid"))
    settings = SMALL_SETTINGS | {
        "train": ["train.en", "train.de"],
        "vocabulary_size": 400,
        "ema": 0.9,
    }
    settings |= {"batch_tokens": 400, "batch_shapes": 2, "decoder_layers": 1, "accumulate": 2}
    settings |= {"steps": STEP_COUNT, "save_every": SAVE_INTERVAL}
    settings |= {"precision": "float32", "clip_norm": 1}
    (directory / "small.yaml").write_text(json.dumps(settings))
    return directory


@pytest.fixture(scope="module")
def uninterrupted_run(directory):
    get_stdout(run_semdraft(*TRAIN, "--out", "uninterrupted", cwd=directory))
    return directory / "uninterrupted"


@pytest.fixture(scope="module")
def long_uninterrupted_run(directory):
    get_stdout(run_semdraft(*TRAIN, *LONG_RUN_FLAGS, "--out", "long", cwd=directory))
    return directory / "long"


def assert_same_run(run, expected_run, tolerance=0):
    steps = list_checkpoint_steps(run)
    assert steps == list_checkpoint_steps(expected_run)
    exact_metrics = [] if tolerance else ["val_bleu"]  # rounding can change a translation
    for name in ("step", "val_perplexity", "learning_rate", *exact_metrics):
        actual, expected = ([entry[name] for entry in read_history(x)] for x in (run, expected_run))
        assert actual == pytest.approx(expected, rel=tolerance)
    for filename in (f"step-{steps[-1]}.keras", "average.keras"):
        models = (load(x / "checkpoints" / filename) for x in (run, expected_run))
        for actual, expected in zip(*(model.weights for model in models), strict=True):
            # Adam amplifies rounding in the attention keys' biases, whose exact gradient is zero.
            if not tolerance or actual.name != "bias":
                np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=actual.path)
    assert not list(run.rglob(".partial*"))


def copy_with_truncated_checkpoint(run, destination):
    shutil.copytree(run, destination)
    latest = get_checkpoint_path(destination, list_checkpoint_steps(run)[-1])
    latest.write_bytes(latest.read_bytes()[:-1000])
    return destination


def test_resume_after_sigkill_at_each_write_stage_matches_uninterrupted_run(
    directory, uninterrupted_run
):
    kill_hooks = [
        create_kill_hook("os.rename", "run.json"),
        create_kill_hook("os.rename", "vocabulary.model"),
        create_kill_hook("os.rename", "checkpoints/step-5.keras"),
        create_kill_hook("os.rename", "checkpoints/step-5.keras", after=True),
        create_kill_hook("os.rename", "checkpoints/history.json"),
        create_kill_hook("os.remove", "checkpoints/step-*.keras"),
        create_kill_hook("os.rename", "checkpoints/average.keras", after=True),
    ]
    results = [
        run_semdraft(*TRAIN, "--out", "killed", cwd=directory, setup=hook)
        for hook in (*kill_hooks, None)
    ]
    assert [result.returncode for result in results] == [-signal.SIGKILL] * len(kill_hooks) + [0]
    assert b"Continuing from step" in results[-1].stderr
    assert_same_run(directory / "killed", uninterrupted_run)


@pytest.mark.slow
def test_resume_after_20_random_sigkills_matches_uninterrupted_run(
    directory, long_uninterrupted_run
):
    arguments, generator = [*TRAIN, *LONG_RUN_FLAGS, "--out", "random-kills"], random.Random(0)
    for attempt in range(20):
        with start_semdraft(*arguments, cwd=directory) as training:
            # Even attempts are killed during startup; odd ones in training, saving or validation.
            if attempt % 2:
                training.wait_for_log_line("validation perplexity" if attempt == 5 else " loss ")
            time.sleep(generator.uniform(0, 0.5))
            training.send_signal(signal.SIGKILL)
            wait_for_logs([training], -signal.SIGKILL)
    result = run_semdraft(*arguments, cwd=directory)
    assert result.returncode == 0
    assert b"Continuing from step" in result.stderr
    assert_same_run(directory / "random-kills", long_uninterrupted_run)


def test_run_keeps_best_and_last_three_checkpoints(uninterrupted_run):
    history = read_history(uninterrupted_run)
    steps = [*range(SAVE_INTERVAL, STEP_COUNT, SAVE_INTERVAL), STEP_COUNT]
    assert [entry["step"] for entry in history] == steps
    best = max(history, key=lambda entry: (entry["val_bleu"], entry["step"]))
    assert set(list_checkpoint_steps(uninterrupted_run)) == {best["step"], *steps[-3:]}


def stop_with_signal(directory, run, signal_number):
    """Train into `run` until the first step is logged, then assert that the signal saves it."""
    arguments = [*TRAIN, *ENDLESS_RUN_FLAGS, "--out", run]
    previous_step = max(list_checkpoint_steps(run), default=0)
    with start_semdraft(*arguments, cwd=directory) as training:
        assert training.wait_for_log_line(" loss ").startswith(f"step {previous_step + 1}/")
        assert b"another process is training" in run_semdraft(*arguments, cwd=directory).stderr
        training.send_signal(signal_number)
        (log,) = wait_for_logs([training], 128 + signal_number)
    saved_step = list_checkpoint_steps(run)[-1]
    assert saved_step > previous_step
    assert f"Saved step {saved_step:,}" in log
    assert load(run).steps_taken == saved_step


@pytest.fixture(scope="module")
def terminated_run(directory):
    stop_with_signal(directory, directory / "terminated", signal.SIGTERM)
    return directory / "terminated"


def test_signal_saves_checkpoint_and_second_process_is_rejected(directory, terminated_run):
    run = shutil.copytree(terminated_run, directory / "interrupted")
    stop_with_signal(directory, run, signal.SIGINT)


@pytest.mark.slow
def test_resume_after_truncated_checkpoint_and_full_disk_matches_uninterrupted_run(
    directory, uninterrupted_run
):
    run = copy_with_truncated_checkpoint(uninterrupted_run, directory / "truncated")
    limit = get_checkpoint_path(uninterrupted_run, STEP_COUNT).stat().st_size - 2000
    limit_file_size = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    failed = run_semdraft(*TRAIN, "--out", run, cwd=directory, setup=limit_file_size)
    log = failed.stderr.decode()
    assert failed.returncode == 1
    assert log.count(f"step-{STEP_COUNT}.keras, which is damaged") == 1
    assert "cannot write" in log.splitlines()[-1]
    assert "Traceback" not in log

    result = run_semdraft(*TRAIN, "--out", run, cwd=directory)
    assert b"Continuing from step 20" in result.stderr
    assert_same_run(run, uninterrupted_run)


def test_resume_with_other_batch_count_is_rejected(directory, uninterrupted_run):
    run = copy_with_truncated_checkpoint(uninterrupted_run, directory / "batch-count")
    result = run_semdraft(*TRAIN, "--out", run, "--devices", 2, cwd=directory)
    assert b"takes 2 batches an update, not 4" in result.stderr


@pytest.mark.slow
def test_resume_on_two_devices_matches_accumulation(directory, uninterrupted_run):
    run = copy_with_truncated_checkpoint(uninterrupted_run, directory / "devices")
    result = run_semdraft(*TRAIN, "--out", run, "--devices", 2, "--accumulate", 1, cwd=directory)
    assert b"on 2 devices" in result.stderr, result.stderr.decode()
    assert_same_run(run, uninterrupted_run, 1e-4)


@contextlib.contextmanager
def resume_on_two_workers(run, flags):
    """Yield both workers. The second gets a copy of `run`, and must not write to it."""
    with tempfile.TemporaryDirectory() as worker_directory:
        shutil.copytree(run, Path(worker_directory, run.name))
        for name in ("small.yaml", "train.en", "train.de"):
            shutil.copy(run.parent / name, worker_directory)
        before = snapshot_files(Path(worker_directory))
        arguments = ["-m", "semdraft_tf", *TRAIN, *flags, "--accumulate", 1, "--out", run.name]
        with start_workers(*arguments, cwd=[run.parent, worker_directory]) as workers:
            for worker in workers:
                worker.wait_for_log_line("Continuing from step")
            yield workers
        assert snapshot_files(Path(worker_directory)) == before


@pytest.mark.slow
def test_sigterm_to_one_resumed_worker_stops_both_after_checkpoint(directory, terminated_run):
    run = shutil.copytree(terminated_run, directory / "workers")
    with resume_on_two_workers(run, ENDLESS_RUN_FLAGS) as (chief, worker):
        chief.wait_for_log_line(" loss ")
        worker.send_signal(signal.SIGTERM)
        logs = wait_for_logs([chief, worker], 128 + signal.SIGTERM)
    step = list_checkpoint_steps(run)[-1]
    assert step > list_checkpoint_steps(terminated_run)[-1]
    assert all(f"Saved step {step:,}." in log for log in logs)


@pytest.mark.slow
def test_resume_after_worker_sigkill_matches_uninterrupted_run(directory, long_uninterrupted_run):
    run = copy_run_at_step(long_uninterrupted_run, directory / "worker-killed", 375)
    with resume_on_two_workers(run, LONG_RUN_FLAGS) as (chief, worker):
        chief.wait_for_log_line("step 400  validation")
        worker.send_signal(signal.SIGKILL)
        worker.wait()
    with resume_on_two_workers(run, LONG_RUN_FLAGS) as workers:
        wait_for_logs(workers)
    assert_same_run(run, long_uninterrupted_run, 1e-4)
