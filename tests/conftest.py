import contextlib
import functools
import gc
import io
import logging
import os
import tempfile
from unittest import mock

import pytest
import tensorflow as tf
from hypothesis import settings
from trained_runs import extract_run

import semdraft_tf
from semdraft_tf.cli.main import COMMANDS, create_parser

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with `make test-slow` or `-m slow`")
    config.option.markexpr = config.option.markexpr or "not slow"
    # Keep caches out of the home directory. TFDS reads its variable on import, before any fixture.
    caches = tempfile.TemporaryDirectory()
    config.add_cleanup(caches.cleanup)
    os.environ.update(SEMDRAFT_CACHE=caches.name, TFDS_DATA_DIR=f"{caches.name}/tfds")
    # Otherwise each training step is traced once for every core, and the workers keep those busy.
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    # Expected values and logical devices assume the CPU, and parallel workers would share one GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


@pytest.hookimpl(tryfirst=True)  # before xdist reads the markers
def pytest_collection_modifyitems(items):
    """Schedule explicit xdist groups first, since they take longest. Group the rest by file."""
    items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)
    for item in items:
        if item.get_closest_marker("xdist_group") is None:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    """Tracing triggers full garbage collections, which would scan all of TensorFlow's modules."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def command():
    """Runs a subcommand in this process, which saves importing TensorFlow. Returns its output."""
    logging.getLogger("semdraft_tf").setLevel(logging.INFO)

    def run_command(*arguments, stdin=""):
        options = create_parser().parse_args(map(str, arguments))
        output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        with tempfile.TemporaryFile() as file, mock.patch("sys.stdin", file):
            os.pwrite(file.fileno(), stdin.encode(), 0)
            with contextlib.redirect_stdout(output):
                try:
                    COMMANDS[options.command].run_command(options)
                except semdraft_tf.InputError as error:
                    error.output = output.buffer.getvalue().decode()
                    raise
        return output.buffer.getvalue().decode()

    return run_command


@pytest.fixture
def eager_functions():
    """For a few steps of a small model, eager execution is several times faster than tracing."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.fixture
def unchecked_export(monkeypatch):
    """For tests that run the export themselves: its own check takes as long as writing it."""
    monkeypatch.setattr("semdraft_tf.export.saved_model._verify_outputs", lambda *_: None)


@pytest.fixture(scope="session")
def vocabulary():
    return semdraft_tf.Vocabulary.train(semdraft_tf.demo_corpus("valid"), 400)


@pytest.fixture(scope="session")
def get_trained_run(tmp_path_factory):
    """Returns a function from a name in tests/trained_runs to a run directory. Do not modify it."""
    return functools.cache(
        functools.partial(extract_run, directory=tmp_path_factory.mktemp("runs"))
    )


@pytest.fixture(scope="session")
def demo_run(get_trained_run):
    """A stored left-to-right run on the demo corpus, with a Gaussian draft."""
    return get_trained_run("l2r")


@pytest.fixture(scope="session")
def demo_model(demo_run):
    return semdraft_tf.load(demo_run)
