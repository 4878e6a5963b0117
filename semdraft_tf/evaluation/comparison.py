"""Comparison of several models on one test set."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sacrebleu

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.fields import check_names
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.data.text import group_by_target, normalize_text, to_string_list
from semdraft_tf.evaluation import plots
from semdraft_tf.evaluation.breakdown import compute_bleu_by_length, compute_end_accuracy
from semdraft_tf.evaluation.markdown import escape_markdown, format_markdown_table
from semdraft_tf.evaluation.scores import normalize_texts
from semdraft_tf.evaluation.significance import check_test_size, compute_p_value
from semdraft_tf.evaluation.timing import TranslateFunction, measure_relative_times
from semdraft_tf.evaluation.tokenizers import create_bleu_metric, select_tokenizer

if TYPE_CHECKING:
    from semdraft_tf.api.inference_mixin import InferenceMixin


@dataclasses.dataclass(frozen=True)
class SystemScores:
    """One row of a `Comparison`. The first row is the baseline.

    Attributes:
        name: the model's key in `models`, followed by ", refined" if refinement was on.
        bleu: sacreBLEU's BLEU, from 0 to 100.
        bleu_p: the paired-bootstrap p-value of `bleu` against the baseline; None for the baseline.
        chrf: sacreBLEU's chrF, from 0 to 100.
        chrf_p: the p-value of `chrf`, as for `bleu_p`.
        relative_time: the translation time divided by the baseline's.
        first_four: the percentage of the first four reference tokens that match by position.
        last_four: the same for the last four, aligned from the end.
        bleu_by_length: BLEU for each range of source word counts, such as "9–11".
    """

    name: str
    bleu: float
    bleu_p: float | None
    chrf: float
    chrf_p: float | None
    relative_time: float
    first_four: float
    last_four: float
    bleu_by_length: dict[str, float]


def _format_row(system: SystemScores) -> list[str]:
    bleu_p, chrf_p = (f"{p:.3f}" if p else "" for p in (system.bleu_p, system.chrf_p))
    scores = [f"{system.bleu:.2f}", bleu_p, f"{system.chrf:.2f}", chrf_p]
    accuracies = [f"{system.first_four:.1f}%", f"{system.last_four:.1f}%"]
    return [escape_markdown(system.name), *scores, f"{system.relative_time:.2f}", *accuracies]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The result of `compare`. A notebook renders it as a table.

    Attributes:
        systems: the scores of each system, the baseline first.
        sentences: the number of test sentences.
        signature: sacreBLEU's signature of the BLEU settings.
        chrf_signature: sacreBLEU's signature of the chrF settings.
    """

    systems: list[SystemScores]
    sentences: int
    signature: str
    chrf_signature: str

    def to_json(self) -> str:
        """Return all attributes as one JSON object."""
        return json.dumps(dataclasses.asdict(self))

    def to_markdown(self) -> str:
        """Return a Markdown table with one row per system, followed by a caption."""
        header = ["System", "BLEU", "p", "chrF", "p", "Time", "First four", "Last four"]
        return format_markdown_table(header, map(_format_row, self.systems)) + (
            f"\n{self.sentences:,} sentences. Time and p (paired bootstrap) are against the first "
            f"row. BLEU is `{self.signature}`.\n"
        )

    _repr_markdown_ = to_markdown

    def plot_bleu_by_length(self) -> plots.Plot:
        """Return a Matplotlib figure of BLEU against source length, with one line per system."""
        series = {system.name: system.bleu_by_length for system in self.systems}
        return plots.plot_lines(series, "Source length in words", "BLEU")

    def plot_end_accuracy(self) -> plots.Plot:
        """Return a Matplotlib bar chart of each system's `first_four` and `last_four`."""
        series = {
            system.name: {"First four": system.first_four, "Last four": system.last_four}
            for system in self.systems
        }
        return plots.plot_bars(series, "Tokens of the reference", "In the right place (%)")

    def save(self, directory: str | Path) -> None:
        """Write comparison.md, comparison.json, bleu-by-length.png and end-accuracy.png.

        Args:
            directory: the output directory, which is created with its parents.

        Raises:
            FileExistsError: if `directory` exists.
        """
        directory = Path(directory)
        directory.mkdir(parents=True)
        (directory / "comparison.md").write_text(self.to_markdown(), "utf-8")
        (directory / "comparison.json").write_text(self.to_json() + "\n")
        self.plot_bleu_by_length().savefig(directory / "bleu-by-length.png")
        self.plot_end_accuracy().savefig(directory / "end-accuracy.png")


