"""Every use of a private Keras API. tests/contracts/test_keras_internals.py checks each one."""

from collections.abc import Sequence
from typing import Any

import keras
from keras.optimizers import Optimizer
from keras.src.utils import io_utils


def get_own_attributes(layer: keras.Layer) -> dict[str, Any]:
    """Return the attributes of `layer`, without the tracking lists of Keras and TensorFlow."""
    names = ("_layers", "_trainable_variables", "_non_trainable_variables", "_tracked")
    return {
        name: value
        for name, value in vars(layer).items()
        if name not in names and not name.startswith("_self_")
    }


def confirm_overwrite(path: str) -> bool:
    """Ask on the terminal, as `model.save(path, overwrite=False)` does."""
    return io_utils.ask_to_proceed_with_overwrite(path)


def get_added_losses(model: keras.Layer) -> list[Any]:
    """Return `model.losses` without the weight regularizers."""
    return [loss for layer in model._flatten_layers() for loss in layer._get_own_losses()]


def replace_added_losses(model: keras.Layer, losses: Sequence[Any]) -> None:
    """Discard the `add_loss` values of `model` and its layers, then add `losses`."""
    model._clear_losses()
    model.add_loss(losses)


def call_compute_loss(model: keras.Model, *arguments: Any) -> Any:
    """Call `compute_loss(x, y, y_pred, sample_weight, training)`, which may lack `training`."""
    return model._compute_loss(*arguments)


def get_loss_metric(model: keras.Model) -> keras.metrics.Mean:
    """Return the metric that a compiled `model` logs as `loss`."""
    return model._loss_tracker


def get_learning_rate_schedule(optimizer: Optimizer | None) -> Any:
    """Return the schedule of `optimizer`, or None if its learning rate is not a schedule."""
    rate = optimizer and optimizer._learning_rate
    return rate if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else None


def get_schedule_step(optimizer: Optimizer) -> int:
    """Return the step that the schedule receives. With accumulation, `iterations` is smaller."""
    return int(optimizer._iterations.numpy())


def get_optimized_variables(optimizer: Optimizer) -> list[keras.Variable]:
    return optimizer._trainable_variables


def get_variable_index(optimizer: Optimizer, variable: Any) -> int:
    """Return the index of `variable` in `get_optimized_variables`."""
    return optimizer._get_variable_index(variable)


def get_adam_moments(optimizer: keras.optimizers.Adam, index: int) -> tuple[Any, Any]:
    """Return the first and the second moment of the variable at `index`."""
    return optimizer._momentums[index], optimizer._velocities[index]


def disable_gradient_all_reduce(optimizer: Optimizer) -> None:
    """Make `optimizer` apply gradients without summing them over the replicas."""
    # After an upstream rename, a plain assignment would silently sum the gradients twice.
    if not hasattr(optimizer, "_all_reduce_sum_gradients"):
        raise RuntimeError(f"Keras {keras.__version__} is not supported with several batches")
    optimizer._all_reduce_sum_gradients = list


class SkipSymbolicBuildMixin:
    """Keras would average a first batch over the replicas, which fails with several workers."""

    def _maybe_symbolic_build(self: Any, iterator: Any = None, data_batch: Any = None) -> None:
        if not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_variables)
