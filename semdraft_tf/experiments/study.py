"""Trains the runs that a table needs, and computes the table's metrics."""

import gc
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from semdraft_tf.config.schema import Config
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.preparation import scan_corpora
from semdraft_tf.evaluation.scores import compute_bleu, score_translations
from semdraft_tf.evaluation.significance import compute_p_value
from semdraft_tf.evaluation.tokenizers import select_tokenizer
from semdraft_tf.experiments.measurements import Measurements, Trial
from semdraft_tf.experiments.setups import Setup
from semdraft_tf.experiments.tables import System, Table, TableResults
from semdraft_tf.runs.run import train_run
from semdraft_tf.storage.checkpoints import MetricValues
from semdraft_tf.storage.run_directory import RunDirectory

logger = logging.getLogger(__name__)


class Study:
    """A set of resumable runs, shared between tables, and their scores on one test set.

    Args:
        directory: the output directory. Each run is in `directory`/SETUP/SYSTEM-seed-N.
        seeds: the seeds that every system is trained with.
        test_columns: the test sources, then each reference list.
        language: the target's language tag.
        tokenizer: the name of the BLEU tokenizer, or "auto".
    """

    def __init__(
        self,
        directory: Path,
        seeds: Sequence[int],
        test_columns: list[list[str]],
        language: str,
        tokenizer: str,
    ) -> None:
        self._directory, self._seeds, self._language = directory, seeds, language
        self._references = test_columns[1:]
        self._tokenizer = select_tokenizer(self._references, tokenizer, language)
        self._measurements = Measurements(directory / "measurements", test_columns, self._tokenizer)
        self._trained_paths: set[Path] = set()

    def _get_run_path(self, setup: Setup, system: System, seed: int) -> Path:
        name = f"{system.draft}{'-monolingual' * system.monolingual}-seed-{seed}"
        return self._directory / setup.name / name

    def _iterate_runs(self, table: Table, setup: Setup) -> Iterator[tuple[Path, Config, System]]:
        """Yield each system's run for each seed. A refined system repeats its unrefined run."""
        for seed in self._seeds:
            for system in table.systems:
                config = setup.config.replace(draft=system.draft, seed=seed)
                yield self._get_run_path(setup, system, seed), config, system

    def check_runs(self, table: Table, setup: Setup, cache: Cache) -> None:
        """Raise `InputError` before any training if the data or a run directory is unusable."""
        with scan_corpora(setup.pairs, setup.validation_corpus, setup.monolingual, cache) as scan:
            pair_fingerprints = {key: scan.fingerprints[key] for key in ("training", "validation")}
        for path, config, system in self._iterate_runs(table, setup):
            fingerprints = scan.fingerprints if system.monolingual else pair_fingerprints
            RunDirectory(path).check_compatibility(config, fingerprints)

    def train_runs(self, table: Table, setup: Setup, cache: Cache, devices: int) -> None:
        """Train or resume each run of `table` that this study has not trained yet."""
        corpora = setup.pairs, setup.validation_corpus
        for path, config, system in self._iterate_runs(table, setup):
            if path not in self._trained_paths:
                logger.info(f"\nRun {path}")
                monolingual = setup.monolingual if system.monolingual else ()
                train_run(config, *corpora, RunDirectory(path), cache, None, devices, monolingual)
                self._trained_paths.add(path)
                gc.collect()  # reference cycles would keep the model in memory

    def compute_results(self, table: Table, setup: Setup) -> TableResults:
        """Return the values of the table's columns for each system and seed."""
        results: TableResults = {system: [] for system in table.systems}
        for seed in self._seeds:
            trials = {key: (self._get_run_path(setup, key, seed), key.refined) for key in results}
            rows = [self._compute_row(table, system, trials) for system in table.systems]
            if "time" in table.columns:
                times = self._measurements.get_relative_times(list(trials.values()))
                rows = [row | {"time": time} for row, time in zip(rows, times, strict=True)]
            for system, row in zip(table.systems, rows, strict=True):
                results[system].append({name: row[name] for name in table.columns if name in row})
        return results

    def _compute_row(
        self, table: Table, system: System, trials: dict[System, Trial]
    ) -> MetricValues:
        row, trial, measurements = {}, trials[system], self._measurements
        references, tokenizer = self._references, self._tokenizer

        def score_texts(texts: list[str]) -> float:
            return compute_bleu(texts, *references, tokenizer=tokenizer)

        comparisons = {  # column prefix: (translation getter, baseline system)
            "bleu": (measurements.get_translations, system.control),
            "missing_bleu": (measurements.get_missing_word_translations, system.control),
            "text": (measurements.get_translations, system._replace(monolingual=False)),
        }
        for name, (get_texts, baseline) in comparisons.items():
            if name in table.columns:
                row[name] = score_texts(get_texts(trial))
            if f"{name}_p" in table.columns and baseline != system and baseline in trials:
                texts, baseline_texts = get_texts(trial), get_texts(trials[baseline])
                row[f"{name}_gain"] = score_texts(texts) - score_texts(baseline_texts)
                paired_texts = baseline_texts, texts, *references
                row[f"{name}_p"] = compute_p_value("bleu", *paired_texts, tokenizer=tokenizer)
        if "chrf" in table.columns:
            columns = measurements.get_translations(trial), *references
            scores = score_translations(*columns, language=self._language, tokenizer=tokenizer)
            row |= {"chrf": scores.chrf, "tokenised_bleu": scores.tokenised_bleu}
        if "kl" in table.columns:
            probe_metrics = measurements.get_probe_metrics(trial[0])
            row |= {"kl": probe_metrics["kl_refined"]} if system.refined else probe_metrics
        return row
