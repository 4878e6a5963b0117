"""Significance testing with sacreBLEU's paired bootstrap (Koehn 2004)."""

from collections.abc import Sequence
from typing import Any, Literal

import sacrebleu
from sacrebleu.significance import PairedTest

from semdraft_tf.common.errors import InputError
from semdraft_tf.evaluation.scores import normalize_texts
from semdraft_tf.evaluation.tokenizers import create_bleu_metric, select_tokenizer

MAX_SENTENCES = 20_000
"""sacreBLEU allocates all 1,000 resamples at once, which takes 1.6 GB at this size."""


def check_test_size(size: int) -> None:
    """Raise `InputError` unless `size`, a sentence count, is from 1 to `MAX_SENTENCES`."""
    if not 0 < size <= MAX_SENTENCES:
        raise InputError(f"a comparison takes 1 to {MAX_SENTENCES:,} sentences, not {size:,}")


def compute_p_value(
    metric: Literal["bleu", "chrf"],
    baseline: Sequence[str],
    system: Sequence[str],
    *references: Sequence[str],
    tokenizer: str = "auto",
) -> float:
    """Return the p-value of the difference in `metric` between two lists of translations."""
    baseline, system, *columns = normalize_texts(baseline, system, *references)
    tokenizer = select_tokenizer(columns, tokenizer)
    scorer = create_bleu_metric(tokenizer) if metric == "bleu" else sacrebleu.CHRF()
    systems: list[tuple[str, Sequence[str]]] = [("baseline", baseline), ("system", system)]
    results: dict[str, Any] = PairedTest(systems, {metric: scorer}, columns, "bs")()[1]
    _, (baseline_result, system_result) = results.values()
    # sacreBLEU counts only strictly larger differences, so it reports equal scores as significant.
    return 1.0 if baseline_result.score == system_result.score else system_result.p_value
