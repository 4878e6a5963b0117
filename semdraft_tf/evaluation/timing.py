"""Measurement of the relative translation times of several systems."""

import statistics
import time
from collections.abc import Callable, Sequence

TranslateFunction = Callable[[Sequence[str]], list[str]]

_MAX_ROUNDS = 5
_TIME_BUDGET_SECONDS = 60


def _measure_seconds(translate: TranslateFunction, sources: Sequence[str]) -> float:
    start_time = time.perf_counter()
    translate(sources)
    return time.perf_counter() - start_time


def measure_relative_times(functions: list[TranslateFunction], texts: Sequence[str]) -> list[float]:
    """Return each function's median time to translate `texts`, relative to the first function's.

    Each round calls every function once, and ratios are taken within a round, so that drift in the
    machine's speed affects all functions equally. The caller must warm up each function first.
    """
    rounds: list[list[float]] = []
    while len(rounds) < _MAX_ROUNDS and sum(map(sum, rounds)) < _TIME_BUDGET_SECONDS:
        rounds.append([_measure_seconds(translate, texts) for translate in functions])
    ratios = ([seconds / durations[0] for seconds in durations] for durations in rounds)
    return [statistics.median(column) for column in zip(*ratios, strict=True)]
