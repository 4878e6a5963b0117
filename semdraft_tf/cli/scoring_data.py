"""Loading of the test corpus and its target languages from command-line flags."""

import argparse
import itertools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from semdraft_tf.cli.data_flags import check_source, check_split, count_media_texts, open_corpora
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig

if TYPE_CHECKING:
    from semdraft_tf.data.corpus import Corpus
    from semdraft_tf.data.named_datasets import Dataset
    from semdraft_tf.storage.run_directory import RunDirectory

logger = logging.getLogger(__name__)

TEST_FLAG = {
    "--test": "SRC REF [REF ...], or a table or translation memory. With two targets, their "
    "references alternate. For speech or images, SRC lists a file per line. "
    "Repeat the flag to join sets"
}


def _find_direction(dataset: "Dataset", run: "RunDirectory", target_count: int) -> Sequence[str]:
    """Return the languages in which `run` was validated on `dataset`, or () if it was not."""
    from semdraft_tf.data.named_datasets import load_validation_corpus

    if run.exists() and dataset.default_languages:
        defaults = dataset.default_languages, dataset.default_languages[::-1]
        directions = itertools.permutations(dataset.languages, 1 + target_count)
        for languages in sorted(directions, key=lambda codes: codes not in map(tuple, defaults)):
            valid = load_validation_corpus(dataset, languages)
            if valid and run.was_validated_on(valid):
                return languages
    return ()


def _get_language(index: int, corpus: "Corpus", options: argparse.Namespace) -> str:
    """Return the language of --test column `index` from flags, header or file name, or "en"."""
    from semdraft_tf.data.languages import get_language_code
    from semdraft_tf.data.parallel_files import get_path_language
    from semdraft_tf.data.readers.labels import get_column_key

    names = options.columns or next(iter(corpus.paths_by_direction), ())
    languages = options.languages or []
    if corpus.files and len(languages) == corpus.column_count - 1:
        languages = ["", *languages]  # They omit the media column.
    codes = itertools.chain(
        map(get_language_code, languages[index : index + 1]),
        (x for x in map(get_column_key, names[index : index + 1]) if len(x) == 2 and x.isalpha()),
        map(get_path_language, options.test[0][index : index + 1]),
    )
    return next(filter(None, codes), "en")


def load_test_corpus(
    options: argparse.Namespace, model: str, model_config: ModelConfig, aligned: bool = False
) -> tuple["Corpus", Sequence[str]]:
    """Return the test corpus for `model`, and each target's language ("en" if unknown).

    With `aligned`, rows correspond to input lines: a media file's texts stay in one row,
    blank rows are kept, and a skipped row is `()`.
    """
    from semdraft_tf.data.cache import Cache
    from semdraft_tf.data.corpus import Corpus
    from semdraft_tf.data.demo import demo_corpus, get_demo_languages
    from semdraft_tf.data.named_datasets import open_dataset, resolve_languages
    from semdraft_tf.storage.run_directory import RunDirectory

    run, target_count = RunDirectory(model), model_config.target_count
    check_source(options, model_config, options.test)
    if options.dataset and options.test:
        raise InputError("give --test or --dataset, not both")
    if options.dataset:
        dataset = open_dataset(options.dataset, Cache(options.cache))
        languages = resolve_languages(
            dataset, options.languages or _find_direction(dataset, run, target_count)
        )
        logger.info(f"{dataset.name}: from {languages[0]} to {' and '.join(languages[1:])}")
        return dataset.load_split(options.split or "test", languages), languages[1:]
    check_split(options)
    if options.test:
        media_targets = target_count * model_config.reads_files
        if media_targets and aligned:
            media_targets = count_media_texts(options.test[0], options) or media_targets
        corpus = Corpus.concatenate(open_corpora(options.test, options, media_targets, aligned))
        return corpus, [_get_language(1 + i, corpus, options) for i in range(target_count)]
    languages = get_demo_languages(target_count)
    if run.was_validated_on(demo_corpus("valid", languages)):
        return demo_corpus("test", languages), languages[1:]
    raise InputError("give --test SRC REF, or --dataset: only a demo run has a default test set")


def get_test_columns(corpus: "Corpus") -> list[list[str]]:
    if not (columns := corpus.columns()):
        raise InputError("the test set has no pairs")
    return columns
