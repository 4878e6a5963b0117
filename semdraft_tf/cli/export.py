"""Write a SavedModel for TF Serving, check it, and print its directory.

Examples:
  semdraft export runs/ende --to saved_models/ende       writes saved_models/ende/1, then /2, ...
"""

import argparse
import dataclasses
from pathlib import Path

from semdraft_tf.cli.model_loader import ModelLoader, add_loader_arguments
from semdraft_tf.cli.options import add_setting_flags, get_given_settings, get_search_settings
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.storage.export_versions import write_next_version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_loader_arguments(parser)
    parser.add_argument(
        "--to", required=True, type=Path, metavar="DIRECTORY", help="parent of the versions"
    )
    parser.add_argument(
        "--n-best",
        type=int,
        default=argparse.SUPPRESS,
        metavar="N",
        help="number of translations that the n_best signature returns [the maximum for --beam]",
    )
    defaults = dataclasses.asdict(ExportConfig())
    add_setting_flags(parser, "export [default]", dataclasses.fields(ExportConfig), defaults)


def run_command(options: argparse.Namespace) -> None:
    config = ExportConfig(**get_given_settings(options, dataclasses.fields(ExportConfig)))
    settings = get_search_settings(options) | dataclasses.asdict(config)
    model = ModelLoader(options).load()
    print(write_next_version(options.to, lambda directory: model.export(directory, **settings)))
