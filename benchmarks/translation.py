"""Text-to-text translation throughput with beam 4, against CTranslate2 with the same weights."""

import json
import operator
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.processes import (
    JobRunner,
    Worker,
    build_cli_command,
    build_worker_command,
    install_baseline,
    start_workers,
)
from benchmarks.report import Result, print_results, run_interleaved
from benchmarks.workspace import Workspace
from semdraft_tf.data.text import read_lines
from semdraft_tf.evaluation.scores import compute_bleu
from semdraft_tf.tf_utils.hardware import count_cores

FLOAT32, INT8 = "CTranslate2 float32", "CTranslate2 int8"


class Job(NamedTuple):
    lines: list[str]
    references: list[str] | None = None
    unbatched: bool = False


def measure_runners(
    runners: Mapping[str, JobRunner], job: Job, round_count: int, warmup_rounds: int = 0
) -> dict[str, Result]:
    """Measure each runner's sentences per second on `job`, and its BLEU if there are references."""

    def measure_runner(run_job: JobRunner) -> Result:
        seconds, peak_mb, translations = run_job(job.lines, job.unbatched)
        assert len(translations) == len(job.lines)
        bleu_score = compute_bleu(translations, job.references) if job.references else None
        return Result(len(job.lines) / seconds, peak_mb, bleu_score)

    systems = {name: partial(measure_runner, runner) for name, runner in runners.items()}
    return run_interleaved(systems, round_count, warmup_rounds)


def _compare_runners(title: str, runners: dict[str, JobRunner], job: Job, rounds: int = 1) -> None:
    """Print ratios to CTranslate2's faster precision or, for the SavedModel, to its float32."""
    results = measure_runners(runners, job, rounds)
    fastest = max((FLOAT32, INT8), key=lambda name: results[name].throughput)
    baselines = {name: fastest for name in results if name not in (FLOAT32, INT8)}
    print_results(title, results, baselines | {"SavedModel": FLOAT32})


def _tune_ctranslate2(worker: Worker, job: Job, **options: Any) -> dict[str, Any]:
    """Return `options` with CTranslate2's fastest thread counts and batch size for `job`."""
    candidates = [{"threads": [1, count], "batch_size": 1} for count in {1, count_cores()}]
    if not job.unbatched:
        candidates = [{"threads": [1, count_cores()], "batch_size": 32}]
        candidates += [
            {"threads": [count_cores(), 1], "batch_size": size} for size in (8, 16, 32, 64)
        ]

    def measure_seconds(candidate: dict[str, Any]) -> float:
        worker.run_job(job.lines[:1], **candidate)
        return worker.run_job(job.lines, job.unbatched, **candidate, **options).seconds

    return min(candidates, key=measure_seconds) | options


def _create_workers(workspace: Workspace, model: Path, *export_flags: str) -> dict[str, Worker]:
    converted_model = workspace.convert_to_ctranslate2(model)
    python = install_baseline("ctranslate2", workspace.directory)
    return {
        FLOAT32: Worker("ctranslate2_engine", converted_model, "float32", python=python),
        INT8: Worker("ctranslate2_engine", converted_model, "int8", python=python),
        "Python": Worker("semdraft_python", model),
        "SavedModel": Worker("semdraft_saved_model", workspace.export_model(model, *export_flags)),
    }


def _warm_up_workers(workers: dict[str, Worker], job: Job, **options: Any) -> dict[str, Any]:
    """Run `job` on each worker, and return runners. CTranslate2's are tuned, and get `options`."""
    runners: dict[str, JobRunner] = {}
    for name, worker in workers.items():
        tuned_options = _tune_ctranslate2(worker, job, **options) if name in (FLOAT32, INT8) else {}
        runners[name] = partial(worker.run_job, **tuned_options)
        for _ in range(2):  # Each TensorFlow thread builds its own kernels.
            runners[name](job.lines, job.unbatched)
    return runners


