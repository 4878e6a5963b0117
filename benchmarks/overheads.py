"""The time cost of the draft, refinement, startup and large inputs."""

import itertools
import statistics
from functools import partial

import semdraft_tf
from benchmarks.processes import (
    JobRunner,
    Worker,
    build_cli_command,
    build_worker_command,
    measure_command,
)
from benchmarks.report import print_results, print_table
from benchmarks.translation import Job, measure_runners
from benchmarks.workspace import Workspace


def benchmark_draft(workspace: Workspace) -> None:
    """Compare a model with its own weights minus the draft, so that output lengths are similar."""
    model_path, control_path = workspace.train_tiny_model(), workspace.directory / "control.keras"
    model = semdraft_tf.load(model_path)
    control = semdraft_tf.Translator(model.config.replace(draft="none"), model.vocabulary)
    for name in ("embedding", "encoder", "decoder"):
        getattr(control, name).set_weights(getattr(model, name).get_weights())
    control.save(control_path)

    job = Job(workspace.read_split("test2016"), workspace.read_split("test2016", "de"))
    with (
        Worker("semdraft_python", control_path) as control_worker,
        Worker("semdraft_python", model_path) as draft_worker,
    ):
        runners = {"draft": draft_worker.run_job, "draft removed": control_worker.run_job}
        results = measure_runners(runners, job, 4 * workspace.round_count, warmup_rounds=2)
    print_results("Draft overhead: tiny, test2016, warm", results, {"draft removed": "draft"})


def benchmark_refinement(workspace: Workspace) -> None:
    """Compare `refine=1` with a single pass, in each interface."""
    model, sources = workspace.train_tiny_model(), workspace.read_split("test2016")
    test_job = Job(sources, workspace.read_split("test2016", "de"))

    def compare_passes(title: str, job: Job, *runners: JobRunner, is_warm: bool = True) -> None:
        named_runners = dict(zip(("refine=0", "refine=1"), runners, strict=True))
        round_count, warmup_rounds = (2 * workspace.round_count - 1, 2) if is_warm else (1, 0)
        results = measure_runners(named_runners, job, round_count, warmup_rounds)
        print_results(f"Refinement: tiny, {title}", results, {"refine=0": "refine=1"})

    with Worker("semdraft_python", model) as worker:
        runners: list[JobRunner] = [worker.run_job, partial(worker.run_job, refine=1)]
        compare_passes("Python, test2016", test_job, *runners)
        compare_passes("Python, batch size 1", Job(sources[:200], unbatched=True), *runners)
    with Worker("semdraft_saved_model", workspace.export_model(model)) as worker:
        worker.run_job(sources[:1])  # Wait for loading: the next export deletes this directory.
        refined_export = workspace.export_model(model, "--refine", "1")
        with Worker("semdraft_saved_model", refined_export) as refining_worker:
            runners = [worker.run_job, refining_worker.run_job]
            compare_passes("SavedModel, test2016", test_job, *runners)
            compare_passes("SavedModel, batch size 1", Job(sources[:40], unbatched=True), *runners)

    command = build_cli_command("translate", model)
    runners = [workspace.create_cold_runner(command + flags) for flags in ([], ["--refine", 1])]
    large_job = Job(workspace.read_split("train")[:10_000])
    compare_passes("new process, 10,000 lines", large_job, *runners, is_warm=False)


def benchmark_startup(workspace: Workspace) -> None:
    """Measure the median wall time of commands that do almost no work."""
    input_file = workspace.write_lines("input.txt", workspace.read_split("test2016")[:1])
    commands = {
        "semdraft train --help": build_cli_command("train", "--help"),
        "import tensorflow": build_worker_command("tensorflow_import"),
        "semdraft translate, 1 line": build_cli_command("translate", workspace.train_tiny_model()),
    }
    rounds = [
        {name: measure_command(command, input_file).seconds for name, command in commands.items()}
        for _ in range(workspace.round_count)
    ]
    rows = [[name, f"{statistics.median(row[name] for row in rounds):.2f}"] for name in commands]
    print_table("Startup", ["Command", "Seconds"], rows)


def benchmark_scaling(workspace: Workspace) -> None:
    """Measure how the time and memory of `semdraft translate` grow with the input."""
    command, rows = build_cli_command("translate", workspace.train_tiny_model()), []
    for line_count in (20_000, 200_000):
        lines = list(itertools.islice(itertools.cycle(workspace.read_split("train")), line_count))
        seconds, peak_mb, translations = workspace.create_cold_runner(command)(lines)
        assert len(translations) == line_count
        rows.append([f"{line_count:,}", f"{seconds:.0f}", f"{peak_mb:,.0f}"])
    print_table("`semdraft translate` by input size", ["Lines", "Seconds", "Peak MB"], rows)
