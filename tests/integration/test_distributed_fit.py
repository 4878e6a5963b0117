"""`fit` with accumulation or two replicas, against one device with batches of twice the size."""

import json

import keras
import pytest
import tensorflow as tf
from files import ROOT
from models import assert_same_weights, create_translator
from processes import (
    get_default_thread_environment,
    get_stdout,
    run_forked,
    start_workers,
    wait_for_logs,
)

from semdraft_tf import demo_corpus, load, token_batches

BATCH_TOKENS = 450


def create_batches(model, training=True):
    corpus = demo_corpus("valid")
    return token_batches(corpus, model.vocabulary, config=model.config, training=training)


def merge_batch_pairs(batches):
    """Concatenate the rows of each two consecutive batches."""

    def concatenate_rows(group):
        return {
            key: tf.ragged.boolean_mask(ids, ids > 0).merge_dims(0, 1).to_tensor()
            for key, ids in group.items()
        }

    return batches.padded_batch(2).map(concatenate_rows)


def fit_with_clipping(model, batches, **options):
    """Train as programs/fit_under_strategy.py does. Returns the history."""
    model.compile(keras.optimizers.SGD(0.1, global_clipnorm=1.0), **options)
    validation_batches = create_batches(model, training=False)
    return model.fit(batches, epochs=2, validation_data=validation_batches, verbose=0).history


@pytest.fixture(scope="module")
def single_device_result(vocabulary):
    model = create_translator(vocabulary, batch_tokens=BATCH_TOKENS)
    batches = create_batches(model)
    assert len(batches) % 2, "the last update of an epoch must have only one batch"
    return model, fit_with_clipping(model, merge_batch_pairs(batches))


def assert_same_training(model, history, expected_model, expected_history):
    assert_same_weights(model, expected_model, 2e-5)
    # If both replicas read the same batch, "tokens" would count it twice.
    for name in ("tokens", "perplexity", "cosine", "val_tokens", "val_perplexity"):
        assert history[name] == pytest.approx(expected_history[name], rel=1e-4)


def test_fit_with_accumulation_matches_double_batches(vocabulary, single_device_result):
    model = create_translator(vocabulary, batch_tokens=BATCH_TOKENS, accumulate=2)
    history = fit_with_clipping(model, create_batches(model), steps_per_execution=3)
    assert_same_training(model, history, *single_device_result)


@pytest.mark.parametrize(
    "strategy_name", ["mirrored", pytest.param("workers", marks=pytest.mark.slow)]
)
def test_fit_with_two_replicas_matches_double_batches(
    strategy_name, vocabulary, single_device_result, tmp_path
):
    create_translator(vocabulary, batch_tokens=BATCH_TOKENS).save(tmp_path / "start.keras")
    program = ROOT / "tests/programs/fit_under_strategy.py"
    if strategy_name == "workers":
        with start_workers(program, strategy_name, tmp_path, cwd=[tmp_path] * 2) as workers:
            wait_for_logs(workers)
    else:
        environment = get_default_thread_environment()
        get_stdout(run_forked(program, strategy_name, tmp_path, env=environment))
    history = json.loads((tmp_path / "history.json").read_text())
    assert_same_training(load(tmp_path / "end.keras"), history, *single_device_result)
