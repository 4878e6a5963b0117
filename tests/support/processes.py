"""Running Python and `semdraft` in child processes."""

import contextlib
import functools
import json
import multiprocessing.forkserver
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

TIMEOUT_SECONDS = 600


def format_flags(**settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def get_default_thread_environment():
    """Return the environment without the thread limit that conftest.py sets."""
    return {name: x for name, x in os.environ.items() if name != "TF_NUM_INTRAOP_THREADS"}


def run_python(*arguments, stdin=b"", **options):
    """Run a new interpreter. Importing TensorFlow there takes seconds: prefer `run_semdraft`."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, timeout=TIMEOUT_SECONDS, **options
    )


def get_stdout(result):
    """Assert that the process succeeded, and return its standard output."""
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


@functools.cache
def _start_fork_server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["semdraft_tf.cli.main", "semdraft_tf.runs.training_loop"])
    with mock.patch.dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="1"):
        multiprocessing.forkserver.ensure_running()
    return context


def _run_child(arguments, stream_paths, cwd, environment, setup):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    for descriptor, path in zip((sys.stdin.fileno(), 1, 2), stream_paths, strict=True):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    # A shell's background job ignores SIGINT, and its children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if setup:
        setup()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__")
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


class ForkedPython(contextlib.AbstractContextManager):
    """Runs `python *arguments` in a fork of a server that has imported TensorFlow.

    `arguments` start with a script's path, or with "-m" and a module. `setup` is a picklable
    function that the child calls first. Leaving the context kills the process.
    """

    def __init__(self, *arguments, stdin=b"", cwd=".", env=None, setup=None):
        self._arguments = list(map(str, arguments))
        self._directory = tempfile.TemporaryDirectory()
        paths = [Path(self._directory.name, name) for name in ("stdin", "stdout", "stderr")]
        for path, content in zip(paths, (stdin, b"", b""), strict=True):
            path.write_bytes(content)
        _, self._stdout_path, self._stderr_path = paths
        job = self._arguments, paths, Path(cwd).resolve(), dict(env or os.environ), setup
        self._process = _start_fork_server().Process(target=_run_child, args=job, daemon=True)
        self._process.start()

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._directory.cleanup()

    def send_signal(self, signal_number):
        os.kill(self._process.pid, signal_number)

    def wait_for_log_line(self, substring):
        """Return the first line of standard error that contains `substring`."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            is_running = self._process.is_alive() and time.monotonic() < deadline
            log = self._stderr_path.read_text(errors="replace")
            if substring in log:
                return next(line for line in log.splitlines() if substring in line)
            assert is_running, f"expected {substring!r} in standard error:\n{log}"
            time.sleep(0.02)

    def wait(self):
        """Wait for the process to exit, and return a `subprocess.CompletedProcess`."""
        self._process.join(TIMEOUT_SECONDS)
        outputs = self._stdout_path.read_bytes(), self._stderr_path.read_bytes()
        return subprocess.CompletedProcess(self._arguments, self._process.exitcode, *outputs)


def run_forked(*arguments, **options):
    with ForkedPython(*arguments, **options) as process:
        return process.wait()


start_semdraft = functools.partial(ForkedPython, "-m", "semdraft_tf")
run_semdraft = functools.partial(run_forked, "-m", "semdraft_tf")


@contextlib.contextmanager
def start_workers(*arguments, cwd):
    """Yield two `ForkedPython`s that TF_CONFIG joins on loopback. `cwd` has a path for each."""
    cluster = {"worker": [f"127.0.0.1:{port}" for port in find_free_ports(2)]}
    with contextlib.ExitStack() as stack:
        workers = []
        for index, directory in enumerate(cwd):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {"TF_CONFIG": config, "no_proxy": "127.0.0.1"}
            worker = ForkedPython(*arguments, cwd=directory, env=environment)
            workers.append(stack.enter_context(worker))
        yield workers


def find_free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [stack.enter_context(server).getsockname()[1] for server in servers]


def wait_for_logs(processes, expected_status=0):
    """Assert the exit status of each `ForkedPython`, and return the standard error of each."""
    results = [process.wait() for process in processes]
    logs = [result.stderr.decode() for result in results]
    assert [result.returncode for result in results] == [expected_status] * len(logs), logs
    return logs


def create_kill_hook(event, filename, after=False):
    """Return a `setup` that sends SIGKILL before, or just `after`, an operation on `filename`.

    `event` is an audit event: "os.rename", which matches the destination, or "os.remove".
    """
    return functools.partial(_add_kill_hook, event, filename, after)


def _add_kill_hook(expected_event, filename, after):
    has_matched = False

    def handle_event(event, arguments):
        nonlocal has_matched
        is_match = event == expected_event and Path(arguments[event == "os.rename"]).match(filename)
        if event != "os.kill" and (has_matched or (is_match and not after)):
            os.kill(os.getpid(), signal.SIGKILL)
        has_matched |= is_match

    sys.addaudithook(handle_event)
