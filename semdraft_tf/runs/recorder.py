"""Recording of validation results, which only the chief worker does."""

import logging

import tensorflow as tf

from semdraft_tf.api.translator import Translator
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.evaluation.validation import compute_validation_bleu
from semdraft_tf.runs.averaging import average
from semdraft_tf.runs.stopping import is_training_finished
from semdraft_tf.storage.checkpoints import MetricValues, save_model
from semdraft_tf.storage.run_directory import RunDirectory
from semdraft_tf.training.progress import format_validation_line

logger = logging.getLogger(__name__)


class ValidationRecorder:
    """Computes validation BLEU, and writes all metrics to the run's history and to TensorBoard."""

    def __init__(self, run: RunDirectory, model: Translator, validation_corpus: Corpus) -> None:
        self._checkpoints, self._model = run.checkpoints, model
        self._columns = validation_corpus.columns()
        self._writers = {
            name: tf.summary.create_file_writer(str(run.log_directory / name))
            for name in ("train", "validation")
        }

    def needs_validation(self, step: int) -> bool:
        """Return whether the history has no entry for `step`."""
        return all(entry["step"] != step for entry in self._checkpoints.read_history())

    def is_run_finished(self) -> bool:
        """Return whether the recorded history ends the run."""
        return is_training_finished(self._model.config, self._checkpoints.read_history())

    def record_validation(self, metrics: MetricValues) -> None:
        """Add the learning rate and `val_bleu` to `metrics`, and record them at the model's step.

        If this validation ends the run, the last `keep` checkpoints are averaged and validated too.
        """
        model, step, keep = self._model, self._model.steps_taken, self._model.config.training.keep
        metrics = {name: float(value) for name, value in metrics.items()}
        metrics["learning_rate"] = float(model.optimizer.learning_rate)
        metrics["val_bleu"] = compute_validation_bleu(model, self._columns)
        logger.info(format_validation_line(step, metrics))
        history = [*self._checkpoints.read_history(), {"step": step, **metrics}]
        if is_training_finished(model.config, history):
            metrics |= self._validate_average(history[-keep:])
        for name, value in metrics.items():
            writer = self._writers["validation" if name.startswith("val_") else "train"]
            with writer.as_default(step):
                tf.summary.scalar(name.removeprefix("val_"), value)
            writer.flush()
        self._checkpoints.append_validation({"step": step, **metrics}, keep)

    def _validate_average(self, entries: list[MetricValues]) -> MetricValues:
        """Score the average of the checkpoints of `entries`, and save it unless one scored more."""
        if len(paths := self._checkpoints.list_valid_paths(entries)) < 2:
            return {}
        model, previous_score = average(paths), self._checkpoints.read_average_bleu()
        score = compute_validation_bleu(model, self._columns)
        if previous_score is None or score >= previous_score:
            save_model(model, self._checkpoints.average_path)
        logger.info(f"average of the last {len(paths)} checkpoints  validation BLEU {score:.2f}")
        return {"val_bleu_of_average": score}