def _check_greedy_parity(workers: dict[str, Worker], lines: list[str]) -> None:
    expected = (
        workers[FLOAT32].run_job(lines, threads=[count_cores(), 1], batch_size=32, beam=1).output
    )
    actual = workers["Python"].run_job(lines, beam=1).output
    match_count = sum(map(operator.eq, actual, expected, strict=True))
    print(f"\nGreedy output matches {FLOAT32} on {match_count:,} of {len(lines):,} lines.")
    if match_count < 0.99 * len(lines):
        raise RuntimeError(f"Bad conversion: {match_count} of {len(lines)} match, expected 99%")


def benchmark_tiny_model(workspace: Workspace) -> None:
    """Compare a trained `tiny` model with CTranslate2, in warm workers and in new processes."""
    model, rounds = workspace.train_tiny_model("none"), workspace.round_count
    valid, sources, train = map(workspace.read_split, ("val", "test2016", "train"))
    references = workspace.read_split("test2016", "de")
    news = list(read_lines(workspace.newstest_file))
    with start_workers(_create_workers(workspace, model)) as workers:
        _check_greedy_parity(workers, sources)
        command = build_worker_command("semdraft_unpruned_search", model)
        unpruned = workspace.create_cold_runner(command)(sources).output
        pruned = workers["Python"].run_job(sources).output
        match_count = sum(map(operator.eq, pruned, unpruned, strict=True))
        bleu_score = compute_bleu(unpruned, references)
        print(f"Search without pruning ({bleu_score:.2f} BLEU) matches on {match_count:,} lines.")

        runners = _warm_up_workers(workers, Job(valid))
        _compare_runners("Tiny, test2016, warm", runners, Job(sources, references), rounds)
        _compare_runners("Tiny, 20,000 Multi30k lines, warm", runners, Job(train[:20_000]))

        commands = {
            name: [*workers[name].command, json.dumps(runners[name].keywords)]
            for name in (FLOAT32, INT8)
        } | {"semdraft translate": build_cli_command("translate", model)}
        runners = {name: workspace.create_cold_runner(argv) for name, argv in commands.items()}
        for job in (Job(sources), Job(train[:20_000])):
            _compare_runners(f"Tiny, {len(job.lines):,} Multi30k lines, new process", runners, job)

        runners = _warm_up_workers(workers, Job(news[-300:]))
        _compare_runners("Tiny, 1,000 newstest2014 lines, warm", runners, Job(news[:1000]))

        runners = _warm_up_workers(workers, Job(valid[:400], unbatched=True))
        # Longer sentences trigger XLA compilation of the second padded length.
        workers["Python"].run_job(news[-400:], unbatched=True)
        job = Job(sources[:200], unbatched=True)
        _compare_runners("Tiny, test2016, batch size 1, warm", runners, job, rounds)


def benchmark_base_model(workspace: Workspace) -> None:
    """Compare an untrained `base` model. Both engines generate 2n + 10 tokens for a source of n.

    `beam_margin` is disabled, because the model's peaked distributions would prune most hypotheses.
    """
    valid, sources = map(workspace.read_split, ("val", "test2016"))
    news, model = list(read_lines(workspace.newstest_file)), workspace.create_base_model()
    with start_workers(_create_workers(workspace, model, "--beam-margin", "1e6")) as workers:
        for title, warmup_lines, job in [
            ("200 test2016 lines", valid[:64], Job(sources[:200])),
            ("64 newstest2014 lines", news[-16:], Job(news[:64])),
            ("test2016, batch size 1", valid[:2], Job(sources[:10], unbatched=True)),
        ]:
            runners = _warm_up_workers(workers, job._replace(lines=warmup_lines), force_length=True)
            for name, dtype in {"Python": "float32", "Python, bfloat16": "bfloat16"}.items():
                runners[name] = partial(workers["Python"].run_job, beam_margin=1e6, precision=dtype)
                for _ in range(2):
                    runners[name](warmup_lines, job.unbatched)
            _compare_runners(f"Base with forced lengths, {title}, warm", runners, job)
