"""Exports and serving processes. The tests that share the exports form the xdist group "export"."""

import os
import sys
from pathlib import Path

import pytest
from models import SMALL_SETTINGS
from processes import get_stdout, run_python, run_semdraft
from serving import start_plain_session

from semdraft_tf import Translator
from semdraft_tf.common.token_ids import END


@pytest.fixture(scope="session")
def current_tensorflow():
    """Calls a function of plain_session.py in the installed TensorFlow."""
    with start_plain_session(sys.executable) as call_function:
        yield call_function


@pytest.fixture(scope="session")
def xla_dump_directory(tmp_path_factory):
    """Receives files for each XLA compilation in the older TensorFlow."""
    return tmp_path_factory.mktemp("xla")


@pytest.fixture(scope="session")
def older_tensorflow(xla_dump_directory):
    """Calls a function of plain_session.py in TF Serving's version of TensorFlow."""
    if not (interpreter := os.environ.get("OLDER_TENSORFLOW_PYTHON")):
        pytest.skip("needs TensorFlow 2.20 and tensorflow-serving-api: run `make test-all`")
    xla_flags = f"--xla_dump_to={xla_dump_directory} --xla_dump_hlo_as_text"
    with start_plain_session(interpreter, XLA_FLAGS=xla_flags) as call_function:
        assert call_function("get_version").startswith("2.20.")
        yield call_function


@pytest.fixture(params=["current", pytest.param("older", marks=pytest.mark.slow)])
def each_tensorflow(request):
    return request.getfixturevalue(f"{request.param}_tensorflow")


@pytest.fixture(scope="session")
def demo_export(demo_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved_models") / "ende"
    (directory / "9").mkdir(parents=True)
    # A new interpreter, so that standard error would show any message from TensorFlow's import.
    result = run_python("-m", "semdraft_tf", "export", demo_run, "--to", directory)
    assert (get_stdout(result), result.stderr) == (f"{directory / '10'}\n", b"")
    assert sorted(entry.name for entry in directory.iterdir()) == ["10", "9"]
    return directory / "10"


@pytest.fixture(scope="session")
def bfloat16_export(demo_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bfloat16") / "1"
    demo_model.export(directory, beam=2, precision="bfloat16")
    return directory


def create_untrained_model(vocabulary, end_token_bias, max_length):
    """Return a small model with a built optimizer, whose state an export must omit."""
    settings = SMALL_SETTINGS | {"decoder_layers": 1, "max_length": max_length}
    model = Translator.from_preset("tiny", vocabulary, **settings)
    model.decoder.final_norm.bias.assign(end_token_bias * model.embedding.table[END])
    model.compile()
    model.optimizer.build(model.trainable_variables)
    return model


@pytest.fixture(scope="session")
def one_token_model(vocabulary):
    """Each translation has one token."""
    return create_untrained_model(vocabulary, end_token_bias=6, max_length=64)


@pytest.fixture(scope="session", params=[32, pytest.param(64, marks=pytest.mark.slow)])
def variable_length_model(vocabulary, request):
    """Translations end at different steps. The parameter is `max_length`."""
    return create_untrained_model(vocabulary, end_token_bias=3, max_length=request.param)


@pytest.fixture(scope="session")
def one_token_export(one_token_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("one-token") / "1"
    one_token_model.export(directory, max_bytes=4096, n_best=1)
    return directory


@pytest.fixture(scope="session")
def xla_export(variable_length_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("xla-export")
    variable_length_model.save(directory / "model.keras")
    flags = ["--to", directory, "--xla", "--beam", 16, "--n-best", 2, "--max-bytes", 5000]
    return Path(get_stdout(run_semdraft("export", directory / "model.keras", *flags))[:-1])