def _get_primary_model(system: "InferenceMixin") -> Any:
    """Return the first model of a `Reranker`, or else `system` itself."""
    return getattr(system, "models", [system])[0]


def _translate_target(
    system: "InferenceMixin", target: int, sources: Sequence[str], **search: Any
) -> list[str]:
    """Return the translations for `target`, counted from 1, or for the system's only target."""
    target_count = _get_primary_model(system).config.model.target_count
    columns = group_by_target(system.translate(sources, **search), target_count)
    return columns[min(target, target_count) - 1]


def _create_translate_functions(
    models: Mapping[str, "InferenceMixin"], target: int, search: dict[str, Any]
) -> dict[str, TranslateFunction]:
    """Return a function for each table row. Search options that a model lacks are reset for it."""
    functions: dict[str, TranslateFunction] = {}
    for name, system in models.items():
        model = _get_primary_model(system)
        overrides = model.draft.supported_overrides
        options: dict[str, Any] = search | ({} if "epsilon" in overrides else {"draft_seed": 0})
        options |= {} if model.config.model.needs_partners else {"direction": "all"}
        translate = functools.partial(_translate_target, system, target, **options)
        functions[name] = functools.partial(translate, refine=0)
        if options.get("refine") and "reference" in overrides:
            functions[f"{name}, refined"] = translate
    return functions


def compare(
    models: Mapping[str, "InferenceMixin"],
    sources: Sequence[str],
    *references: Sequence[str],
    target: int = 1,
    tokenizer: str | None = None,
    language: str | None = None,
    **search: Any,
) -> Comparison:
    """Score and time several models on one test set, and test each against the first.

    Example:
        compare({"plain": load("runs/plain"), "draft": load("runs/draft")}, sources, references)

    Args:
        models: `Translator` or `Reranker` objects by name. The first is the baseline.
        sources: 1 to 20,000 source sentences, or file paths for speech and image models.
        *references: one or more reference lists for `target`, each as long as `sources`.
        target: which target of a two-target model is scored, 1 or 2.
        tokenizer: the name of a sacreBLEU tokenizer, or "auto" to select one from `language` or
            the script of the references. None uses the first model's `bleu_tokenizer`.
        language: the language tag of `target`, such as "de" or "zh".
        **search: `SearchConfig` fields, such as `beam`. With `refine`, each model that has a
            generator gets one row without refinement and one with it.

    Returns:
        A `Comparison` with BLEU, chrF, p-values, relative times and breakdowns.

    Raises:
        InputError: if `models` is not a non-empty mapping of models with one source type, if the
            number of sources or references is invalid, or if `target`, `tokenizer` or a search
            option is invalid.
    """
    check_names(search, vars(SearchConfig()))
    sources = to_string_list(sources)
    check_test_size(len(sources))
    primary_models = (
        [*map(_get_primary_model, models.values())] if isinstance(models, Mapping) else []
    )
    if not primary_models or not all(hasattr(model, "draft") for model in primary_models):
        raise InputError('models must map names to models, as in {"plain": load("runs/plain")}')
    if target not in (1, 2):
        raise InputError(f"target must be 1 or 2, not {target}")
    _, *columns = normalize_texts(sources, *references)
    config = primary_models[0].config
    tokenizer = select_tokenizer(columns, tokenizer or config.training.bleu_tokenizer, language)
    if len(source_types := {model.config.model.source for model in primary_models}) > 1:
        raise InputError(f"models must have one source type, not {sorted(source_types)}")
    # A file path has no word count, so its reference's is used.
    length_texts = columns[0] if config.model.reads_files else sources
    metrics = create_bleu_metric(tokenizer), sacrebleu.CHRF()
    functions = _create_translate_functions(models, target, search)
    outputs = [list(map(normalize_text, translate(sources))) for translate in functions.values()]
    times = measure_relative_times(list(functions.values()), sources)
    rows: list[SystemScores] = []
    for name, output, time in zip(functions, outputs, times, strict=True):
        bleu, chrf = (metric.corpus_score(output, columns).score for metric in metrics)
        paired_texts = outputs[0], output, *columns
        bleu_p = compute_p_value("bleu", *paired_texts, tokenizer=tokenizer) if rows else None
        chrf_p = compute_p_value("chrf", *paired_texts) if rows else None
        accuracies = compute_end_accuracy(output, columns[0], tokenizer)
        length_bleu = compute_bleu_by_length(length_texts, output, *columns, tokenizer=tokenizer)
        rows.append(SystemScores(name, bleu, bleu_p, chrf, chrf_p, time, *accuracies, length_bleu))
    return Comparison(rows, len(sources), *(str(metric.get_signature()) for metric in metrics))
