"""Loading of the training, validation and monolingual corpora from command-line flags."""

import argparse
import logging
from typing import TYPE_CHECKING

from semdraft_tf.cli.data_flags import count_media_texts, open_corpora
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig

if TYPE_CHECKING:
    from semdraft_tf.data.cache import Cache
    from semdraft_tf.data.corpus import Corpus

logger = logging.getLogger(__name__)

TRAINING_FLAGS = {
    "--train": "SRC TGT [TGT2] with one sentence per line, or a TSV, CSV, JSON, TMX, XLIFF, PO or "
    "spreadsheet file; may be compressed. With --source, SRC lists a file per line, or is a "
    "manifest. Repeat the flag for more corpora",
    "--valid": "validation files, as for --train [the dataset's, or up to 1,000 training pairs]",
    "--monolingual": "monolingual files with one sentence per line, on which the encoder is "
    "also trained as a masked language model",
}


def _check_column_counts(corpora: list["Corpus"], target_count: int) -> None:
    if all(corpus.column_count == 1 + target_count for corpus in corpora):
        return
    raise InputError(
        "a corpus has one source and one target: for several corpora, repeat --train or --valid; "
        "for two targets, give --decoder two-target"
        if target_count == 1
        else "--decoder two-target needs SRC TGT TGT2, or three --columns or --languages. For two "
        "bilingual corpora, repeat --train and give --fill-from and a --valid with both targets"
    )


def load_training_corpora(
    options: argparse.Namespace, model_config: ModelConfig, cache: "Cache", bilingual: bool = False
) -> tuple["Corpus", "Corpus | None"]:
    """Return the training corpus, and the validation corpus or None if it is to be held out.

    With `bilingual`, two corpora become one in which each row lacks one of two targets.
    """
    from semdraft_tf.data.corpus import Corpus
    from semdraft_tf.data.named_datasets import (
        load_validation_corpus,
        open_dataset,
        resolve_languages,
    )
    from semdraft_tf.data.synthetic_corpora import merge_bilingual_corpora

    target_count = model_config.target_count
    media_targets = target_count * model_config.reads_files
    if model_config.source == "speech" and any(
        count_media_texts(paths, options) > media_targets for paths in options.train
    ):
        raise InputError("speech with a transcript and a translation needs --decoder two-target")
    train_targets = min(media_targets, 1) if bilingual else media_targets
    training = open_corpora(options.train, options, train_targets)
    valid = open_corpora(options.valid, options, media_targets)
    if bilingual:
        if len(training) != 2 or not valid or options.dataset:
            raise InputError(
                "--fill-from needs --train twice, once for each target, and --valid SRC TGT TGT2"
            )
        training = [merge_bilingual_corpora(*training)]
    _check_column_counts(training + valid, target_count)
    if options.dataset:
        dataset = open_dataset(options.dataset, cache)
        languages = resolve_languages(dataset, options.languages or ())
        logger.info(f"{dataset.name}: from {languages[0]} to {' and '.join(languages[1:])}")
        if len(languages) != 1 + target_count:
            raise InputError(
                f"--decoder {model_config.decoder} takes {1 + target_count} --languages"
            )
        training.insert(0, dataset.load_split(options.split or "train", languages))
        if not valid and (validation_split := load_validation_corpus(dataset, languages)):
            valid = [validation_split]
    return Corpus.concatenate(training), Corpus.concatenate(valid) if valid else None


def load_monolingual_corpora(options: argparse.Namespace) -> list["Corpus"]:
    from semdraft_tf.data.corpus import Corpus

    paths = [path for group in options.monolingual or () for path in group]
    return [Corpus.from_text(path, options.encoding or "utf-8") for path in paths]
