"""The learning-rate schedule, `FusedAdam`, clipping, loss scaling and moving averages."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from models import SMALL_SETTINGS, assert_same_weights, create_random_batch, create_translator

from semdraft_tf import Config, InputError, Translator, load
from semdraft_tf.training.optimizer import FusedAdam, LearningRate, create_optimizer


@pytest.mark.parametrize(
    ("step", "expected"), [(1, 3.0429e-7), (1500, 4.5644e-4), (3000, 9.1287e-4), (250_000, 1e-4)]
)
def test_paper_optimizer_has_published_learning_rate(step, expected):
    optimizer = create_optimizer(Config.from_preset("paper").training)
    optimizer.iterations.assign(step - 1)
    assert float(optimizer.learning_rate) == pytest.approx(expected, rel=1e-4)
    assert (optimizer.beta_1, optimizer.beta_2, optimizer.epsilon) == (0.9, 0.98, 1e-9)


def test_linear_schedule_holds_peak_for_half_the_steps_then_decays_to_zero():
    schedule = LearningRate(1.0, warmup_steps=10, decay="linear", steps=100)
    rates = [float(schedule(step - 1)) for step in (5, 10, 51, 76, 100, 200)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5, 0.02, 0])


def test_fused_adam_updates_match_keras_adam():
    def compute_final_weight(optimizer_class):
        optimizer = optimizer_class(0.1, 0.8, 0.9, 0.01)
        weight = keras.Variable(np.ones(3, "float32"))
        for gradient in np.random.default_rng(0).normal(size=(5, 3)).astype("float32"):
            optimizer.apply([tf.constant(gradient)], [weight])
        return weight.numpy()

    expected = compute_final_weight(keras.optimizers.Adam)
    np.testing.assert_allclose(compute_final_weight(FusedAdam), expected, rtol=1e-5)


def create_dataset(seeds):
    """Return a dataset with one random batch for each seed."""
    batches = keras.tree.map_structure(lambda *ids: np.stack(ids), *map(create_random_batch, seeds))
    return tf.data.Dataset.from_tensor_slices(batches)


def test_accumulation_rejects_arrays(vocabulary):
    model = create_translator(vocabulary, accumulate=2)
    model.compile()
    with pytest.raises(InputError, match="token_batches"):
        model.fit(create_random_batch())


def test_float16_update_is_skipped_on_overflow_and_otherwise_clipped(vocabulary, tmp_path):
    settings = SMALL_SETTINGS | {"clip_norm": 0.01, "precision": "float16", "accumulate": 2}
    model = Translator.from_preset("tiny", vocabulary, **settings)
    model.compile()
    dataset = create_dataset([0])  # the second batch of the update is only padding
    model.optimizer.build(model.trainable_weights)
    model.optimizer.dynamic_scale.assign(2.0**40)
    initial_weights = model.get_weights()
    assert np.isfinite(model.fit(dataset, verbose=0).history["loss"]).all()
    assert model.optimizer.dynamic_scale.numpy() == 2.0**39
    np.testing.assert_equal(model.get_weights()[1:], initial_weights[1:])  # index 0 is the step

    model.optimizer.dynamic_scale.assign(2.0**10)
    model.fit(dataset, verbose=0)
    model.save(tmp_path / "model.keras")
    optimizer = load(tmp_path / "model.keras", compile=True).optimizer
    assert optimizer.dynamic_scale.numpy() == 2.0**10
    momentum_norm = tf.linalg.global_norm([x.value for x in optimizer.inner_optimizer._momentums])
    assert momentum_norm.numpy() / (1 - 0.9) == pytest.approx(0.01, rel=1e-3)


def test_ema_leaves_averages_in_model_and_does_not_change_training(vocabulary, tmp_path):
    def create_model(**settings):
        model = Translator.from_preset("tiny", vocabulary, **SMALL_SETTINGS | settings)
        model.compile(run_eagerly=True)
        return model

    model, tables = create_model(ema=0.3, warmup_steps=1, precision="float32"), []
    recorder = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: tables.append(model.embedding.table.numpy())
    )
    checkpoint_path = tmp_path / "step-4.keras"
    model.fit(create_dataset(range(4)), callbacks=[recorder], verbose=0)
    model.save(checkpoint_path)
    model.fit(create_dataset(range(4, 6)), callbacks=[recorder], verbose=0)
    expected = 0
    for step, table in enumerate(tables, 1):
        expected += (table - expected) * max(0.7, 9 / (step + 8))
    np.testing.assert_allclose(model.embedding.table, expected, atol=1e-6)
    assert np.abs(expected - tables[-1]).max() > 1e-4

    resumed, checkpoint = load(checkpoint_path, compile=True), load(checkpoint_path)
    resumed.run_eagerly = True
    resumed.fit(create_dataset(range(4, 6)), verbose=0)
    assert_same_weights(resumed, model)
    resumed.set_weights(checkpoint.get_weights())
    resumed.optimizer.use_averages(False)
    assert_same_weights(resumed, checkpoint)

    baseline = create_model(warmup_steps=1, precision="float32")
    baseline.fit(create_dataset(range(6)), verbose=0)
    np.testing.assert_array_equal(baseline.embedding.table, tables[-1])
