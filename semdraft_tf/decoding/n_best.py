"""Maintenance of the n-best lists. `best_score`, [B, 1], is as in `SearchState`."""

import numpy as np
from keras import ops

from semdraft_tf.decoding.state import MIN_LOG_PROB, Hypotheses, is_valid_score
from semdraft_tf.layers.tensor_ops import Tensor, create_range, gather_batched


def _compute_ranking_scores(entries: Hypotheses, best_score: Tensor) -> Tensor:
    """Return the scores, [B, n], with the best top-1-eligible one above all others."""
    is_best = ops.equal(entries.scores, best_score) & is_valid_score(best_score)
    return ops.where(is_best, 1.0, entries.scores)


def drop_duplicates(entries: Hypotheses, text_hashes: Tensor, best_score: Tensor) -> Hypotheses:
    """Empty each entry for which a better one has the same hash in `text_hashes`, [B, n]."""
    scores = _compute_ranking_scores(entries, best_score)
    own, other = scores[:, :, None], scores[:, None]
    is_earlier = np.tri(scores.shape[1], k=-1, dtype=bool)
    is_better = (other > own) | ((other >= own) & is_earlier)
    is_duplicate = ops.any(ops.equal(text_hashes[:, :, None], text_hashes[:, None]) & is_better, 2)
    return entries._replace(scores=ops.where(is_duplicate, MIN_LOG_PROB, entries.scores))


def keep_best(entries: Hypotheses, count: int, best_score: Tensor) -> Hypotheses:
    """Return the `count` best entries in order."""
    _, indices = ops.top_k(_compute_ranking_scores(entries, best_score), count)
    return Hypotheses._make(gather_batched(x, indices) for x in entries)


def fill_empty_entries(entries: Hypotheses) -> Hypotheses:
    """Replace each empty entry by the first one, and cast the ids to int32."""
    indices = ops.where(is_valid_score(entries.scores), create_range(entries.scores.shape[1]), 0)
    ids, scores = (gather_batched(x, indices) for x in entries)
    return Hypotheses(ops.cast(ids, "int32"), scores)
