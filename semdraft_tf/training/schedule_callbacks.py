"""The paper's two schedules (section 4.4) as Keras callbacks.

The model computes λ and σ from its own step count, so it trains correctly without these. They set
the lengths of the schedules, which are then saved with the model, and add λ and σ to the logs.
"""

from typing import Any

import keras

from semdraft_tf.models.schedules import compute_generator_sigma, compute_kl_weight


class _ScheduleCallback(keras.callbacks.Callback):
    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._settings = {name: value for name, value in settings.items() if value is not None}

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self.model.update_training_config(**self._settings)


class KLAnnealing(_ScheduleCallback):
    """Raises λ, the weight of the KL loss, linearly from 0, and logs it as `lambda`.

    Args:
        steps: The length of the rise. By default, the setting `kl_steps`.
        weight: The final value. By default, the setting `kl_weight`.
    """

    def __init__(self, steps: int | None = None, weight: float | None = None) -> None:
        super().__init__(kl_steps=steps, kl_weight=weight)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        logs["lambda"] = float(compute_kl_weight(self.model.config.training, self.model.step))


class GeneratorWarmup(_ScheduleCallback):
    """After KL annealing, moves the draft's input from the reference vector to the predicted one.

    It logs the weight of the predicted vector as `sigma`.

    Args:
        steps: The length of the transition. By default, the setting `generator_steps`.
    """

    def __init__(self, steps: int | None = None) -> None:
        super().__init__(generator_steps=steps)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        logs["sigma"] = float(compute_generator_sigma(self.model.config.training, self.model.step))
