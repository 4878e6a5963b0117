"""Detects the language of monolingual text, and samples its sentences for batches of pairs."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.corpus import Corpus

_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 200  # of each line


def check_monolingual(monolingual: Sequence[Corpus], parallel: Corpus) -> None:
    """Raise InputError unless `monolingual` lists one-sided corpora that `parallel` can use."""
    if monolingual and parallel.files:
        raise InputError("monolingual text needs a text source, not speech or images")
    if not isinstance(monolingual, Sequence) or not all(
        isinstance(corpus, Corpus) and corpus.column_count == 1 for corpus in monolingual
    ):
        raise InputError("monolingual takes a list of Corpus.from_text or Corpus.from_sentences")


def _count_trigrams(lines: Iterable[str]) -> Counter[str]:
    prefixes = (line[:_SAMPLE_CHARACTERS] for line in itertools.islice(lines, _SAMPLE_LINES))
    return Counter(prefix[start : start + 3] for prefix in prefixes for start in range(len(prefix)))


def detect_side(monolingual: Corpus, parallel: Corpus) -> int:
    """Return 0 if `monolingual` is in the source language of `parallel`, or 1 for the target's.

    The result is the side whose character trigram counts have the higher cosine similarity.
    """
    counts = _count_trigrams(line for (line,) in monolingual)

    def compute_similarity(side: int) -> float:
        side_counts = _count_trigrams(row[side] for row in parallel)
        dot_product = sum(count * side_counts[trigram] for trigram, count in counts.items())
        return dot_product / (math.hypot(*side_counts.values()) or 1)

    return max((0, 1), key=compute_similarity)


class MonolingualSampler:
    """Samples, for each pair, a monolingual sentence at about the same quantile of length.

    The sentences therefore fit the shape of the batch, so no new shapes are compiled, and each
    is sampled equally often. A sentence that is longer than its batch is truncated.

    Args:
        pair_lengths: [pairs]. The length of each pair's longest side.
        sentence_lengths: [sentences]. The length of each monolingual sentence.
        seed: The seed for sampling.
    """

    def __init__(
        self, pair_lengths: NDArray[np.int32], sentence_lengths: NDArray[np.int32], seed: int
    ) -> None:
        self._pair_ranks = np.argsort(np.argsort(pair_lengths, kind="stable"))
        self._sentence_order = np.argsort(sentence_lengths, kind="stable")
        self._seed = seed

    def sample_indices(self, pair_indices: NDArray[np.intp], step: int) -> NDArray[np.intp]:
        """Return a sentence index for each pair. `step` is the index of the batch in the run.

        The result is a pure function of the arguments, so a resumed run samples the same sentences.
        """
        ranks, sentence_count = self._pair_ranks[pair_indices], len(self._sentence_order)
        rng = np.random.default_rng([self._seed, step, 1])
        offsets = rng.integers(sentence_count, size=len(pair_indices))
        return self._sentence_order[(ranks * sentence_count + offsets) // len(self._pair_ranks)]
