"""Prepares the validation split, vocabulary and batches of a run, reusing cached results."""

import contextlib
import json
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config
from semdraft_tf.data.batches import Batches
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus, merge_directions
from semdraft_tf.data.features import FeatureSource
from semdraft_tf.data.media_files import annotate_file_errors
from semdraft_tf.data.progress import track_progress
from semdraft_tf.data.text import Row
from semdraft_tf.data.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_MAX_HELD_OUT_PAIRS = 1000
_HELD_OUT_FRACTION = 0.05
_SCAN_FILENAME = "survey.json"  # the name in existing cache entries


class PreparedData[E: FeatureSource](NamedTuple):
    """The data of a training run.

    Attributes:
        fingerprints: The digests of the "training", "validation" and any "monolingual" text.
        vocabulary: The given or newly trained vocabulary.
        batches: The training batches.
        validation_batches: The batches of `validation_corpus`.
        validation_corpus: The given or held-out validation pairs.
        partner_corpus: The pairs that get partners at `config.partner_step`, if any.
        extractor: The feature extractor of a speech or image model.
        monolingual: The monolingual corpora.
    """

    fingerprints: dict[str, str]
    vocabulary: Vocabulary
    batches: Batches
    validation_batches: Batches
    validation_corpus: Corpus
    partner_corpus: Corpus | None
    extractor: E | None
    monolingual: list[Corpus]


class ScannedCorpora(NamedTuple):
    """Corpora with known sizes, and their digests as in `PreparedData.fingerprints`."""

    fingerprints: dict[str, str]
    training: Corpus
    validation: Corpus
    monolingual: list[Corpus]


def prepare_data[E: FeatureSource](
    config: Config,
    corpus: Corpus,
    validation: Corpus | None = None,
    vocabulary: Vocabulary | None = None,
    *,
    monolingual: Sequence[Corpus] = (),
    cache: Cache | None = None,
    check_fingerprints: Callable[[dict[str, str]], object] = lambda fingerprints: None,
    transform_corpus: Callable[[Corpus], Corpus] = lambda corpus: corpus,
    create_extractor: Callable[[], E | None] = lambda: None,
) -> PreparedData[E]:
    """Read, split and tokenize the data of a training run.

    Args:
        config: The run's settings.
        corpus: The training pairs.
        validation: The validation pairs. By default they are held out from `corpus`.
        vocabulary: By default, one is trained on the training pairs and `monolingual`.
        monolingual: Monolingual corpora for the masked language model loss.
        cache: The cache for each step's result. The default is the user's cache.
        check_fingerprints: Called before the slow steps, so that it can reject the data early.
        transform_corpus: Applied to the training pairs after the split, so that the validation
            pairs keep their reference translations.
        create_extractor: Returns the feature extractor, or None for a text source.

    Raises:
        InputError: A file is invalid, or there are too few usable pairs.
    """
    cache = cache or Cache()
    with scan_corpora(corpus, validation, monolingual, cache) as scan:
        fingerprints, corpus, validation, monolingual = scan
        check_fingerprints(fingerprints)
        extractor = create_extractor()
        with annotate_file_errors(corpus.files):
            corpus = transform_corpus(corpus)
        if vocabulary is None:
            vocabulary = Vocabulary.train(corpus, config.model.vocabulary_size, cache, monolingual)
        validation_batches = Batches(validation, vocabulary, config, False, cache, (), extractor)
        batches = Batches(corpus, vocabulary, config, True, cache, monolingual, extractor)
        partner_corpus = None
        if config.partner_step and not corpus.has_partners:
            partner_corpus = corpus.materialize_rows(
                corpus.sample_evenly(config.training.partner_pairs)
            )
    fields = fingerprints, vocabulary, batches, validation_batches, validation, partner_corpus
    return PreparedData(*fields, extractor, scan.monolingual)


