"""A SavedModel's throughput and latency in a session with TF Serving's thread settings."""

import itertools
import statistics

import numpy as np

from benchmarks.processes import REPOSITORY_ROOT, Measurement, Worker, start_workers
from benchmarks.report import print_table
from benchmarks.workspace import Workspace

_ONE_THREAD = "intra_op_parallelism_threads: 1\n"
SESSION_CONFIGS = {
    "no flags": "",
    "one thread per op": _ONE_THREAD,
    "compose.yaml": _ONE_THREAD + (REPOSITORY_ROOT / "saved_models/cpu-session.config").read_text(),
}
# (client count, rows per request, sentences per round). The third models how a batching server on
# two cores would group the second's requests, and the fourth how it would split a whole file.
WORKLOADS = [(1, 1, 120), (8, 1, 120), (2, 4, 120), (2, 64, 512)]


def benchmark_serving(workspace: Workspace) -> None:
    """Measure every workload under every session configuration."""
    export_directory = workspace.export_model(workspace.train_tiny_model())
    warmup_lines, lines = map(workspace.read_split, ("val", "test2016"))
    workers = {
        name: Worker("semdraft_concurrent_clients", export_directory, session_config)
        for name, session_config in SESSION_CONFIGS.items()
    }
    cases = list(itertools.product(WORKLOADS, workers))

    def run_round(texts: list[str], size_divisor: int = 1) -> list[Measurement]:
        return [
            workers[name].run_job(
                texts[: count // size_divisor], client_count=client_count, request_size=request_size
            )
            for (client_count, request_size, count), name in cases
        ]

    with start_workers(workers):
        run_round(warmup_lines, size_divisor=2)
        rounds = [run_round(lines) for _ in range(workspace.round_count)]
    rows = []
    for ((client_count, request_size, count), name), *results in zip(cases, *rounds, strict=True):
        speed = statistics.median(count / result.seconds for result in results)
        latencies_ms = [1000 * float(seconds) for result in results for seconds in result.output]
        percentiles = (f"{latency:.1f}" for latency in np.percentile(latencies_ms, [50, 99]))
        rows.append([str(client_count), str(request_size), name, f"{speed:,.0f}", *percentiles])
    header = ["Clients", "Rows per request", "Settings", "Sentences per second", "p50 ms", "p99 ms"]
    print_table("Tiny SavedModel in a plain session, test2016, warm", header, rows)
