"""Time and memory to prepare a large corpus, and startup time once it is cached."""

import itertools
import random
import shutil
import subprocess
import time
from pathlib import Path

import semdraft_tf
from benchmarks.processes import (
    REPOSITORY_ROOT,
    build_cli_command,
    build_worker_command,
    measure_command,
)
from benchmarks.report import print_table
from benchmarks.workspace import Workspace

PAIR_COUNTS = (500_000, 5_000_000)


def write_perturbed_corpus(tatoeba_file: Path, pair_count: int, output_file: Path) -> None:
    """Write a TSV that cycles through Tatoeba's pairs, appending a random word to each side."""
    pairs, rng = list(semdraft_tf.Corpus.from_files(tatoeba_file)), random.Random(0)
    rng.shuffle(pairs)  # The file is sorted by length, so a prefix would have shorter sentences.
    with output_file.open("w", encoding="utf-8") as file:
        for pair in itertools.islice(itertools.cycle(pairs), pair_count):
            words = (rng.choice(text.split()) for text in rng.choice(pairs))
            print(*map(" ".join, zip(pair, words, strict=True)), sep="\t", file=file)


def measure_time_to_first_step(*train_flags: object) -> float:
    """Start `semdraft train`, kill it at its first progress line, and return the seconds taken."""
    command, start_time = build_cli_command("train", *train_flags), time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=REPOSITORY_ROOT) as child:
        assert child.stderr
        has_stepped = any(line.startswith("step ") for line in child.stderr)
        child.kill()
    assert has_stepped, f"{command} exited before its first training step"
    return time.perf_counter() - start_time


def benchmark_preparation(workspace: Workspace) -> None:
    tatoeba_file = workspace.multi30k_directory.parent / "tatoeba" / "en-de.tsv.gz"
    scratch, rows = workspace.directory / "scratch", []
    corpus_file, cache = scratch / "pairs.tsv", scratch / "cache"
    for pair_count in PAIR_COUNTS:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        write_perturbed_corpus(tatoeba_file, pair_count, corpus_file)
        command = build_worker_command("semdraft_prepare", corpus_file, cache)
        seconds, peak_mb, _ = measure_command(command, capture_stderr=True)
        flags = "--train", corpus_file, "--cache", cache, "--out", scratch / "run"
        cached_seconds = measure_time_to_first_step(*flags)
        cache_mb = sum(path.stat().st_size for path in cache.rglob("*")) / 2**20
        rows.append([f"{n:,.0f}" for n in (pair_count, seconds, peak_mb, cache_mb, cached_seconds)])
    shutil.rmtree(scratch)
    header = ["Pairs", "Seconds", "Peak MB", "Cache MB", "Cached run: seconds to first step"]
    print_table("TSV preparation and batch planning, tiny", header, rows)
