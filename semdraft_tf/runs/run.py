"""Orchestration of one training run, from corpora to a run directory."""

import contextlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from semdraft_tf.common.errors import InputError
from semdraft_tf.common.startup import import_tensorflow
from semdraft_tf.config.registry import check_options
from semdraft_tf.config.schema import Config
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.preparation import prepare_data
from semdraft_tf.runs.fine_tuning import InitialCheckpoint
from semdraft_tf.runs.stopping import is_training_finished, should_stop_early
from semdraft_tf.runs.teachers import Teachers
from semdraft_tf.storage.archive import read_assets, read_config_and_vocabulary
from semdraft_tf.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from semdraft_tf.media.extractor import FeatureExtractor
    from semdraft_tf.runs.cluster import Cluster

logger = logging.getLogger(__name__)


def train_run(
    config: Config,
    corpus: Corpus,
    validation_corpus: Corpus | None,
    run: RunDirectory,
    cache: Cache,
    initial_checkpoint: InitialCheckpoint | None = None,
    device_count: int = 1,
    monolingual: Sequence[Corpus] = (),
    teachers: Teachers | None = None,
) -> bool:
    """Train a model into `run`, or resume from its latest valid checkpoint.

    Nothing is written to `run`, and TensorFlow is not imported, until the data has been validated.

    Args:
        config: the model and training settings.
        corpus: the training pairs.
        validation_corpus: the validation pairs, or None to hold them out of `corpus`.
        run: the output directory.
        cache: the cache for prepared data.
        initial_checkpoint: the model to fine-tune, if any.
        device_count: the number of local devices.
        monolingual: corpora of unpaired sentences.
        teachers: models that generate targets or partner translations.

    Returns:
        False if the run had finished already, and otherwise True.

    Raises:
        InputError: if the data is unusable, `run` contains a different run, the workers' inputs
            differ, or training diverges or runs out of memory or disk space.
        TrainingInterrupted: after SIGINT or SIGTERM, once a checkpoint is saved.
    """
    teachers, checkpoints = teachers or Teachers(), run.checkpoints
    initial = initial_checkpoint or teachers.select_initial_checkpoint(config)
    model_fingerprints = {"starting model's": initial.fingerprint} if initial else {}
    model_fingerprints |= teachers.get_fingerprints()

    def check_run(data_fingerprints: dict[str, str]) -> None:
        run.check_compatibility(config, data_fingerprints | model_fingerprints)

    def apply_teachers(training_corpus: Corpus) -> Corpus:
        if teachers.get_fingerprints():
            initialize_cluster(device_count)  # before a teacher runs an op
        return teachers.rewrite_corpus(training_corpus, config)

    step = checkpoints.find_latest_step()
    # Existing weights require the vocabulary and the backbone that they were trained with.
    weights_path = checkpoints.get_step_path(step) if step else initial and initial.archive_path
    stored_vocabulary = read_config_and_vocabulary(weights_path)[1] if weights_path else None

    def create_run_extractor() -> "FeatureExtractor | None":
        if not config.model.reads_files:
            return None
        initialize_cluster(device_count)
        from semdraft_tf.media.extractor_factory import create_extractor

        return create_extractor(config.model, read_assets(weights_path) if weights_path else None)

    data = prepare_data(
        config,
        corpus,
        validation_corpus,
        stored_vocabulary,
        monolingual=monolingual,
        cache=cache,
        check_fingerprints=check_run,
        transform_corpus=apply_teachers,
        create_extractor=create_run_extractor,
    )
    history = [entry for entry in checkpoints.read_history() if entry["step"] <= step]
    if history and history[-1]["step"] == step and is_training_finished(config, history):
        logger.info(f"{run.path} has finished, at step {step:,}")
        return False

    cluster, fingerprints = initialize_cluster(device_count), data.fingerprints | model_fingerprints
    from semdraft_tf.runs.training_loop import fit_run

    # Before run.json exists, which would make the corrected command a different run.
    check_options("draft", config.model.draft, config.model.draft_options)
    for name, options in config.training.losses.items():
        check_options("loss", name, options)

    lock = run.acquire_lock() if cluster.is_chief else contextlib.nullcontext()
    with cluster.report_worker_failure(), lock:
        if cluster.is_chief:
            check_run(data.fingerprints)
            # A later checkpoint is damaged, or another process wrote it before the lock was taken.
            if checkpoints.list_steps()[:1] > [step]:
                step = checkpoints.find_latest_step()
            run.create_files(config, fingerprints, data.vocabulary, cluster.replica_count)
            run.check_replicas(cluster.replica_count, config.training.accumulate)
            checkpoints.roll_back_to_step(step)
        run_state = [config.to_dict(), fingerprints, data.vocabulary.pieces, step]
        if not cluster.is_equal_on_all_workers(run_state):
            raise InputError(
                "the workers differ in their flags, data or checkpoints: give each the same "
                "command, with an --out that all of them can read"
            )
        fit_run(run, config, data, cluster, step, initial, cache)
    if cluster.is_chief:
        if should_stop_early(config, checkpoints.read_history()):
            logger.info(f"No better BLEU in {config.training.patience} validations: stopping")
        best_path, partner_step = checkpoints.find_best_path(), config.partner_step or 0
        logger.info(f"Done. The best model is {best_path}")
        steps_before_partners = (n for n in checkpoints.list_steps() if n <= partner_step)
        if best_path in map(checkpoints.get_step_path, steps_before_partners):
            logger.info("It precedes training with partners, so its streams do not interact")
    return True


def initialize_cluster(device_count: int) -> "Cluster":
    """Import TensorFlow and return this process's `Cluster`. Call it before any op runs."""
    import_tensorflow()
    from semdraft_tf.runs.cluster import get_process_cluster

    return get_process_cluster(device_count)
