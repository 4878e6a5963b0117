"""The behavior that `keras_internals` assumes of Keras's private APIs."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from semdraft_tf import keras_internals
from semdraft_tf.layers.base import walk_attributes


def create_model(model_class=keras.Sequential):
    layer = keras.layers.Dense(1, kernel_regularizer="l2", activity_regularizer="l1")
    return model_class([keras.Input((2,)), layer])


def test_added_losses_exclude_weight_regularizers_and_can_be_replaced():
    model = create_model()
    model(np.ones((3, 2)))
    assert (len(keras_internals.get_added_losses(model)), len(model.losses)) == (1, 2)
    keras_internals.replace_added_losses(model, [tf.constant(5.0), tf.constant(7.0)])
    assert list(map(float, keras_internals.get_added_losses(model))) == [5, 7]


def test_call_compute_loss_accepts_an_override_without_training_argument():
    class Model(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight):
            return x + y + y_pred + sample_weight

    assert keras_internals.call_compute_loss(create_model(Model), 1, 2, 4, 8, True) == 15


def test_loss_metric_is_logged_as_loss():
    model = create_model()
    model.compile(loss="mse")
    keras_internals.get_loss_metric(model).update_state(3.0)
    assert model.get_metrics_result() == {"loss": 3}


def test_schedule_and_its_step_under_gradient_accumulation():
    schedule = keras.optimizers.schedules.PolynomialDecay(1.0, 10, 0.0)
    optimizer, weight = (
        keras.optimizers.SGD(schedule, gradient_accumulation_steps=2),
        keras.Variable(1.0),
    )
    for _ in range(3):
        optimizer.apply([tf.constant(1.0)], [weight])
    assert keras_internals.get_learning_rate_schedule(optimizer) is schedule
    assert optimizer.learning_rate == schedule(keras_internals.get_schedule_step(optimizer))
    assert keras_internals.get_learning_rate_schedule(keras.optimizers.SGD(0.1)) is None


def test_adam_moments_belong_to_the_indexed_variable():
    optimizer, weights = keras.optimizers.Adam(0.1, 0.5, 0.75), [keras.Variable(1.0) for _ in "ab"]
    optimizer.apply([tf.constant(0.0), tf.constant(6.0)], weights)
    index = keras_internals.get_variable_index(optimizer, weights[1])
    assert keras_internals.get_optimized_variables(optimizer)[index] is weights[1]
    assert list(map(float, keras_internals.get_adam_moments(optimizer, index))) == [3, 9]


def test_disabled_all_reduce_is_the_one_that_the_optimizer_calls(monkeypatch):
    def raise_error(*_):
        raise AssertionError("all-reduce")

    monkeypatch.setattr(keras.optimizers.SGD, "_all_reduce_sum_gradients", raise_error)
    optimizer, weight = keras.optimizers.SGD(0.5), keras.Variable(1.0)
    with pytest.raises(AssertionError, match="all-reduce"):
        optimizer.apply([tf.constant(1.0)], [weight])
    keras_internals.disable_gradient_all_reduce(optimizer)
    optimizer.apply([tf.constant(1.0)], [weight])
    assert float(weight) == 0.5


def test_symbolic_build_mixin_overrides_a_method_that_fit_calls(monkeypatch):
    class Model(keras_internals.SkipSymbolicBuildMixin, keras.Sequential):
        pass

    assert hasattr(keras.Model, "_maybe_symbolic_build")
    calls = []
    monkeypatch.setattr(Model, "_maybe_symbolic_build", lambda *_, **__: calls.append(1))
    model = create_model(Model)
    model.compile(loss="mse", run_eagerly=True)
    model.fit(np.ones((3, 2)), np.ones(3), verbose=0)
    assert calls


def test_own_attributes_reach_each_weight_of_a_stock_layer_once():
    layer, x = keras.layers.MultiHeadAttention(2, 2), np.ones((1, 2, 4))
    layer(x, x)
    nodes = [node for _, node in walk_attributes(layer) if isinstance(node, keras.Variable)]
    assert sorted(map(id, nodes)) == sorted(map(id, layer.weights))


@pytest.mark.parametrize(("answer", "expected"), [("y", True), ("n", False)])
def test_confirm_overwrite_returns_the_answer(answer, expected, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: answer)
    assert keras_internals.confirm_overwrite("model.keras") is expected
