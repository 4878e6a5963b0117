"""The checkpoints of a run, and its validation history.

A checkpoint is written before it is validated, and old checkpoints are deleted last, so a run that
is killed at any moment can be resumed.
"""

import logging
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from semdraft_tf.common.atomic_files import (
    is_staging_path,
    read_json,
    remove_staging_directories,
    write_atomically,
    write_json,
)
from semdraft_tf.common.errors import InputError
from semdraft_tf.storage.archive import is_valid_archive, redact_archive

logger = logging.getLogger(__name__)

MetricValues = dict[str, float]
"""Metric values by name. In a history entry, the key "step" holds the training step."""

_MAX_FLOAT32 = 3.5e38


class SavableModel(Protocol):
    """The part of `Translator` that this module uses, declared here to avoid importing Keras."""

    @property
    def steps_taken(self) -> int: ...

    def save(self, filepath: Path) -> None: ...


def _is_valid_metric(name: str, value: Any) -> bool:
    """Return whether `value` is a number in float32 range, or a permitted non-finite value.

    A float16 loss can overflow, so only the metrics that rank checkpoints must be finite.
    """
    if type(value) is float and not math.isfinite(value):
        return not name.startswith("val_bleu")
    return type(value) in (int, float) and abs(value) < _MAX_FLOAT32


def _find_history_error(history: Any) -> str | None:
    """Return why `history`, the parsed content of history.json, is invalid, or None."""
    if not isinstance(history, list) or not all(isinstance(entry, dict) for entry in history):
        return "expected a list of JSON objects"
    previous_step = 0
    for number, entry in enumerate(history, 1):
        if type(entry.get("step")) is not int or not previous_step < entry["step"] < 2**63:
            return f"entry {number} needs an integer step above {previous_step}"
        previous_step = entry["step"]
        for name in ("val_bleu", *entry):
            if not _is_valid_metric(name, entry.get(name)):
                return f"entry {number} has no valid number for {name!r}"
    return None


def save_model(model: SavableModel, path: Path) -> None:
    """Save `model` to `path` atomically, and raise `InputError` if the write fails."""
    try:
        with write_atomically(path) as staging_path:
            model.save(staging_path)
    except (OSError, RuntimeError) as error:  # h5py raises either when the disk is full
        reason = getattr(error, "strerror", None) or str(error)
        raise InputError(f"cannot write {path}: {reason.splitlines()[0]}") from None


