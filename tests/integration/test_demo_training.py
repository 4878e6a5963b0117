"""`python train.py` without flags. Only these tests train the demo."""

import json
import re

import numpy as np
import pytest
from files import ROOT, get_checkpoint_path, read_history, snapshot_files
from processes import (
    get_default_thread_environment,
    get_stdout,
    run_forked,
    run_python,
    run_semdraft,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from semdraft_tf import InputError, Translator, average, demo_corpus, load, score_translations

pytestmark = [pytest.mark.xdist_group("demo"), pytest.mark.slow]


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module", autouse=True)
def training_log(working_directory):
    environment = get_default_thread_environment()
    result = run_python(ROOT / "train.py", cwd=working_directory, env=environment)
    assert get_stdout(result) == ""
    return result.stderr.decode()


@pytest.fixture
def run(working_directory):
    return working_directory / "runs" / "demo"


def test_demo_translates_90_percent_of_test_set_exactly(run):
    metrics = json.loads(get_stdout(run_forked(ROOT / "evaluate.py", run, "--json")))
    assert metrics["sentences"] == 500
    assert metrics["exact_match"] >= 90
    assert metrics.keys() >= {"bleu", "chrf", "signature", "sentences_per_second"}


def test_piped_progress_has_no_control_characters(training_log):
    assert not set(training_log) & set("\r\x1b")
    assert re.search(r"step \d+/\d+ .* tok/s .* left  loss .* KL .* cosine ", training_log)
    assert re.search(r"validation perplexity \S+  BLEU ", training_log)
    assert "synthetic" in training_log


def test_training_writes_tensorboard_scalars(run):
    def read_tags(name):
        return set(EventAccumulator(str(run / "logs" / name)).Reload().Tags()["tensors"])

    assert read_tags("train") >= {"loss", "kl", "cosine", "lambda", "sigma", "tokens_per_second"}
    assert read_tags("validation") >= {"perplexity", "bleu"}


def test_training_into_finished_run_changes_no_file(working_directory):
    before = snapshot_files(working_directory)
    repeated = run_python(ROOT / "train.py", cwd=working_directory)
    assert repeated.returncode == 0
    assert b"has finished" in repeated.stderr
    conflicting = run_python(ROOT / "train.py", "--draft", "none", cwd=working_directory)
    assert conflicting.returncode == 1
    assert b"draft is gaussian there, not none" in conflicting.stderr
    assert snapshot_files(working_directory) == before


def test_average_command_and_run_average_have_mean_weights(run, tmp_path):
    get_stdout(run_semdraft("average", run, "--to", tmp_path / "mean.keras"))
    paths = [tmp_path / "mean.keras", run / "checkpoints" / "average.keras"]
    paths += [get_checkpoint_path(run, step) for step in (400, 800)]
    models = list(map(load, paths))
    for by_command, by_run, first, second in zip(
        *(model.trainable_weights for model in models), strict=True
    ):
        np.testing.assert_array_equal(by_command, by_run)
        np.testing.assert_allclose(by_run, (first + second) / 2, atol=1e-6)
    sources, references = demo_corpus("valid").columns()
    scores = score_translations(models[0].translate(sources), references)
    assert scores.bleu == read_history(run)[-1]["val_bleu_of_average"]

    other = Translator(models[0].config.replace(heads=2), models[0].vocabulary)
    other.save(tmp_path / "other.keras")
    with pytest.raises(InputError, match="heads differ"):
        average([tmp_path / "other.keras", paths[0]])
