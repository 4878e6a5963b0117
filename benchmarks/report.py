"""Aggregate interleaved measurements, and print them as Markdown tables."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from semdraft_tf.evaluation.markdown import format_markdown_table


class Result(NamedTuple):
    throughput: float
    peak_mb: float
    bleu_score: float | None = None


def run_interleaved(
    systems: Mapping[str, Callable[[], Result]], round_count: int, warmup_rounds: int = 0
) -> dict[str, Result]:
    """Return each system's median throughput and maximum memory over `round_count` rounds.

    Each round runs every system once, so that drift in the machine's speed affects all equally.
    """
    rounds = [
        {name: measure_system() for name, measure_system in systems.items()}
        for _ in range(warmup_rounds + round_count)
    ][warmup_rounds:]
    return {
        name: last_result._replace(
            throughput=statistics.median(results[name].throughput for results in rounds),
            peak_mb=max(results[name].peak_mb for results in rounds),
        )
        for name, last_result in rounds[-1].items()
    }


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n### {title}\n\n{format_markdown_table(header, rows)}", end="", flush=True)


def print_results(
    title: str, results: Mapping[str, Result], baselines: dict[str, str], unit: str = "Sentences"
) -> None:
    """Print one row per system. `baselines` maps a system to the denominator of its ratio."""
    has_bleu = any(result.bleu_score is not None for result in results.values())
    rows = []
    for name, (throughput, peak_mb, bleu_score) in results.items():
        baseline = baselines.get(name)
        ratio = f"{throughput / results[baseline].throughput:.2f} to {baseline}" if baseline else ""
        speed = f"{throughput:,.0f}" if throughput >= 100 else f"{throughput:.3g}"
        rows.append([name, speed, ratio, f"{peak_mb:,.0f}", *[f"{bleu_score or 0:.2f}"] * has_bleu])
    header = ["System", f"{unit} per second", "Ratio", "Peak MB", *["BLEU"] * has_bleu]
    print_table(title, header, rows)
