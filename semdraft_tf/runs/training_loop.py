"""The training loop of a run: one `model.fit` between each two checkpoints."""

import functools
import logging
import math
import signal
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from semdraft_tf.api.loading import load_file
from semdraft_tf.api.translator import Translator
from semdraft_tf.common.disk_space import report_full_disk
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config
from semdraft_tf.data.batches import Batches
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.preparation import PreparedData
from semdraft_tf.layers.base import walk_attributes
from semdraft_tf.runs.cluster import Cluster
from semdraft_tf.runs.fine_tuning import InitialCheckpoint
from semdraft_tf.runs.recorder import ValidationRecorder
from semdraft_tf.runs.signals import DeferredSignals, TrainingInterrupted
from semdraft_tf.runs.teachers import Teacher, add_partner_translations
from semdraft_tf.storage.archive import is_valid_archive
from semdraft_tf.storage.checkpoints import MetricValues, save_model
from semdraft_tf.storage.run_directory import RunDirectory
from semdraft_tf.training.datasets import create_dataset
from semdraft_tf.training.progress import TrainingProgress
from semdraft_tf.training.schedule_callbacks import GeneratorWarmup, KLAnnealing

logger = logging.getLogger(__name__)


def _create_divergence_error(reason: str, model: Translator) -> InputError:
    return InputError(
        f"{reason} at step {model.steps_taken}; earlier checkpoints are intact. "
        "Try a lower --learning-rate, more --warmup-steps or --clip-norm, in a new --out"
    )


class _StopCallback(keras.callbacks.Callback):
    """Stops `fit` on every worker at the same step, after a signal or a loss that is not finite."""

    def __init__(self, cluster: Cluster, signals: DeferredSignals) -> None:
        super().__init__()
        self._cluster, self._signals = cluster, signals

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        if not math.isfinite(logs["loss"]):
            raise _create_divergence_error(f"the loss became {logs['loss']}", self.model)
        self.model.stop_training = self._cluster.is_true_on_any_worker(
            self._signals.received_signal is not None
        )


def fit_run(
    run: RunDirectory,
    config: Config,
    data: PreparedData,
    cluster: Cluster,
    step: int,
    initial_checkpoint: InitialCheckpoint | None,
    cache: Cache,
) -> None:
    """Train from the checkpoint of `step`, or from the start if it is 0, until the run ends."""
    try:
        with cluster.strategy.scope():
            model = (
                _load_checkpoint(run, config, step)
                if step
                else _create_model(config, data, initial_checkpoint)
            )
        weight_count = sum(math.prod(weight.shape) for weight in model.trainable_weights)
        logger.info(
            f"Training {weight_count:,} weights in {model.training_dtype}, "
            f"draft {config.model.draft}"
            + f", on {cluster.replica_count} devices"
            * (cluster.replica_count > 1)
        )
        with report_full_disk(run.path):
            _train_until_finished(model, run, data, cluster, cache)
    except tf.errors.ResourceExhaustedError, MemoryError:
        raise InputError(
            "out of memory: try a smaller model, or fewer --batch-tokens with more --accumulate"
        ) from None


def _load_checkpoint(run: RunDirectory, config: Config, step: int) -> Translator:
    logger.info(f"Continuing from step {step:,}")
    model = load_file(run.checkpoints.get_step_path(step), compile=True)
    model.update_training_config(**vars(config.training))
    return model


def _create_model(
    config: Config, data: PreparedData, initial_checkpoint: InitialCheckpoint | None
) -> Translator:
    model = Translator(config, data.vocabulary, data.extractor)
    if initial_checkpoint:
        logger.info(f"Starting from {initial_checkpoint.archive_path}")
        _copy_weights(load_file(initial_checkpoint.archive_path), model)
    model.compile()
    return model


def _copy_weights(source: Translator, model: Translator) -> None:
    """Match by attribute path, because the decoder type and the losses may differ."""
    stored = dict(walk_attributes(source))
    for path, node in walk_attributes(model):
        # Paths without a period are the step counters, which start again.
        if isinstance(node, keras.Variable) and "." in path and path in stored:
            if node.shape != stored[path].shape:
                raise InputError(f"{path} has shape {node.shape}, expected {stored[path].shape}")
            node.assign(stored[path])


