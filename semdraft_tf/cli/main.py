"""Parses the command line, runs the subcommand, and prints input errors without a traceback."""

import argparse
import logging
import os
import platform
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from semdraft_tf import __version__
from semdraft_tf.cli import (
    average,
    compare,
    evaluate,
    export,
    plot,
    reproduce,
    score,
    train,
    translate,
)
from semdraft_tf.common.errors import InputError
from semdraft_tf.common.startup import register_gc_freeze_hook

COMMANDS = {
    "train": train,
    "evaluate": evaluate,
    "translate": translate,
    "score": score,
    "compare": compare,
    "plot": plot,
    "reproduce": reproduce,
    "average": average,
    "export": export,
}
_TRAINING_COMMANDS = ("train", "reproduce")


class _ArgumentParser(argparse.ArgumentParser):
    """A parser that prints an error as one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def create_parser() -> argparse.ArgumentParser:
    """Create the parser of `semdraft`, with a subparser for each of `COMMANDS`."""
    description = "Machine translation with a semantic draft."
    parser = _ArgumentParser(prog="semdraft", description=description)
    parser.add_argument("--version", action="version", version=f"semdraft-tf {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=str(module.__doc__).partition("\n")[0],
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(subparser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `semdraft` with `arguments`, or with `sys.argv[1:]` if they are None.

    Returns:
        The exit status: 0 on success, 1 for an input or I/O error, or 128 plus a signal number.
    """
    options = create_parser().parse_args(arguments)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if sys.platform == "linux" and platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on older processors, where training is faster with it too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    register_gc_freeze_hook()
    logger = logging.getLogger("semdraft_tf")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    if options.command not in _TRAINING_COMMANDS and not sys.stderr.isatty():
        # In a script, these commands write only warnings and errors, so omit the device line.
        logging.getLogger("semdraft_tf.tf_utils.hardware").setLevel(logging.WARNING)
    # TensorFlow warns of retracing when several models each trace the same function once.
    logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in str(record.msg))
    try:
        COMMANDS[options.command].run_command(options)
    except BrokenPipeError:  # the consumer closed standard output, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"semdraft {options.command}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        return 128 + getattr(interrupt, "signal_number", signal.SIGINT)
    return 0
