"""Test-set outputs of trained runs, cached on disk so that a restart repeats no translation."""

import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semdraft_tf import __version__
from semdraft_tf.api.loading import load
from semdraft_tf.common.atomic_files import read_json, write_json
from semdraft_tf.data.cache import hash_file
from semdraft_tf.evaluation.timing import measure_relative_times
from semdraft_tf.experiments.tables import MISSING_WORD_RATE, REFINE_ROUNDS
from semdraft_tf.storage.run_directory import resolve_model_path

if TYPE_CHECKING:
    from semdraft_tf.api.translator import Translator

Trial = tuple[Path, bool]
"""A run directory, and whether its translations are refined."""

_MAX_LOADED_MODELS = 2  # a system and its control


class Measurements:
    """Measures runs on one test set, and caches each result as a JSON file.

    Args:
        directory: the cache directory.
        test_columns: the sources, then each reference list.
        tokenizer: the name of the BLEU tokenizer.
    """

    def __init__(self, directory: Path, test_columns: list[list[str]], tokenizer: str) -> None:
        self._directory, self._tokenizer = directory, tokenizer
        self._columns, self._sources = test_columns, test_columns[0]
        self._hash_model = functools.cache(lambda run_path: hash_file(resolve_model_path(run_path)))
        self._load_model: Callable[[Path], Translator]
        self._load_model = functools.lru_cache(_MAX_LOADED_MODELS)(load)

    def get_translations(self, trial: Trial) -> list[str]:
        """Return the trial's translations of the test sources."""
        return self._get_cached(
            "translations", [trial], lambda: self._bind_trial(trial)(self._sources)
        )

    def get_missing_word_translations(self, trial: Trial) -> list[str]:
        """Return the trial's translations with `MISSING_WORD_RATE` of the source words masked."""

        def compute_result() -> list[str]:
            model = self._load_model(trial[0])
            from semdraft_tf.evaluation.probes import MissingWords

            probe = MissingWords(model, MISSING_WORD_RATE, refine=REFINE_ROUNDS * trial[1])
            return probe.translate(self._sources)

        return self._get_cached("missing-words", [trial], compute_result)

    def get_probe_metrics(self, run_path: Path) -> dict[str, float]:
        """Return the result of `probe_draft` for a run."""

        def compute_result() -> dict[str, float]:
            model, tokenizer = self._load_model(run_path), self._tokenizer
            from semdraft_tf.evaluation.probes import probe_draft

            return probe_draft(model, *self._columns, tokenizer=tokenizer, refine=REFINE_ROUNDS)

        return self._get_cached(f"probes-{self._tokenizer}", [(run_path, True)], compute_result)

    def get_relative_times(self, trials: list[Trial]) -> list[float]:
        """Return each trial's translation time divided by the first trial's."""

        def compute_result() -> list[float]:
            functions = list(map(self._bind_trial, trials))
            for translate in functions:  # warm-up
                translate(self._sources)
            return measure_relative_times(functions, self._sources)

        return self._get_cached("times", trials, compute_result)

    def _bind_trial(self, trial: Trial) -> Callable[..., list[str]]:
        """Return the `translate` method of the trial's model, with `refine` bound."""
        model = self._load_model(trial[0])
        return functools.partial(model.translate, refine=REFINE_ROUNDS * trial[1])

    def _get_cached(self, kind: str, trials: list[Trial], compute_result: Callable[[], Any]) -> Any:
        model_keys = [(self._hash_model(run_path), refined) for run_path, refined in trials]
        key = json.dumps([__version__, self._columns, model_keys])
        run_path, refined = trials[-1]
        prefix = f"{run_path.parent.name}-{run_path.name}{'-refined' * refined}-{kind}"
        path = self._directory / f"{prefix}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"
        if not path.exists():
            write_json(path, compute_result())
        return read_json(path)
