"""Score several runs on one test set, with significance tests and plots.

Examples:
  semdraft compare runs/plain runs/draft --test test.en test.de
  semdraft compare runs/plain runs/draft --dataset multi30k --refine 1

The first run is the baseline. With --refine, each run that has a generator gets a second row.
The table is printed, and saved with its JSON and two plots in comparisons/1, then /2, ...
"""

import argparse
import logging
from pathlib import Path

from semdraft_tf.cli.data_flags import add_data_flags
from semdraft_tf.cli.options import (
    TOP1_SEARCH_SETTINGS,
    add_bleu_tokenizer_flag,
    add_search_flags,
    get_search_settings,
)
from semdraft_tf.cli.scoring_data import TEST_FLAG, get_test_columns, load_test_corpus
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.storage.export_versions import write_next_version

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="RUN", help="run directories or .keras files")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--to",
        type=Path,
        default="comparisons",
        metavar="DIRECTORY",
        help="parent of the new numbered output directory [comparisons]",
    )
    parser.add_argument(
        "--target", type=int, choices=(1, 2), default=1, help="which of two targets is scored [1]"
    )
    add_bleu_tokenizer_flag(parser)
    add_search_flags(parser, TOP1_SEARCH_SETTINGS)
    add_data_flags(parser, TEST_FLAG, split="test")


def run_command(options: argparse.Namespace) -> None:
    from semdraft_tf.api.loading import load
    from semdraft_tf.data.media_files import annotate_file_errors
    from semdraft_tf.evaluation.comparison import compare
    from semdraft_tf.evaluation.scores import check_reference_count
    from semdraft_tf.evaluation.significance import check_test_size
    from semdraft_tf.storage.archive import read_config_and_vocabulary
    from semdraft_tf.storage.run_directory import resolve_model_path

    search, names = get_search_settings(options), options.models
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{duplicate} is named twice")
    paths = {name: resolve_model_path(name) for name in names}
    model_configs = {
        name: read_config_and_vocabulary(path)[0].model for name, path in paths.items()
    }
    name, model_config = max(model_configs.items(), key=lambda item: item[1].target_count)
    if options.target > model_config.target_count:
        raise InputError("--target 2 needs a two-target run")
    if options.test and len(options.test[0]) == 2:
        model_config = ModelConfig(source=model_config.source, grid_depth=model_config.grid_depth)
    corpus, languages = load_test_corpus(options, name, model_config)
    check_test_size(len(corpus))
    sources, *references = get_test_columns(corpus)
    # A single reference list that the user selected belongs to --target.
    is_explicit_reference = len(references) == 1 and (options.test or options.languages)
    if model_config.target_count > 1 and not is_explicit_reference:
        check_reference_count(len(references), model_config.target_count)
        references = references[options.target - 1 :: model_config.target_count]
    options.to.mkdir(parents=True, exist_ok=True)  # so that an invalid --to fails early

    models = {name: load(path) for name, path in paths.items()}
    search |= {"target": options.target, "tokenizer": options.bleu_tokenizer}
    # With one reference list, the corpus has one target language.
    search["language"] = languages[min(options.target, len(languages)) - 1]
    with annotate_file_errors(corpus.files):
        comparison = compare(models, sources, *references, **search)
    print(comparison.to_json() if options.json else comparison.to_markdown().rstrip())
    output_directory = write_next_version(options.to, comparison.save)
    logger.info(f"The table, its JSON and the plots are in {output_directory}")
