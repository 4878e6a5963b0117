"""Each decoder's translation throughput, relative to left-to-right decoding."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.processes import Worker, start_workers
from benchmarks.report import Result, print_results
from benchmarks.translation import Job, measure_runners
from benchmarks.workspace import Workspace


def _train_decoders(workspace: Workspace) -> dict[str, Path]:
    l2r_run = workspace.train_tiny_model()
    runs = {"l2r": l2r_run, "l2r-fr": workspace.train_on_multi30k("l2r-fr", ["fr"], 185)}
    for decoder, targets, steps_per_epoch, extra_flags in (
        ("r2l", ["de"], 180, []),
        ("bidirectional", ["de"], 190, []),  # Pseudo-references halve the pairs per batch.
        ("middle", ["de"], 169, ["--distill-from", l2r_run]),
        ("two-target", ["de", "fr"], 203, []),
    ):
        flags = "--decoder", decoder, *extra_flags
        runs[decoder] = workspace.train_on_multi30k(decoder, targets, steps_per_epoch, *flags)
    return runs


def _compare_decoders(
    title: str, workers: dict[str, Worker], job: Job, round_count: int, **search_options: Any
) -> None:
    runners = {name: partial(worker.run_job, **search_options) for name, worker in workers.items()}
    results = measure_runners(runners, job, round_count, warmup_rounds=2)
    german, french = results["l2r"], results.pop("l2r-fr")
    baselines = dict.fromkeys(results.keys() - {"l2r"}, "l2r") | {"two-target": "two l2r models"}
    sequential_throughput = 1 / (1 / german.throughput + 1 / french.throughput)
    results["two l2r models"] = Result(sequential_throughput, german.peak_mb + french.peak_mb)
    print_results(f"Decoders: {title}", results, baselines)


def benchmark_decoders(workspace: Workspace) -> None:
    """Compare the decoders on test2016, in Python and as SavedModels."""
    runs, lines = _train_decoders(workspace), workspace.read_split("test2016")
    rounds, job = 2 * workspace.round_count - 1, Job(lines[:300], unbatched=True)
    workers = {name: Worker("semdraft_python", run) for name, run in runs.items()}
    with start_workers(workers), Worker("semdraft_python", runs["l2r"], runs["r2l"]) as reranker:
        _compare_decoders("Python, test2016", workers | {"reranked": reranker}, Job(lines), rounds)
        _compare_decoders("Python, batch size 1", workers, job, rounds)
        _compare_decoders("Python, batch size 1, greedy", workers, job, rounds, beam=1)
    with contextlib.ExitStack() as stack:
        for name, run in runs.items():
            workers[name] = Worker("semdraft_saved_model", workspace.export_model(run))
            # Wait for the model to load, because the next export deletes its directory.
            stack.enter_context(workers[name]).run_job(lines[:1])
        rounds, job = workspace.round_count, Job(lines[:30], unbatched=True)
        _compare_decoders("SavedModel, test2016", workers, Job(lines), rounds)
        _compare_decoders("SavedModel, batch size 1", workers, job, rounds)
