"""Start subprocesses, and measure their time and peak memory."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple, Self

REPOSITORY_ROOT = Path(__file__).parent.parent
# Each baseline's Python version and requirements. OpenNMT-tf's TensorFlow needs Python <= 3.11.
BASELINES = {
    "opennmt": ("3.11", ["OpenNMT-tf==2.32.0", "tensorflow==2.13.1"]),
    "ctranslate2": ("3.14", ["ctranslate2==4.9.6", "sentencepiece"]),
}
_ENVIRONMENT = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT), "TF_CPP_MIN_LOG_LEVEL": "3"}


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float
    output: list[str]


Command = list[Any]
JobRunner = Callable[..., Measurement]
"""A function of `lines` and, optionally, `unbatched`: whether to translate one line per call."""


def install_baseline(name: str, work_directory: Path) -> Path:
    """Create the baseline's virtual environment if it is missing, and return its interpreter."""
    venv = work_directory / "peers" / name
    if not (venv / "installed").exists():
        python_version, requirements = BASELINES[name]
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", python_version, venv], check=True)
        subprocess.run([*uv, "pip", "install", "--python", venv, *requirements], check=True)
        (venv / "installed").touch()
    return venv / "bin/python"


def build_worker_command(name: str, *args: Any, python: Path | str = sys.executable) -> Command:
    return [python, "-m", f"benchmarks.workers.{name}", *args]


def build_cli_command(*args: Any) -> Command:
    return [sys.executable, "-m", "semdraft_tf", *args]


def _start_process(command: Command, **streams: Any) -> subprocess.Popen[str]:
    argv = list(map(str, command))
    return subprocess.Popen(argv, stdout=PIPE, env=_ENVIRONMENT, text=True, **streams)


def read_peak_mb(pid: int) -> float:
    """Return a running process's peak RSS. `getrusage` would include its parent's at the fork."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) / 1024 if match else 0.0


def measure_command(
    command: Command, input_file: Path = Path(os.devnull), capture_stderr: bool = False
) -> Measurement:
    """Run `command` to completion, and raise RuntimeError if its exit status is not zero."""
    start_time, peak_mb = time.perf_counter(), 0.0
    with input_file.open("rb") as stdin:
        stderr = subprocess.STDOUT if capture_stderr else subprocess.DEVNULL
        process = _start_process(command, stdin=stdin, stderr=stderr)
    while True:
        try:
            output, _ = process.communicate(timeout=0.05)
            break
        except subprocess.TimeoutExpired:
            peak_mb = max(peak_mb, read_peak_mb(process.pid))
    if process.returncode:
        raise RuntimeError(f"{command} exited with status {process.returncode}:\n{output[-3000:]}")
    return Measurement(time.perf_counter() - start_time, peak_mb, output.splitlines())


class Worker:
    """A subprocess that keeps its model loaded between jobs. See `workers/protocol.py`."""

    def __init__(self, name: str, *args: Any, python: Path | str = sys.executable) -> None:
        self.command = build_worker_command(name, *args, python=python)

    def __enter__(self) -> Self:
        self._process = _start_process(self.command, stdin=PIPE)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def run_job(self, lines: list[str], unbatched: bool = False, **options: Any) -> Measurement:
        """Send one job and wait for its response. The time is measured inside the worker."""
        assert self._process.stdin and self._process.stdout
        job = {"lines": lines, "unbatched": unbatched, "options": options}
        print(json.dumps(job), file=self._process.stdin, flush=True)
        response = json.loads(self._process.stdout.readline())
        return Measurement(response["seconds"], read_peak_mb(self._process.pid), response["output"])


@contextlib.contextmanager
def start_workers(workers: Mapping[str, Worker]) -> Iterator[dict[str, Worker]]:
    """Start all `workers`, and stop them on exit."""
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(worker) for name, worker in workers.items()}
