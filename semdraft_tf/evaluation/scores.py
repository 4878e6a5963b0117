"""BLEU and chrF."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sacrebleu

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.text import group_by_target, normalize_text, to_string_list
from semdraft_tf.evaluation.tokenizers import (
    SEGMENTING_TOKENIZERS,
    create_bleu_metric,
    select_tokenizer,
)


class Scores(NamedTuple):
    """The result of `score_translations`. Every score is from 0 to 100.

    Attributes:
        bleu: sacreBLEU's BLEU, case-sensitive and smoothed.
        signature: sacreBLEU's signature of the BLEU settings.
        chrf: sacreBLEU's chrF.
        chrf_signature: sacreBLEU's signature of the chrF settings.
        tokenised_bleu: the paper's metric, as `multi-bleu.perl` computes it: case-sensitive and
            unsmoothed. It is not comparable with `bleu`.
        tokenised_bleu_signature: the settings of `tokenised_bleu`.
        exact_match: the percentage of translations that equal one of their references.
    """

    bleu: float
    signature: str
    chrf: float
    chrf_signature: str
    tokenised_bleu: float
    tokenised_bleu_signature: str
    exact_match: float


def normalize_texts(*columns: Iterable[str]) -> list[list[str]]:
    """Normalize translations and reference lists as corpus files are, and check their lengths."""
    texts, *references = normalized = [
        list(map(normalize_text, to_string_list(column))) for column in columns
    ]
    check_reference_lengths(texts, references)
    return normalized


def compute_bleu(
    translations: Sequence[str],
    *references: Sequence[str],
    tokenizer: str = "auto",
    language: str | None = None,
) -> float:
    """Return sacreBLEU's corpus BLEU. The arguments are as for `score_translations`."""
    texts, *columns = normalize_texts(translations, *references)
    metric = create_bleu_metric(select_tokenizer(columns, tokenizer, language))
    return metric.corpus_score(texts, columns).score


def check_reference_lengths(texts: Sequence[Any], references: Sequence[Sequence[str]]) -> None:
    """Raise `InputError` unless there are texts and reference lists, all of the same length."""
    if not texts or {len(column) for column in references} != {len(texts)}:
        raise InputError("scoring needs at least one sentence, and reference lists of equal length")


def check_reference_count(reference_count: int, target_count: int) -> None:
    """Raise `InputError` unless the reference lists divide evenly among the targets."""
    if reference_count % target_count:
        raise InputError(
            f"a model with {target_count} targets needs a reference for each: SRC REF REF2, "
            "then any additional references in the same order"
        )


def build_target_columns(
    translations: Sequence[Any], references: Sequence[Sequence[str]], target_count: int
) -> list[list[Sequence[str]]]:
    """Return `[translations, *reference_lists]` for each target.

    With two targets, `translations` holds pairs and `references` alternates between the targets.
    """
    check_reference_count(len(references), target_count)
    columns = group_by_target(translations, target_count)
    return [[texts, *references[index::target_count]] for index, texts in enumerate(columns)]


def _compute_tokenized_bleu(
    texts: list[str], references: list[list[str]], tokenizer: str, language: str
) -> tuple[float, str]:
    """Return the unsmoothed BLEU of `multi-bleu.perl`, and its signature."""
    # The Moses rules leave a sentence without spaces as one token.
    if tokenizer in SEGMENTING_TOKENIZERS:
        metric = create_bleu_metric(tokenizer, smooth_method="none")
    else:
        from sacremoses import MosesTokenizer  # slow to import, and unused during validation

        moses, tokenizer = MosesTokenizer(language), f"moses-{language}"
        metric = create_bleu_metric("none", smooth_method="none")
        texts, *references = (
            [moses.tokenize(text, return_str=True, escape=False) for text in column]
            for column in (texts, *references)
        )
    signature = f"nrefs:{len(references)}|case:mixed|tok:{tokenizer}|smooth:none"
    return metric.corpus_score(texts, references).score, signature


def score_translations(
    translations: Sequence[str],
    *references: Sequence[str],
    language: str = "en",
    tokenizer: str = "auto",
) -> Scores:
    """Compute corpus BLEU, chrF, the paper's tokenized BLEU and the exact-match rate.

    All texts are first normalized to Unicode NFC, with single spaces between words.

    Example:
        score_translations(model.translate(sources), references, language="de").bleu

    Args:
        translations: the system's outputs.
        *references: one or more reference lists, each as long as `translations`.
        language: the target's language tag. It selects the Moses rules of `tokenised_bleu`,
            unless `tokenizer` is one that segments text without spaces.
        tokenizer: the name of a sacreBLEU tokenizer, or "auto" to select one from `language` or
            the script of the references.

    Returns:
        A `Scores` tuple.

    Raises:
        InputError: if an argument is not a list of strings, the lists are empty or differ in
            length, or `tokenizer` is unavailable.
    """
    texts, *columns = normalize_texts(translations, *references)
    tokenizer = select_tokenizer(columns, tokenizer, language)
    bleu_metric, chrf_metric = create_bleu_metric(tokenizer), sacrebleu.CHRF()
    paper_bleu, paper_signature = _compute_tokenized_bleu(texts, columns, tokenizer, language)
    match_count = sum(text in expected for text, *expected in zip(texts, *columns, strict=True))
    return Scores(
        bleu=bleu_metric.corpus_score(texts, columns).score,
        signature=str(bleu_metric.get_signature()),
        chrf=chrf_metric.corpus_score(texts, columns).score,
        chrf_signature=str(chrf_metric.get_signature()),
        tokenised_bleu=paper_bleu,
        tokenised_bleu_signature=paper_signature,
        exact_match=100 * match_count / len(texts),
    )
