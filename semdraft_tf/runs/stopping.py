"""Stopping criteria. They depend only on config and history, so resuming does not alter them."""

from semdraft_tf.config.schema import Config
from semdraft_tf.storage.checkpoints import MetricValues


def should_stop_early(config: Config, history: list[MetricValues]) -> bool:
    """Return whether validation BLEU has not improved in the last `patience` validations.

    BLEU may fall during learning-rate warm-up, KL annealing and generator warm-up, so validations
    before their end are ignored, as are those before `config.partner_step`.
    """
    training_config = config.training
    is_annealed = config.model.draft not in ("none", "source")
    annealing_end = training_config.kl_steps + training_config.generator_steps if is_annealed else 0
    first_step = max(annealing_end, training_config.warmup_steps, config.partner_step or 0)
    scores = [entry["val_bleu"] for entry in history if entry["step"] >= first_step]
    validations_since_best = len(scores) - 1 - scores.index(max(scores)) if scores else 0
    return 0 < training_config.patience <= validations_since_best


def is_training_finished(config: Config, history: list[MetricValues]) -> bool:
    """Return whether the final step has been validated, or early stopping applies."""
    is_final_step = bool(history) and history[-1]["step"] >= config.training.steps
    return is_final_step or should_stop_early(config, history)
