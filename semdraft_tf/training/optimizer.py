"""The default optimizer, its learning-rate schedule, and the callbacks that they need."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from semdraft_tf import keras_internals
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import TrainingConfig
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.tf_utils.checksum import compute_checksum


@keras.saving.register_keras_serializable("semdraft_tf")
class LearningRate(keras.optimizers.schedules.LearningRateSchedule):
    """A linear rise to `peak` over `warmup_steps`, then a decay.

    "inverse-sqrt" is the paper's: 0.05 · min(1, n/3000) · max(n, 3000)^-0.5 has the peak
    0.05 / √3000. "linear" holds the peak for half of `steps`, and reaches zero just after the last.
    """

    def __init__(self, peak: float, warmup_steps: int, decay: str, steps: int) -> None:
        self.peak = peak
        self.warmup_steps = warmup_steps
        self.decay = decay
        self.steps = steps

    def __call__(self, step: Tensor) -> Tensor:
        n = ops.cast(step, "float32") + 1  # Keras counts updates from zero
        if self.decay == "linear":
            decay_factor = ops.clip(2 * (self.steps + 1 - n) / self.steps, 0.0, 1.0)
        else:
            decay_factor = ops.sqrt(self.warmup_steps / ops.maximum(n, self.warmup_steps))
        return self.peak * ops.minimum(n / self.warmup_steps, 1.0) * decay_factor

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))


@keras.saving.register_keras_serializable("semdraft_tf")
class FusedAdam(keras.optimizers.Adam):
    """Keras's Adam, with each weight's update in one TensorFlow op instead of twenty.

    With `average_decay` it keeps a moving average of the weights. Keras's own overwrites the
    weights when `fit` ends; here the two are swapped, so training can go on exactly.
    """

    def __init__(self, *args: Any, average_decay: float = 0.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.average_decay = average_decay

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"average_decay": self.average_decay}

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        if self.average_decay:
            self._inactive_weights = self.add_optimizer_variables(variables, "other")
            self._uses_averages = self.add_variable((), dtype="int", name="showing_averages")
            self._averages_checksum = self.add_variable((), dtype="int", name="checksum")

    def use_averages(self, is_enabled: bool) -> None:
        """Put the moving averages into the model or, for training, the raw weights."""
        is_started = self.average_decay and self.built and keras_internals.get_schedule_step(self)
        if is_started and self._uses_averages.numpy() != is_enabled:
            pairs = zip(
                keras_internals.get_optimized_variables(self), self._inactive_weights, strict=True
            )
            _swap_weights(
                [(weight.value, other.value) for weight, other in pairs],
                self._uses_averages.value,
                self._averages_checksum.value,
            )

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        if self.amsgrad:
            return super().update_step(gradient, variable, learning_rate)
        index = keras_internals.get_variable_index(self, variable)
        momentum, velocity = keras_internals.get_adam_moments(self, index)
        step = ops.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )
        if self.average_decay:
            # The averaging window grows with the step, so the initial weights decay quickly.
            update_rate = ops.maximum(1 - self.average_decay, 9 / (step + 8))
            average = self._inactive_weights[index]
            self.assign_add(average, (variable - average) * update_rate)


@tf.function(autograph=False)
def _swap_weights(
    pairs: list[tuple[tf.Variable, tf.Variable]], uses_averages: tf.Variable, checksum: tf.Variable
) -> None:
    """Swap in one graph call, which a KeyboardInterrupt cannot split.

    If the user has set other weights in place of the averages, training continues from those.
    """
    weights, inactive_weights = (
        [tf.identity(x) for x in side] for side in zip(*pairs, strict=True)
    )
    is_replaced = (tf.identity(uses_averages) == 1) & (
        tf.cast(compute_checksum(weights), checksum.dtype) != checksum
    )
    for (first, second), weight, other in zip(pairs, weights, inactive_weights, strict=True):
        first.assign(tf.where(is_replaced, weight, other))
        second.assign(weight)
    checksum.assign(tf.cast(compute_checksum(inactive_weights), checksum.dtype))
    uses_averages.assign(1 - uses_averages)


def unwrap_optimizer(optimizer: keras.optimizers.Optimizer) -> keras.optimizers.Optimizer:
    """Return `optimizer` without its `LossScaleOptimizer`."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def create_optimizer(config: TrainingConfig) -> keras.optimizers.Optimizer:
    rate = LearningRate(config.learning_rate, config.warmup_steps, config.decay, config.steps)
    options: dict[str, Any] = {
        "global_clipnorm": config.clip_norm or None,
        "average_decay": config.ema,
    }
    return FusedAdam(rate, beta_1=0.9, beta_2=0.98, epsilon=1e-9, **options)


def check_learning_rate_callbacks(
    callbacks: Any, optimizer: keras.optimizers.Optimizer | None
) -> None:
    """Raise InputError if a callback would assign a learning rate that a schedule controls."""
    if not keras_internals.get_learning_rate_schedule(unwrap_optimizer(optimizer)):
        return
    callback_classes = keras.callbacks.ReduceLROnPlateau, keras.callbacks.LearningRateScheduler
    for callback in keras.tree.flatten(getattr(callbacks, "callbacks", callbacks)):
        if isinstance(callback, callback_classes):
            raise InputError(
                f"{type(callback).__name__} cannot set the learning rate, because the optimizer "
                "follows a schedule. Remove the callback, or compile with a constant rate: "
                "model.compile(keras.optimizers.Adam(1e-3, beta_2=0.98))"
            )


class SwapEmaWeightsCallback(keras.callbacks.Callback):
    """Gives the model its moving averages between epochs, for validation and for checkpoints."""

    def use_averages(self, is_enabled: bool) -> None:
        if isinstance(optimizer := unwrap_optimizer(self.model.optimizer), FusedAdam):
            optimizer.use_averages(is_enabled)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.use_averages(False)

    def on_test_begin(self, logs: Any = None) -> None:
        self.use_averages(True)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.use_averages(True)


class ExtendScheduleCallback(keras.callbacks.Callback):
    """Extends `schedule.steps` when `fit` would exceed it, so the learning rate stays positive."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.params["steps"]:
            self._extend_schedule((self.params["epochs"] - epoch) * self.params["steps"])

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.params["steps"]:
            self._extend_schedule(1, extra_steps=self.model.config.training.steps)

    def _extend_schedule(self, steps: int, extra_steps: int = 0) -> None:
        optimizer = unwrap_optimizer(self.model.optimizer)
        schedule = keras_internals.get_learning_rate_schedule(optimizer)
        last_step = keras_internals.get_schedule_step(optimizer) + steps
        is_linear = isinstance(schedule, LearningRate) and schedule.decay == "linear"
        if is_linear and last_step > schedule.steps:
            schedule.steps = last_step + extra_steps
            self.model.update_training_config(steps=schedule.steps)
