"""Train a model that translates, transcribes or captions.

Examples:
  semdraft train             the built-in synthetic demo corpus, into runs/demo
  semdraft train --train train.en train.de --valid val.en val.de --out runs/ende
  semdraft train --train pairs.tsv --train more.en more.de --out runs/ende
  semdraft train --dataset wmt14_translate/de-en --languages en de --preset paper --out runs/wmt
  semdraft train --train pairs.tsv --monolingual news.en news.de --out runs/ende
  semdraft train --train train.en train.de --decoder middle --distill-from runs/ende --out runs/fast
  semdraft train --train train.en train.de train.fr --decoder two-target --out runs/defr
  semdraft train --source speech --train train.list train.en --out runs/speech
  semdraft train --source image --train train.list train.en --out runs/captions
  semdraft train --config ende.yaml --seed 2
  semdraft train --fine-tune runs/ende --train medical.tsv --out runs/medical

Flags override the config file, which overrides the preset.
The same command continues a stopped run from its latest checkpoint.
"""

import argparse
import dataclasses
import logging

from semdraft_tf.cli.config_file import add_config_file, with_config_file
from semdraft_tf.cli.data_flags import add_data_flags, check_source, check_split, get_file_options
from semdraft_tf.cli.options import add_devices, add_settings, device_count, given_settings
from semdraft_tf.cli.training_data import TRAINING_FLAGS, monolingual_texts, training_corpora
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import PRESETS, Config, ModelConfig, TrainingConfig

logger = logging.getLogger(__name__)

DEMO_RUN = "runs/demo"
DEMO_SETTINGS = {
    "vocabulary_size": 600,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "steps": 800,
    "batch_tokens": 1000,
    "batch_shapes": 2,
    "save_every": 400,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", help="the run folder to write")
    parser.add_argument("--preset", choices=PRESETS, help="the model and its recipe [tiny]")
    add_config_file(parser)
    parser.add_argument(
        "--fine-tune", metavar="RUN", help="start from this run's best model, or a .keras file"
    )
    add_devices(parser)
    teachers = parser.add_argument_group("data that other runs write")
    teachers.add_argument(
        "--distill-from",
        nargs="+",
        metavar="RUN",
        help="train on this run's translations in place of the targets; two runs for two targets. "
        "A student of the same shape also starts from its weights",
    )
    teachers.add_argument(
        "--fresh-student",
        action=argparse.BooleanOptionalAction,
        help="start from random weights all the same",
    )
    teachers.add_argument(
        "--partners",
        nargs=2,
        metavar=("L2R", "R2L"),
        help="for bidirectional: train beside these runs' translations from the first step on",
    )
    teachers.add_argument(
        "--fill-from",
        nargs=2,
        metavar=("RUN", "RUN2"),
        help="for two-target on two bilingual corpora: the runs that write each missing target",
    )
    add_data_flags(parser, TRAINING_FLAGS, split="train")
    tiny = PRESETS["tiny"].to_dict()
    add_settings(parser, "model [as in tiny]", dataclasses.fields(ModelConfig), tiny)
    fields = [x for x in dataclasses.fields(TrainingConfig) if x.name != "target_languages"]
    add_settings(parser, "training [as in tiny]", fields, tiny)


def get_language_settings(options: argparse.Namespace) -> dict[str, str]:
    """Return the setting `target_languages` if --languages names any target."""
    languages = ",".join((options.languages or ())[1:])
    return {"target_languages": languages} if languages else {}


def run(options: argparse.Namespace) -> None:
    from semdraft_tf.data.cache import Cache
    from semdraft_tf.data.corpus import Corpus
    from semdraft_tf.data.demo import demo_corpus, demo_languages
    from semdraft_tf.data.media_files import grid_depth
    from semdraft_tf.evaluation.tokenizers import check_tokenizer
    from semdraft_tf.runs.fine_tuning import Origin
    from semdraft_tf.runs.run import train
    from semdraft_tf.runs.teachers import Teacher, Teachers
    from semdraft_tf.storage.run_directory import RunFolder

    options = with_config_file(options, add_arguments)
    settings = given_settings(options, Config.fields()) | get_language_settings(options)
    demo = not options.train and not options.dataset
    if not demo and not options.out:
        raise InputError("give --out, the folder for this run")
    if demo and (options.valid or options.languages):
        raise InputError("--valid and --languages go with --train or --dataset")
    check_split(options)
    if demo and (options.fine_tune or options.fill_from):
        raise InputError("--fine-tune and --fill-from need data: give --train or --dataset")
    devices = device_count(options)
    if demo and not options.preset:
        settings = DEMO_SETTINGS | settings
    if options.partners and settings.setdefault("partner_share", 0.0):
        raise InputError("--partners serve from the first step on: leave out --partner-share")
    chosen = options.fine_tune or settings.keys() & {"backbone", "grid_depth"}
    if settings.get("source") == "image" and options.train and not chosen:
        settings["grid_depth"] = grid_depth(options.train[0][0], get_file_options(options))
    if origin := Origin(options.fine_tune) if options.fine_tune else None:
        config = origin.config(options.preset, settings)
    else:
        config = Config.from_preset(options.preset or "tiny", **settings)

    check_source(options, config.model, options.train)
    folder, cache = RunFolder(options.out or DEMO_RUN), Cache(options.cache)
    folder.check_usable_for(config, {})  # before a download that may take hours
    check_tokenizer(config.training.bleu_tokenizer)
    runs = options.fill_from, options.distill_from, options.partners
    fill, distil, partners = ([Teacher(path, cache) for path in paths or ()] for paths in runs)
    teachers = Teachers(fill, distil, partners, bool(options.fresh_student))
    teachers.check(config)
    monolingual = monolingual_texts(options)
    valid: Corpus | None
    if demo:
        languages = demo_languages(config.model.targets)
        logger.info(f"No --train: using the synthetic demo corpus ({', '.join(languages)})")
        corpus, valid = demo_corpus("train", languages), demo_corpus("valid", languages)
    else:
        corpus, valid = training_corpora(options, config.model, cache, bool(options.fill_from))
    if not train(config, corpus, valid, folder, cache, origin, devices, monolingual, teachers):
        early = folder.checkpoints.steps()[0] < config.training.steps
        further = "a larger --patience" if early else f"--fine-tune {folder.path} and a new --out"
        logger.info(f"To train further, give {further}")