class CheckpointStore:
    """The `checkpoints` directory of a run: step-N.keras files and history.json.

    Attributes:
        average_path: the best average of checkpoints, written when the run finishes.
        partner_writer_path: the model that generated a bidirectional run's partner translations.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._history_path = directory / "history.json"
        self._reported_paths: set[Path] = set()
        self.average_path = directory / "average.keras"
        self.partner_writer_path = directory / "partner-writer.keras"

    def get_step_path(self, step: int) -> Path:
        """Return the path of the checkpoint for `step`, which need not exist."""
        return self._directory / f"step-{step}.keras"

    def list_steps(self) -> list[int]:
        """Return the steps of all checkpoint files, valid or not, in descending order."""
        matches = (re.fullmatch(r"step-(\d+)\.keras", p.name) for p in self._directory.glob("*"))
        return sorted((int(match[1]) for match in matches if match), reverse=True)

    def read_history(self) -> list[MetricValues]:
        """Return one entry per validation. Raise `InputError` if history.json is invalid."""
        advice = (
            "Pass a .keras file from that directory instead of the run, or remove history.json to "
            "resume without the earlier scores"
        )
        try:
            history = read_json(self._history_path) if self._history_path.exists() else []
        except InputError as error:
            raise InputError(f"{error}. {advice}") from None
        if reason := _find_history_error(history):
            raise InputError(f"{self._history_path} is damaged: {reason}. {advice}")
        return history

    def redact_archives(self) -> None:
        """Remove the local backbone path from each valid checkpoint."""
        for path in filter(is_valid_archive, sorted(self._directory.glob("*.keras"))):
            redact_archive(path)

    def _find_first_valid(self, paths: Iterable[Path]) -> Path:
        """Return the first valid archive in `paths`, and warn once about each one before it."""
        for path in paths:
            if is_valid_archive(path):
                return path
            if path not in self._reported_paths:
                logger.warning(f"Warning: skipping {path}, which is damaged")
                self._reported_paths.add(path)
        raise InputError(f"every checkpoint in {self._directory} is damaged")

    def find_latest_step(self) -> int:
        """Return the step of the latest valid checkpoint, or 0 if none was ever written."""
        step_by_path = {self.get_step_path(step): step for step in self.list_steps()}
        if not step_by_path and self.read_history():
            raise InputError(f"{self._directory} has no checkpoint files: choose a new --out")
        return step_by_path[self._find_first_valid(step_by_path)] if step_by_path else 0

    def _get_entry_path(self, entry: MetricValues) -> Path:
        return self.get_step_path(int(entry["step"]))

    def read_average_bleu(self) -> float | None:
        """Return the validation BLEU of `average_path`, or None if no average was validated.

        A run that is resumed with a larger `patience` finishes again, and keeps its best average.
        """
        scores = (entry.get("val_bleu_of_average") for entry in self.read_history())
        return max((score for score in scores if score is not None), default=None)

    def find_best_path(self, include_average: bool = True) -> Path:
        """Return the valid checkpoint with the highest validation BLEU.

        Ties go to the latest step, and unvalidated checkpoints rank last.

        Raises:
            InputError: if there is no valid checkpoint.
        """
        scores = {self._get_entry_path(entry): entry["val_bleu"] for entry in self.read_history()}
        paths = list(map(self.get_step_path, self.list_steps()))
        average_bleu = self.read_average_bleu()
        if include_average and self.average_path.exists() and average_bleu is not None:
            scores[self.average_path] = average_bleu
            paths.append(self.average_path)
        if not paths:
            raise InputError(f"{self._directory.parent} has no checkpoint yet")
        return self._find_first_valid(sorted(paths, key=lambda path: -scores.get(path, -1)))

    def list_valid_paths(self, entries: list[MetricValues]) -> list[Path]:
        """Return the checkpoints of the history `entries` that still exist and are valid."""
        return list(filter(is_valid_archive, map(self._get_entry_path, entries)))

    def roll_back_to_step(self, step: int) -> None:
        """Delete incomplete writes, and the checkpoints and history entries after `step`."""
        if any(map(is_staging_path, self._directory.glob("*"))):
            logger.warning("Warning: discarding an incomplete write from an interrupted run")
            remove_staging_directories(self._directory)
        history = self.read_history()
        if (retained_entries := [entry for entry in history if entry["step"] <= step]) != history:
            write_json(self._history_path, retained_entries)
        for saved_step in self.list_steps():
            if saved_step > step:
                self.get_step_path(saved_step).unlink()

    def append_validation(self, entry: MetricValues, keep: int) -> None:
        """Append `entry` to the history. Retain only the best checkpoint and the last `keep`."""
        history = [*self.read_history(), entry]
        write_json(self._history_path, history)
        best_path = self.find_best_path(include_average=False)
        retained_paths = {best_path, *map(self._get_entry_path, history[-keep:])}
        for path in set(map(self.get_step_path, self.list_steps())) - retained_paths:
            path.unlink()

    def save_checkpoint(self, model: SavableModel) -> None:
        """Save `model` at its current step, and delete unvalidated checkpoints but the latest two.

        A checkpoint stays unvalidated when a signal stops training between two validations.
        """
        save_model(model, self.get_step_path(model.steps_taken))
        validated_steps = {entry["step"] for entry in self.read_history()}
        for step in self.list_steps()[2:]:
            if step not in validated_steps:
                self.get_step_path(step).unlink()
