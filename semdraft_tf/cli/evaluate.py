"""Translate a test set and score it.

Examples:
  semdraft evaluate runs/ende --test test.en test.de
  semdraft evaluate runs/ende --dataset multi30k
  semdraft evaluate runs/ende --test test.en test.de --refine 1 --missing-words 0.3
  semdraft evaluate runs/short --test test.long test.short more.short --rouge
  semdraft evaluate runs/speech --test test.list test.en test.de
  semdraft evaluate runs/demo        uses the test split of the synthetic demo corpus
"""

import argparse
import functools
import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from semdraft_tf.cli.data_flags import add_data_flags
from semdraft_tf.cli.model_loader import ModelLoader, add_loader_arguments
from semdraft_tf.cli.options import add_bleu_tokenizer_flag, get_search_settings
from semdraft_tf.cli.scoring_data import TEST_FLAG, get_test_columns, load_test_corpus
from semdraft_tf.common.errors import InputError

ScoreValues = dict[str, Any]
"""Scores and signatures by JSON key."""

_SCORE_TEMPLATES = {
    "bleu": "sacreBLEU       {bleu:6.2f}  {signature}",
    "chrf": "chrF            {chrf:6.2f}  {chrf_signature}",
    "tokenised_bleu": "tokenised BLEU  {tokenised_bleu:6.2f}  {tokenised_bleu_signature} "
    "(the paper's; not comparable)",
    "rouge1": "ROUGE-1, 2, L   {rouge1:6.2f}  {rouge2:.2f}  {rougeL:.2f}  F1, unstemmed",
    "wer": "WER             {wer:6.2f}  lowercased, without punctuation",
    "exact_match": "exactly right   {exact_match:5.1f}%  of {sentences:,} sentences",
}
_KEYS_MERGED_IF_EQUAL = ("signature", "chrf_signature", "sentences")
_SUMMARY_TEMPLATES = {
    "sentences_per_second": "speed           {:6,.0f}  sentences a second",
    "bleu_z_intact": "z intact        {:6.2f}  sacreBLEU, after one pass with the mean z",
    "bleu_z_zeroed": "z zeroed        {:6.2f}  sacreBLEU",
    "bleu_z_shuffled": "z shuffled      {:6.2f}  sacreBLEU, with another sentence's z",
    "cosine": "cos(G(s), t)    {:6.3f}",
    "kl": "reliance        {:6.2f}  the mean KL",
    "kl_refined": "after refining  {:6.2f}  the mean KL",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_loader_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--language",
        action="append",
        metavar="CODE",
        help="target language, which selects the BLEU tokenizer and the Moses rules; repeat it for "
        "a second target [inferred from the data, as in test.de; otherwise en]",
    )
    add_bleu_tokenizer_flag(parser)
    parser.add_argument("--rouge", action="store_true", help="add ROUGE-1, 2 and L, for summaries")
    probe_group = parser.add_mutually_exclusive_group()
    probe_group.add_argument(
        "--missing-words",
        type=float,
        default=0.0,
        metavar="P",
        help="mask each source word with this probability; the mask is the same for every model",
    )
    probe_group.add_argument(
        "--probe",
        action="store_true",
        help="add the draft's mean KL, the cosine of its predicted and reference vectors, and BLEU "
        "with its latent z zeroed and shuffled",
    )
    add_data_flags(parser, TEST_FLAG, split="test")


def _score_target(
    columns: list[Sequence[str]], language: str, tokenizer: str, add_rouge: bool
) -> ScoreValues:
    """Score one target. `columns` holds its translations, then its reference lists."""
    from semdraft_tf.evaluation.overlap import rouge
    from semdraft_tf.evaluation.scores import score_translations

    scores = score_translations(*columns, language=language, tokenizer=tokenizer)._asdict()
    scores |= rouge(*columns, tokenizer=tokenizer, language=language) if add_rouge else {}
    return scores | {"sentences": len(columns[0])}


def _format_text(target_scores: list[ScoreValues], summary: ScoreValues) -> str:
    lines = []
    for number, scores in enumerate(target_scores, 1):
        lines += [f"Target {number}"] * (len(target_scores) > 1)
        lines += [line.format(**scores) for key, line in _SCORE_TEMPLATES.items() if key in scores]
    lines += [_SUMMARY_TEMPLATES[key].format(value) for key, value in summary.items()]
    return "\n".join(lines)


def _format_json(target_scores: list[ScoreValues], summary: ScoreValues) -> str:
    """Return one JSON object, in which a score that both of two targets have becomes a list."""
    merged = dict(target_scores[0])
    for scores in target_scores[1:]:
        for name, value in scores.items():
            if name not in _KEYS_MERGED_IF_EQUAL or value != merged[name]:
                merged[name] = [merged[name], value]
    return json.dumps(merged | summary)


def run_command(options: argparse.Namespace) -> None:
    from semdraft_tf.data.media_files import annotate_file_errors
    from semdraft_tf.evaluation.overlap import word_error_rate
    from semdraft_tf.evaluation.scores import build_target_columns, check_reference_count
    from semdraft_tf.evaluation.tokenizers import check_tokenizer, select_tokenizer

    search, loader = get_search_settings(options), ModelLoader(options)
    if not 0 <= options.missing_words <= 1:
        raise InputError(f"--missing-words must be from 0 to 1, not {options.missing_words:g}")
    if options.rerank and (options.probe or options.missing_words):
        raise InputError("--probe and --missing-words require a single model: omit --rerank")
    model_config = loader.config.model
    check_tokenizer(tokenizer := options.bleu_tokenizer or loader.config.training.bleu_tokenizer)
    corpus, languages = load_test_corpus(options, options.model, model_config)
    check_reference_count(corpus.column_count - 1, model_config.target_count)
    explicit_languages = options.language or []
    languages = [*explicit_languages, *languages[len(explicit_languages) :]]
    sources, *references = get_test_columns(corpus)

    model: Any = loader.load()
    from semdraft_tf.evaluation.probes import MissingWords, probe_draft

    translate: Callable[[list[str]], list[Any]] = functools.partial(model.translate, **search)
    if options.missing_words:
        translate = MissingWords(model, options.missing_words, **search).translate
    translate([])  # so that the measured time excludes tracing
    start_time = time.perf_counter()
    with annotate_file_errors(corpus.files):
        translations = translate(sources)
    summary = {"sentences_per_second": len(sources) / (time.perf_counter() - start_time)}

    target_columns = build_target_columns(translations, references, model_config.target_count)
    targets = zip(target_columns, languages, strict=False)
    target_scores = [_score_target(*target, tokenizer, options.rouge) for target in targets]
    first_texts, *first_references = target_columns[0]
    first_tokenizer = select_tokenizer(first_references, tokenizer, languages[0])
    if model_config.source == "speech":
        target_scores[0]["wer"] = word_error_rate(first_texts, first_references[0], first_tokenizer)
    if options.probe:
        if model_config.draft == "none":
            logging.getLogger(__name__).warning("This model has no draft to probe")
        summary |= probe_draft(model, sources, *references, tokenizer=first_tokenizer, **search)
    print((_format_json if options.json else _format_text)(target_scores, summary))
