"""Running exports as TF Serving does, and computing their expected outputs."""

import contextlib
import pickle
import subprocess
from pathlib import Path

import pytest
from files import ROOT
from processes import get_default_thread_environment

CONFIG_DIRECTORY = ROOT / "saved_models"
CPU_SESSION_CONFIG = (CONFIG_DIRECTORY / "cpu-session.config").read_text()
SIGNATURES = ("serving_default", "n_best", "score")

parametrize_session_config = pytest.mark.parametrize(
    "config", ["", CPU_SESSION_CONFIG], ids=["default", "compose"]
)


@contextlib.contextmanager
def start_plain_session(interpreter, **environment):
    """Yield a function that calls a function of plain_session.py, by name, in a child process."""
    command = [interpreter, ROOT / "tests/programs/plain_session.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment["TF_NUM_INTEROP_THREADS"] = "2"  # fewer than the client threads, on any machine
    with subprocess.Popen(
        command, env=get_default_thread_environment() | environment, **pipes
    ) as process:

        def call_function(name, *arguments, **keywords):
            arguments = [str(x) if isinstance(x, Path) else x for x in arguments]
            pickle.dump((name, arguments, keywords), process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
            if isinstance(result, Exception):
                raise result
            return result

        yield call_function


def compute_expected_outputs(model, lines, **search):
    """Return the outputs that `serving_default` must give for `lines`."""
    best = [hypothesis for (hypothesis,) in model.translate_n_best(lines, 1, **search)]
    return {
        "translation": [text for text, _ in best],
        "score": pytest.approx([score for _, score in best], rel=1e-4, abs=1e-3),
        "truncated": [False] * len(lines),
    }
