"""The TensorFlow import, which takes seconds and is deferred until user input is validated."""

import contextlib
import gc
import importlib
import os
import sys

import wrapt


def import_tensorflow() -> None:
    """Import TensorFlow with the garbage collector disabled.

    TensorFlow prints a banner regardless of TF_CPP_MIN_LOG_LEVEL, so standard error is discarded
    during the import if that variable is set and is not "0".
    """
    with contextlib.ExitStack() as cleanup:
        if gc.isenabled():  # collections would take a quarter of the import time
            gc.disable()
            cleanup.callback(gc.enable)
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0") != "0":
            sys.stderr.flush()
            stderr_descriptor = os.dup(2)
            cleanup.callback(os.close, stderr_descriptor)
            cleanup.callback(os.dup2, stderr_descriptor, 2)
            with open(os.devnull, "wb") as null_device:  # noqa: PTH123
                os.dup2(null_device.fileno(), 2)
        importlib.import_module("tensorflow")


def register_gc_freeze_hook() -> None:
    """Call `gc.freeze()` once TensorFlow is imported.

    The collector would otherwise scan TensorFlow's objects repeatedly during tracing and at exit.
    Only the command line calls this: in a user's process it could leak their garbage.
    """
    wrapt.register_post_import_hook(lambda _: gc.freeze(), "tensorflow")
