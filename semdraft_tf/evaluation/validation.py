"""Validation BLEU during training."""

import statistics
from collections.abc import Sequence
from typing import Any

import keras

from semdraft_tf.api.translator import Translator
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.evaluation.scores import build_target_columns, compute_bleu


def compute_validation_bleu(model: Translator, columns: Sequence[Sequence[str]]) -> float:
    """Return the mean BLEU over the model's targets. `columns` holds sources, then references."""
    config, tokenizer = model.config, model.config.training.bleu_tokenizer
    targets = build_target_columns(
        model.translate(columns[0]), columns[1:], config.model.target_count
    )
    return statistics.mean(
        compute_bleu(*texts, tokenizer=tokenizer, language=config.training.get_target_language(i))
        for i, texts in enumerate(targets)
    )


class ValidationBleu(keras.callbacks.Callback):
    """A Keras callback that translates `corpus` after each epoch and logs `val_bleu`.

    List it before any callback that monitors `val_bleu`. For a two-target model, the value is the
    mean over the targets.

    Example:
        model.fit(batches, callbacks=[ValidationBleu(validation_corpus)])

    Args:
        corpus: the validation sources and their references. With two targets, the references
            alternate between target 1 and target 2.
    """

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self._columns = corpus.columns()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        logs["val_bleu"] = compute_validation_bleu(self.model, self._columns)
