"""Average the weights of checkpoints into one .keras file.

Examples:
  semdraft average runs/ende --to ende.keras                 all retained checkpoints
  semdraft average runs/ende --last 2 --to ende.keras
  semdraft average step-4000.keras step-4500.keras --to ende.keras
"""

import argparse
import logging
from pathlib import Path

from semdraft_tf.common.errors import InputError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", type=Path, metavar="RUN", help="run directory, or .keras files"
    )
    parser.add_argument("--last", type=int, metavar="N", help="use only the last N checkpoints")
    parser.add_argument("--to", required=True, type=Path, metavar="FILE", help="a new .keras file")


def run_command(options: argparse.Namespace) -> None:
    from semdraft_tf.runs.averaging import average
    from semdraft_tf.storage.checkpoints import save_model
    from semdraft_tf.storage.run_directory import RunDirectory

    if options.to.suffix != ".keras" or options.to.exists():
        raise InputError(f"--to must be a new file whose name ends in .keras, not {options.to}")
    paths, last_count = options.models, options.last
    if len(paths) == 1 and paths[0].is_dir():
        checkpoints = RunDirectory(paths[0]).open_checkpoints()
        paths = checkpoints.list_valid_paths(checkpoints.read_history())
    if last_count is not None and not 2 <= last_count <= len(paths):
        raise InputError(f"--last must be from 2 to the checkpoint count, {len(paths)}")
    paths = paths[-last_count:] if last_count else paths
    save_model(average(paths), options.to)
    logger.info(f"Averaged {', '.join(path.name for path in paths)}")
