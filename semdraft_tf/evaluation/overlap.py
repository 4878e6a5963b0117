"""ROUGE and word error rate, both computed on lowercased words without punctuation."""

import statistics
import unicodedata
from collections.abc import Sequence

from semdraft_tf.config.extras import check_extra
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.evaluation.scores import normalize_texts
from semdraft_tf.evaluation.tokenizers import create_bleu_metric, select_tokenizer

_ROUGE_TYPES = ("rouge1", "rouge2", "rougeL")


class _WordTokenizer:
    """A Unicode replacement for rouge-score's tokenizer, which drops every non-ASCII letter.

    Punctuation and symbols separate words, except `deleted_characters`, which are removed.
    """

    def __init__(self, tokenizer: str, deleted_characters: str = "") -> None:
        self._deletion_table = dict.fromkeys(map(ord, deleted_characters))
        self._bleu_tokenizer = create_bleu_metric(tokenizer).tokenizer

    def tokenize(self, text: str) -> list[str]:
        text = text.lower().translate(self._deletion_table)
        characters = (" " if unicodedata.category(char)[0] in "PS" else char for char in text)
        return self._bleu_tokenizer("".join(characters)).split()


def word_error_rate(
    transcripts: Sequence[str],
    references: Sequence[str],
    tokenizer: str = "auto",
    language: str | None = None,
) -> float:
    """Compute the corpus word error rate, ignoring case and punctuation.

    Args:
        transcripts: the system's outputs.
        references: one reference per transcript.
        tokenizer: the name of a sacreBLEU tokenizer, or "auto" to select one from `language` or
            the script of the references. "auto" splits scripts without spaces into characters.
        language: the language tag of the references, such as "en" or "zh".

    Returns:
        The number of substitutions, deletions and insertions per 100 reference words.

    Raises:
        InputError: if the `speech` extra is not installed, the lists are empty or differ in
            length, or `tokenizer` is unavailable.
    """
    check_extra(ModelConfig(source="speech"))
    import jiwer

    transcripts, references = normalize_texts(transcripts, references)
    tokenize = _WordTokenizer(select_tokenizer([references], tokenizer, language), "'’").tokenize
    expected = [" ".join(tokenize(text)) for text in references]
    actual = [" ".join(tokenize(text)) for text in transcripts]
    return 100 * jiwer.wer(expected, actual)


def rouge(
    summaries: Sequence[str],
    *references: Sequence[str],
    tokenizer: str = "auto",
    language: str | None = None,
) -> dict[str, float]:
    """Compute ROUGE-1, ROUGE-2 and ROUGE-L without stemming, ignoring case and punctuation.

    Args:
        summaries: the system's outputs.
        *references: one or more reference lists, each as long as `summaries`. A summary is scored
            against the reference that gives the highest F1.
        tokenizer: the name of a sacreBLEU tokenizer, or "auto" to select one from `language` or
            the script of the references.
        language: the language tag of the references, such as "en" or "zh".

    Returns:
        The mean F1 in percent, under the keys "rouge1", "rouge2" and "rougeL".

    Raises:
        InputError: if the lists are empty or differ in length, or `tokenizer` is unavailable.
    """
    from rouge_score.rouge_scorer import RougeScorer  # slow to import

    summaries, *columns = normalize_texts(summaries, *references)
    word_tokenizer = _WordTokenizer(select_tokenizer(columns, tokenizer, language))
    scorer = RougeScorer(_ROUGE_TYPES, tokenizer=word_tokenizer)
    rows = zip(summaries, *columns, strict=True)
    scores = [scorer.score_multi(row_references, summary) for summary, *row_references in rows]
    return {key: 100 * statistics.mean(row[key].fmeasure for row in scores) for key in _ROUGE_TYPES}
