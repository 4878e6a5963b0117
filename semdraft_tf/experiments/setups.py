"""The data and the config that all systems of a table share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config
from semdraft_tf.data.corpus import Corpus


class Setup(NamedTuple):
    """The training conditions of a table.

    Attributes:
        config: the config of every run, apart from `draft` and `seed`.
        pairs: the parallel training corpus.
        validation_corpus: the validation pairs, or None to hold them out of `pairs`.
        monolingual: the corpora for the systems that train with monolingual text.
        name: the subdirectory for the setup's runs and tables.
    """

    config: Config
    pairs: Corpus
    validation_corpus: Corpus | None
    monolingual: Sequence[Corpus]
    name: str = "all-pairs"

    def subsample_pairs(self, count: int) -> "Setup":
        """Return a setup with `count` evenly spaced pairs and the same number of epochs.

        If `monolingual` is empty, each side of the excluded pairs becomes a monolingual corpus.
        """
        corpus, total = self.pairs, len(self.pairs)
        if not 0 < count < total:
            raise InputError(f"--pairs must be from 1 to {total - 1:,}, not {count:,}")

        def create_monolingual_corpus(side: int) -> Corpus:
            return Corpus(
                lambda: (
                    (row[side],) for row in corpus.sample_evenly(count, selected=False) if row[side]
                ),
                get_cache_key=lambda: [corpus.get_cache_key(), count, side],
                column_count=1,
            )

        pairs = corpus.replace_rows(
            lambda: corpus.sample_evenly(count), count, lambda: [corpus.get_cache_key(), count]
        )
        config = self.config.scale_to_steps(math.ceil(self.config.training.steps * count / total))
        monolingual = self.monolingual or [create_monolingual_corpus(side) for side in (0, 1)]
        return Setup(config, pairs, self.validation_corpus, monolingual, f"{count}-pairs")
