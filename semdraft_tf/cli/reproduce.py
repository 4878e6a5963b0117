"""Reproduce the paper's tables 1 to 5 on a corpus.

Examples:
  semdraft reproduce --dataset multi30k --out runs/tables
  semdraft reproduce --train train.en train.de --test test.en test.de --tables 1 2 --out runs/tables

Tables: 1 translation, 2 missing words, 3 reliance on the draft, 4 draft ablations, 5 monolingual
text. Each system's control is a plain Transformer with the same settings. All five tables take
nine runs per seed. Repeat the command to resume it.
"""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from semdraft_tf.cli.config_file import add_config_flag, merge_config_file
from semdraft_tf.cli.data_flags import add_data_flags, check_split
from semdraft_tf.cli.options import (
    add_devices_flag,
    add_setting_flags,
    get_device_count,
    get_given_settings,
)
from semdraft_tf.cli.scoring_data import TEST_FLAG, get_test_columns, load_test_corpus
from semdraft_tf.cli.train import get_language_settings
from semdraft_tf.cli.training_data import (
    TRAINING_FLAGS,
    load_monolingual_corpora,
    load_training_corpora,
)
from semdraft_tf.common.atomic_files import write_atomically, write_json
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import PRESETS, Config
from semdraft_tf.experiments.tables import TABLES

if TYPE_CHECKING:
    from semdraft_tf.data.cache import Cache
    from semdraft_tf.data.corpus import Corpus
    from semdraft_tf.experiments.setups import Setup

_DEFAULT_SEEDS = (1, 2, 3)
_EXCLUDED_SETTINGS = {"draft", "seed", "source", "backbone", "grid_depth", "wait"}
_EXCLUDED_SETTINGS |= {"spec_augment", "ctc_weight", "target_languages"}
_SHARED_SETTINGS = [field for field in Config.list_fields() if field.name not in _EXCLUDED_SETTINGS]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="output directory")
    add_config_flag(parser)
    parser.add_argument("--preset", choices=PRESETS, help="base config of all systems [tiny]")
    parser.add_argument("--tables", nargs="+", type=int, choices=TABLES, help="table numbers [all]")
    parser.add_argument("--seeds", nargs="+", type=int, metavar="N", help="run seeds [1 2 3]")
    parser.add_argument(
        "--pairs",
        type=int,
        metavar="N",
        help="train on N pairs, for the same number of epochs. Without --monolingual, table 5 uses "
        "the other pairs as monolingual text [all pairs; a third for that table]",
    )
    add_devices_flag(parser)
    add_data_flags(parser, TRAINING_FLAGS | TEST_FLAG, split="train")
    add_setting_flags(
        parser, "all systems [as in tiny]", _SHARED_SETTINGS, PRESETS["tiny"].to_dict()
    )


def _open_test_corpus(options: argparse.Namespace, config: Config) -> tuple["Corpus", str]:
    """Return the test corpus and its target language."""
    from semdraft_tf.evaluation.significance import check_test_size

    if not options.test and not options.dataset:
        raise InputError("give --test SRC REF")
    # --split selects the training data, and --test overrides a dataset's test split.
    flags = vars(options) | {"split": None, "dataset": None if options.test else options.dataset}
    corpus, languages = load_test_corpus(argparse.Namespace(**flags), options.out, config.model)
    check_test_size(len(corpus))
    return corpus, languages[0]


def _create_setups(
    options: argparse.Namespace, config: Config, cache: "Cache"
) -> dict[int, "Setup"]:
    """Return the setup of each requested table, by table number."""
    from semdraft_tf.experiments.setups import Setup

    monolingual = load_monolingual_corpora(options)
    setup = Setup(config, *load_training_corpora(options, config.model, cache), monolingual)
    if options.pairs is not None:
        setup = setup.subsample_pairs(options.pairs)
    setups = dict.fromkeys(sorted(options.tables or TABLES), setup)
    if 5 in setups and not setup.monolingual:
        setups[5] = setup.subsample_pairs(len(setup.pairs) // 3)
    return setups


def run_command(options: argparse.Namespace) -> None:
    from semdraft_tf.data.cache import Cache
    from semdraft_tf.data.corpus import merge_directions
    from semdraft_tf.experiments import report
    from semdraft_tf.experiments.study import Study
    from semdraft_tf.runs.run import initialize_cluster

    options = merge_config_file(options, add_arguments)
    if not options.out or not (options.train or options.dataset):
        raise InputError("give --out, and --train or --dataset")
    if os.environ.get("TF_CONFIG"):
        raise InputError("reproduce runs on a single host: unset TF_CONFIG")
    check_split(options)
    settings = get_given_settings(options, _SHARED_SETTINGS) | get_language_settings(options)
    config = Config.from_preset(options.preset or "tiny", **settings)
    if config.model.target_count > 1:
        raise InputError("reproduce requires a --decoder with one target")
    cache, devices = Cache(options.cache), get_device_count(options)
    seeds, tokenizer = sorted(set(options.seeds or _DEFAULT_SEEDS)), config.training.bleu_tokenizer
    test_corpus, language = _open_test_corpus(options, config)
    study = Study(options.out, seeds, get_test_columns(test_corpus), language, tokenizer)
    setups = _create_setups(options, config, cache)
    for number, setup in setups.items():
        merge_directions([setup.pairs, test_corpus])
        study.check_runs(TABLES[number], setup, cache)

    initialize_cluster(devices)  # before a measurement runs an op
    for number, setup in setups.items():
        study.train_runs(TABLES[number], setup, cache, devices)
        results = study.compute_results(TABLES[number], setup)
        markdown = report.format_report(number, setup, seeds, results)
        path = options.out / setup.name / f"table-{number}"
        write_json(path.with_suffix(".json"), report.serialize_results(setup, seeds, results))
        with write_atomically(path.with_suffix(".md")) as staging_path:
            staging_path.write_text(markdown, "utf-8")
        print(markdown, flush=True)
