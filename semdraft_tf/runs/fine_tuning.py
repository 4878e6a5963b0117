"""Initialization of a run from a stored model."""

import dataclasses
import math
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import PRESETS, Config, TrainingConfig
from semdraft_tf.data.cache import hash_file
from semdraft_tf.storage.archive import read_config_and_vocabulary
from semdraft_tf.storage.run_directory import resolve_model_path
from semdraft_tf.storage.stored_settings import is_same_setting

_STEP_FRACTION = 0.1
_LEARNING_RATE_FRACTION = 0.25


class InitialCheckpoint:
    """The stored model that supplies a new run's model config, vocabulary and initial weights.

    Args:
        path: a `.keras` file, or a run directory, whose best checkpoint is used.

    Attributes:
        archive_path: the `.keras` file.
        fingerprint: the hash of that file.
    """

    def __init__(self, path: str | Path) -> None:
        self.archive_path = resolve_model_path(path)
        self._config, _ = read_config_and_vocabulary(self.archive_path)
        self.fingerprint = hash_file(self.archive_path)

    def create_config(self, preset: str | None, settings: dict[str, Any]) -> Config:
        """Return a fine-tuning config: a tenth of the steps, at a quarter of the learning rate.

        Args:
            preset: the preset that supplies the training config, or None for the checkpoint's own.
            settings: overrides by name. Of the model settings, only `max_length` may change.

        Raises:
            InputError: if `settings` changes another model setting.
        """
        model_config, path = self._config.model, self.archive_path
        for name in sorted(vars(model_config).keys() & settings.keys() - {"max_length"}):
            if not is_same_setting(name, settings[name], value := getattr(model_config, name)):
                raise InputError(f"fine-tuning keeps {name}, which is {value} in {path}")
        base_config = (PRESETS[preset] if preset else self._config).training
        steps = settings.get("steps", math.ceil(base_config.steps * _STEP_FRACTION))
        if model_config.reads_files:
            base_config = dataclasses.replace(base_config, word_drop=0.0)
        # The KL weight and the generator share are annealed already, and the direction is fixed.
        defaults: dict[str, Any] = {"kl_steps": 0, "generator_steps": 0, "both_directions": 0.0}
        defaults["learning_rate"] = base_config.learning_rate * _LEARNING_RATE_FRACTION
        defaults["save_every"] = min(base_config.save_every, math.ceil(steps / 4))
        # A run with --partners stores a share of 0, which would fine-tune it without partners.
        defaults["partner_share"] = base_config.partner_share or TrainingConfig.partner_share
        defaults["target_languages"] = TrainingConfig.target_languages  # a property of the data
        return (
            Config(model_config, base_config).scale_to_steps(steps).replace(**defaults | settings)
        )
