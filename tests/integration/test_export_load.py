"""An export under concurrent and repeated requests."""

import random
import sys

import numpy as np
import pytest
from sample_sources import EDGE_CASES, SOURCES
from serving import parametrize_session_config

pytestmark = pytest.mark.xdist_group("export")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def sample_batches(batch_count, lines, sizes, seed=0):
    generator = random.Random(seed)
    return [generator.choices(lines, k=generator.choice(sizes)) for _ in range(batch_count)]


@parametrize_session_config
def test_eight_threads_match_one_thread(each_tensorflow, demo_export, config):
    batches = sample_batches(32, [*SOURCES, *EDGE_CASES[:4]], [1, 1, 2, 5, 17, 40])
    sequential, concurrent = (
        each_tensorflow("predict_on_threads", demo_export, batches, thread_count, config)
        for thread_count in (1, 8)
    )
    assert concurrent == sequential


def measure_memory_after_rounds(call_function, export, config, seeds, request_count):
    """Return the resident bytes after each round of `request_count` requests, one per seed."""
    words, measurements = " ".join(SOURCES).lower().split(), []
    for seed in seeds:
        lines = [" ".join(line) for line in sample_batches(1000, words, range(1, 8), seed)]
        requests = sample_batches(request_count, lines, [1, 1, 2, 5], seed)
        measurements.append(call_function("measure_resident_bytes", export, requests, config))
    return measurements


@linux_only
def test_resident_memory_does_not_grow_in_every_round(current_tensorflow, one_token_export):
    """The rounds are equal, so caches fill in the first ones, but a leak adds memory in each."""
    sizes = measure_memory_after_rounds(current_tensorflow, one_token_export, "", [0] * 10, 50)
    assert np.diff(sizes).min() < 50 * 4000  # a smaller leak is hidden by the allocator


@linux_only
@pytest.mark.slow
@parametrize_session_config
def test_resident_memory_is_constant_over_10000_requests(
    current_tensorflow, one_token_export, config
):
    sizes = measure_memory_after_rounds(
        current_tensorflow, one_token_export, config, range(11), 1000
    )
    assert sizes[-1] - sizes[0] < 10_000 * 200  # less than a small tensor per request
