"""Speech and image throughput in Python, as a SavedModel and on the command line."""

from functools import partial
from pathlib import Path

import soundfile

from benchmarks.media_data import create_corpus
from benchmarks.processes import JobRunner, Worker, build_cli_command
from benchmarks.report import Result, print_results, run_interleaved
from benchmarks.workspace import Workspace
from semdraft_tf.common.atomic_files import write_atomically
from semdraft_tf.data.media_files import read_list_paths


def _train_media_model(
    workspace: Workspace, corpus_name: str, input_directories: list[Path], *flags: object
) -> tuple[Path, list[str]]:
    """Train a two-target model on a generated corpus. Return its run directory and test files."""
    if not (directory := workspace.directory / f"{corpus_name}-data").exists():
        with write_atomically(directory) as temporary_directory:
            create_corpus(corpus_name, [*input_directories, temporary_directory])
    train, valid = (
        [directory / f"{split}.{suffix}" for suffix in ("list", "en", "de")]
        for split in ("train", "valid")
    )
    flags = "--train", *train, "--valid", *valid, "--decoder", "two-target", *flags
    run_directory = workspace.train_model(corpus_name, *flags)
    return run_directory, list(read_list_paths(directory / "test.list", "utf-8"))


def _compare_interfaces(
    title: str, unit: str, workspace: Workspace, model_path: Path, sizes: dict[str, float]
) -> None:
    """Print each interface's throughput. `sizes` maps each test file to its size in `unit`."""
    all_paths, sample_paths = list(sizes), list(sizes)[:30]

    def measure_throughput(run_job: JobRunner, paths: list[str], unbatched: bool = False) -> Result:
        seconds, peak_mb, _ = run_job(paths, unbatched)
        return Result(sum(sizes[path] for path in paths) / seconds, peak_mb)

    with (
        Worker("semdraft_python", model_path) as python_worker,
        Worker("semdraft_saved_model", workspace.export_model(model_path)) as export_worker,
    ):
        systems = {}
        for name, worker in {"Python": python_worker, "SavedModel": export_worker}.items():
            worker.run_job(sample_paths)
            measure_worker = partial(measure_throughput, worker.run_job)
            systems[name] = partial(measure_worker, all_paths)
            systems[f"{name}, batch size 1"] = partial(measure_worker, sample_paths, unbatched=True)
        results = run_interleaved(systems, workspace.round_count)
    cold_runner = workspace.create_cold_runner(build_cli_command("translate", model_path))
    results["new process"] = measure_throughput(cold_runner, all_paths)
    print_results(f"{title}, {len(sizes):,} files", results, {}, unit)


def benchmark_speech(workspace: Workspace) -> None:
    flags = "--source", "speech", "--steps", 1800, "--batch-tokens", 2000, "--spec-augment", 0
    run, paths = _train_media_model(workspace, "spoken", [workspace.multi30k_directory], *flags)
    durations = {path: soundfile.info(path).duration for path in paths}
    _compare_interfaces("Speech", "Audio seconds", workspace, run, durations)


def benchmark_images(workspace: Workspace) -> None:
    flags = "--source", "image", "--backbone", "hf://timm/resnet18.a1_in1k", "--steps", 600
    run, paths = _train_media_model(workspace, "scenes", [], *flags)
    _compare_interfaces("Images", "Images", workspace, run, dict.fromkeys(paths, 1))