def _train_until_finished(
    model: Translator, run: RunDirectory, data: PreparedData, cluster: Cluster, cache: Cache
) -> None:
    config = model.config.training
    recorder = ValidationRecorder(run, model, data.validation_corpus) if cluster.is_chief else None
    progress = [TrainingProgress(config.steps)] if cluster.is_chief else []
    valid, batches, first_step = data.validation_batches, data.batches, 0
    validation = create_dataset(
        lambda: valid.iterate_epoch(0, model.jit_compile), valid.batches_per_epoch, valid
    )
    partner_step = (data.partner_corpus is not None and model.config.partner_step) or config.steps
    metrics: MetricValues = {}
    while True:
        step = model.steps_taken
        is_due = step > 0 and (
            step % config.save_every == 0 or step in (partner_step, config.steps)
        )
        if cluster.is_true_on_any_worker(
            bool(is_due and recorder and recorder.needs_validation(step))
        ):
            scores = model.evaluate(validation, return_dict=True, verbose=0)
            if recorder:
                recorder.record_validation(
                    metrics | {f"val_{name}": x for name, x in scores.items()}
                )
        if cluster.is_true_on_any_worker(bool(recorder and recorder.is_run_finished())):
            return

        if data.partner_corpus is not None and step >= partner_step > first_step:
            batches = _create_partner_batches(model, run, data, data.partner_corpus, cluster, cache)
            first_step = partner_step

        end = partner_step if step < partner_step else config.steps
        steps = min(config.save_every - step % config.save_every, end - step)
        with DeferredSignals() as signals:
            metrics = _fit_steps(
                model, batches, step - first_step, steps, progress, _StopCallback(cluster, signals)
            )
            if cluster.is_chief:
                run.checkpoints.save_checkpoint(model)
            should_stop = cluster.is_true_on_any_worker(signals.received_signal is not None)
        if should_stop or signals.received_signal:
            logger.info(
                f"Saved step {model.steps_taken:,}. The same command resumes from this step"
            )
            raise TrainingInterrupted(signals.received_signal or signal.SIGTERM)


def _create_partner_batches(
    model: Translator,
    run: RunDirectory,
    data: PreparedData,
    pairs: Corpus,
    cluster: Cluster,
    cache: Cache,
) -> Batches:
    """Return batches with pseudo-references. The model that decoded them is kept in the run."""
    file, partner_step = run.checkpoints.partner_writer_path, model.config.partner_step
    if cluster.is_chief and model.steps_taken == partner_step and not is_valid_archive(file):
        save_model(model, file)
    cluster.is_true_on_any_worker(False)  # the other workers wait for the file
    corpus = add_partner_translations(pairs, model.config, Teacher(file, cache))
    return Batches(
        corpus, model.vocabulary, model.config, True, cache, data.monolingual, model.extractor
    )


def _fit_steps(
    model: Translator,
    batches: Batches,
    completed_steps: int,
    steps: int,
    progress_bars: list[TrainingProgress],
    stop_callback: _StopCallback,
) -> MetricValues:
    """Run `steps` updates. `completed_steps` earlier updates have consumed their `batches`."""
    batches_per_update = model.batches_per_update
    remaining_batches = functools.partial(
        batches.iterate_from_step, completed_steps * batches_per_update, model.jit_compile
    )
    callbacks = [KLAnnealing(), GeneratorWarmup(), *progress_bars, stop_callback]
    dataset = create_dataset(remaining_batches, steps * batches_per_update, batches)
    try:
        logs = model.fit(dataset, callbacks=callbacks, verbose=0).history
    finally:
        for bar in progress_bars:
            bar.on_train_end()  # Keras skips it after an error, which leaves the cursor hidden
    if not all(np.isfinite(weight).all() for weight in model.trainable_weights):
        raise _create_divergence_error("the weights were no longer finite", model)
    return {name: value for name, (value,) in logs.items()}