@contextlib.contextmanager
def scan_corpora(
    corpus: Corpus, validation: Corpus | None, monolingual: Sequence[Corpus], cache: Cache
) -> Iterator[ScannedCorpora]:
    """Fingerprint the corpora, and hold out validation pairs if `validation` is None.

    Every corpus that is not cached is read to its end, so an invalid file raises InputError here.
    The training corpus of the result is readable only inside the context.
    """
    if validation is not None:
        merge_directions([corpus, validation])
        validation = validation.materialize_rows(iter(validation))
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=cache.directory) as file:
        training, held_out = _split_corpus(_CorpusSpool(corpus, file), validation is None, cache)
        if validation is None:
            validation = held_out
            logger.info(f"Holding out {len(validation):,} pairs for validation")
        fingerprints = {
            "training": training.get_cache_key(),
            "validation": validation.compute_digest(),
        }
        if texts := [_scan_monolingual(text, cache) for text in monolingual]:
            fingerprints["monolingual"] = " ".join(text.get_cache_key() for text in texts)
        yield ScannedCorpora(fingerprints, training, validation, texts)


def _scan_monolingual(corpus: Corpus, cache: Cache) -> Corpus:
    """Return `corpus` with a known size, and with its digest as its identity."""

    def write_scan(directory: Path) -> None:
        tracked_corpus = Corpus(lambda: track_progress(corpus, "Reading"))
        digest = tracked_corpus.compute_digest()
        (directory / _SCAN_FILENAME).write_text(json.dumps([len(tracked_corpus), digest]))

    entry = cache.get_or_build("text", corpus.get_cache_key(), write_scan)
    row_count, digest = json.loads((entry / _SCAN_FILENAME).read_bytes())
    return Corpus(corpus.__iter__, row_count, lambda: digest, column_count=1)


class _CorpusSpool:
    """Parses a corpus at most once, into a tab-separated file. Passes over it must not overlap."""

    def __init__(self, corpus: Corpus, file: IO[str]) -> None:
        self.identity = corpus.get_cache_key()
        self.corpus, self._file = corpus, file
        self._row_count: int | None = None

    def count_rows(self) -> int:
        """Return the number of rows. The first call writes the file."""
        if self._row_count is None:
            self._row_count = 0
            for row in track_progress(self.corpus, "Reading"):
                self._file.write("\t".join(row) + "\n")
                self._row_count += 1
            # Otherwise the new text would be cached under the key of the old text.
            if self.corpus.get_cache_key() != self.identity:
                raise InputError("the training files changed while they were being read")
        return self._row_count

    def read_rows(self) -> Iterator[Row]:
        self.count_rows()
        self._file.seek(0)
        return (tuple(line[:-1].split("\t")) for line in self._file)


def _split_corpus(spool: _CorpusSpool, hold_out: bool, cache: Cache) -> tuple[Corpus, Corpus]:
    """Return the training pairs, whose identity is their digest, and the held-out pairs."""
    corpus = spool.corpus

    def write_scan(directory: Path) -> None:
        row_count, held_out = spool.count_rows(), corpus.materialize_rows([])

        def track_pass(label: str) -> Corpus:
            return corpus.replace_rows(lambda: track_progress(spool.read_rows(), label, row_count))

        if hold_out:
            held_out_count = min(_MAX_HELD_OUT_PAIRS, int(row_count * _HELD_OUT_FRACTION) + 1)
            held_out = track_pass("Holding out").select_held_out(held_out_count)
            if len(held_out) in (0, row_count):
                raise InputError(
                    "there are too few pairs with text on both sides to hold some out for "
                    "validation: give --valid"
                )
        digest = track_pass("Fingerprinting").exclude_rows(held_out).compute_digest()
        scan = {"size": row_count - len(held_out), "digest": digest, "held": list(held_out)}
        (directory / _SCAN_FILENAME).write_text(json.dumps(scan))

    entry = cache.get_or_build("corpus", [spool.identity, hold_out], write_scan)
    scan = json.loads((entry / _SCAN_FILENAME).read_bytes())
    held_out = corpus.materialize_rows(scan["held"])
    training = corpus.replace_rows(spool.read_rows).exclude_rows(held_out)
    return corpus.replace_rows(training.__iter__, scan["size"], lambda: scan["digest"]), held_out
