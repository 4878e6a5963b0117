"""Print the model's score for each input pair, one line per pair.

Examples:
  semdraft score runs/ende --test text.en text.de
  semdraft score runs/ende --test pairs.tsv --length-penalty 0      log P(target | source)

A pair that is too long for the model gets nan, as does a skipped row. A header gets no score.
Several targets get tab-separated scores.
"""

import argparse
import itertools
import logging
import math

from semdraft_tf.cli.data_flags import add_data_flags
from semdraft_tf.cli.model_loader import ModelLoader, add_loader_arguments
from semdraft_tf.cli.options import get_search_settings
from semdraft_tf.cli.scoring_data import load_test_corpus
from semdraft_tf.cli.translate import CHUNK_LINES

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_loader_arguments(parser, {"length_penalty", "precision"})
    test_help = "SRC TGT [TGT ...], or a table or translation memory. SRC may list files"
    add_data_flags(parser, {"--test": test_help}, split="test")


def run_command(options: argparse.Namespace) -> None:
    from semdraft_tf.data.media_files import annotate_file_errors
    from semdraft_tf.evaluation.scores import check_reference_count

    search, loader = get_search_settings(options), ModelLoader(options)
    corpus, _ = load_test_corpus(options, options.model, loader.config.model, aligned=True)
    target_count = loader.config.model.target_count
    check_reference_count(corpus.column_count - 1, target_count)
    row_count = len(corpus)  # Validates every row before the first score is printed.
    engine, nan_count = loader.load().get_engine(**search), 0
    for chunk in itertools.batched(corpus, CHUNK_LINES, strict=False):
        empty_row = ("",) * corpus.column_count
        sources, *targets = map(list, zip(*(row or empty_row for row in chunk), strict=True))
        groups = itertools.batched(targets, target_count, strict=True)
        with annotate_file_errors(corpus.files):
            columns = [engine.score(sources, *group) for group in groups]
        for row, scores in zip(chunk, zip(*columns, strict=True), strict=True):
            nan_count += any(map(math.isnan, scores))
            print("\t".join(f"{score if row else math.nan:.4f}" for score in scores))
    if nan_count:
        logger.warning(
            f"{nan_count:,} of {row_count:,} lines are too long for the model and get nan"
        )
