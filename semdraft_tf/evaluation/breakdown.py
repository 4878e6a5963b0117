"""Scores broken down by source length and by position in the sentence."""

from collections.abc import Sequence

import numpy as np

from semdraft_tf.evaluation.scores import compute_bleu
from semdraft_tf.evaluation.tokenizers import create_bleu_metric, select_tokenizer

_END_TOKEN_COUNT = 4
_GROUP_COUNT = 5


def group_by_length(sources: Sequence[str]) -> dict[str, list[int]]:
    """Split `sources` by word count into at most five groups of about equal size.

    Returns:
        The indices of each group's sources, keyed by its range of word counts, such as "9–11".
    """
    # A source without spaces would otherwise count as one word.
    tokenizer = select_tokenizer([sources])
    tokenize = create_bleu_metric("none" if tokenizer == "13a" else tokenizer).tokenizer
    lengths = np.array([len(tokenize(source).split()) for source in sources])
    quantiles = np.arange(1, _GROUP_COUNT + 1) / _GROUP_COUNT
    upper_bounds = np.unique(np.quantile(lengths, quantiles, method="inverted_cdf"))
    groups = {}
    for group_index, maximum in enumerate(upper_bounds):
        indices = np.flatnonzero(np.searchsorted(upper_bounds, lengths) == group_index)
        minimum = lengths[indices].min()
        groups[f"{minimum}–{maximum}" if minimum < maximum else f"{maximum}"] = indices.tolist()
    return groups


def compute_bleu_by_length(
    sources: Sequence[str], *columns: Sequence[str], tokenizer: str = "auto"
) -> dict[str, float]:
    """Return the BLEU of each group of `group_by_length(sources)`.

    `columns` holds the translations, then each reference list.
    """
    tokenizer = select_tokenizer(columns[1:], tokenizer)  # once, so that groups are comparable
    return {
        key: compute_bleu(*([texts[i] for i in indices] for texts in columns), tokenizer=tokenizer)
        for key, indices in group_by_length(sources).items()
    }


def compute_end_accuracy(
    translations: Sequence[str], references: Sequence[str], tokenizer: str = "auto"
) -> tuple[float, float]:
    """Return the positional accuracy, in percent, of the first four and the last four tokens.

    Tokens come from the BLEU `tokenizer`. The last four are aligned from the end of the sentence.
    """
    tokenize = create_bleu_metric(select_tokenizer([references], tokenizer)).tokenizer
    prefix_matches = suffix_matches = token_count = 0
    for texts in zip(translations, references, strict=True):
        actual, expected = (tokenize(text).split() for text in texts)
        count = min(len(expected), _END_TOKEN_COUNT)
        prefix_matches += sum(map(str.__eq__, actual, expected[:count], strict=False))
        suffix_matches += sum(map(str.__eq__, actual[::-1], expected[::-1][:count], strict=False))
        token_count += count
    return 100 * prefix_matches / max(token_count, 1), 100 * suffix_matches / max(token_count, 1)
