"""Assigns pairs to batches, as a pure function of their lengths, the seed and the epoch."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class PlannedBatch(NamedTuple):
    """A batch of shape [row_count, length]. The rows after those of `pair_indices` are padding."""

    pair_indices: NDArray[np.intp]
    row_count: int
    length: int


def compute_bucket_bounds(lengths: NDArray[np.int32], max_buckets: int) -> NDArray[np.intp]:
    """Return up to `max_buckets` ascending padded lengths that minimize the padding of `lengths`.

    This is dynamic programming over the distinct lengths, which adds one bucket in each iteration.
    """
    values, counts = np.unique(lengths, return_counts=True)
    prefix_sums = np.concatenate([[0], np.cumsum(counts)])
    # bucket_costs[i, j] is the token count of a bucket of values[i:j], padded to values[j - 1].
    bucket_costs = (prefix_sums[None, :] - prefix_sums[:, None]) * np.concatenate([[0.0], values])
    bucket_costs[np.tril_indices(len(prefix_sums))] = np.inf
    min_costs, backpointers = bucket_costs[0], []
    for _ in range(min(max_buckets, len(values)) - 1):
        candidate_costs = min_costs[:, None] + bucket_costs
        backpointers.append(candidate_costs.argmin(axis=0))
        min_costs = candidate_costs.min(axis=0)
    ends = [len(values)]
    for starts in reversed(backpointers):
        ends.append(starts[ends[-1]])
    return values[np.array(ends[::-1]) - 1]


class BatchPlan:
    """Groups pairs of similar length into batches with at most `max_shapes` distinct shapes.

    The remainder of each bucket joins the next longer one, so an epoch has at most one partial
    batch.

    Args:
        lengths: [pairs]. The length of each pair's longest side, at most `max_tokens`.
        max_tokens: The limit on a batch's row count times its padded length.
        max_shapes: The maximum number of length buckets.
        seed: The seed for shuffling.

    Attributes:
        bounds: [buckets]. The padded length of each bucket, in ascending order.
        batches_per_epoch: The number of batches, which is the same in every epoch.
    """

    def __init__(
        self, lengths: NDArray[np.int32], max_tokens: int, max_shapes: int, seed: int
    ) -> None:
        self.bounds = compute_bucket_bounds(lengths, max_shapes)
        bucket_ids = np.searchsorted(self.bounds, lengths)
        self._buckets = [np.flatnonzero(bucket_ids == index) for index in range(len(self.bounds))]
        self._max_tokens, self._seed = max_tokens, seed
        self.batches_per_epoch = len(self.plan_epoch(0))

    def plan_epoch(self, epoch: int) -> list[PlannedBatch]:
        """Return batches that contain each pair once, shuffled by the seed and `epoch`."""
        rng = np.random.default_rng([self._seed, epoch])
        batches: list[PlannedBatch] = []
        pending = np.empty(0, np.intp)
        for length, bucket in zip(self.bounds.tolist(), self._buckets, strict=True):
            row_count = self._max_tokens // length
            pending = rng.permutation(np.concatenate([pending, bucket]))
            batched, pending = np.split(pending, [len(pending) // row_count * row_count])
            batches += [PlannedBatch(x, row_count, length) for x in batched.reshape(-1, row_count)]
        if len(pending):
            # If this is the only batch, there is no shape to match, so it needs no padding rows.
            batches.append(PlannedBatch(pending, row_count if batches else len(pending), length))
        return [batches[index] for index in rng.permutation(len(batches))]

    def iterate_from_step(self, step: int) -> Iterator[PlannedBatch]:
        """Iterate over the batches of all epochs indefinitely, skipping the first `step`."""
        first_epoch, skip_count = divmod(step, self.batches_per_epoch)
        epochs = map(self.plan_epoch, itertools.count(first_epoch))
        return itertools.islice(itertools.chain.from_iterable(epochs), skip_count, None)
