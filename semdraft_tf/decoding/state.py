"""The tensors that a search carries from step to step."""

from typing import NamedTuple

from keras import ops

from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import DecoderCache

MIN_LOG_PROB = -1e9
"""The log-probability and the score of an empty entry."""


class Hypotheses(NamedTuple):
    """Finished translations, the best first."""

    ids: Tensor  # [B, N, T], with the end token, then padding
    scores: Tensor  # [B, N]


class Beam(NamedTuple):
    """Unfinished translations."""

    ids: Tensor  # [B, K, T]
    last_tokens: Tensor  # [B, K]
    constraint_states: Tensor  # [B, K]
    log_probs: Tensor  # [B, K]
    is_top1_eligible: Tensor  # [B, K]: whether it may still become the first entry of the list
    cache_attention_bias: Tensor  # [B, Q, slots]: 0 at the cache slots that its ancestors wrote


class Candidates(NamedTuple):
    """Hypotheses of the beam, each extended by one token. All fields are [B, K]."""

    log_probs: Tensor
    parent_indices: Tensor
    tokens: Tensor
    is_finished: Tensor


class SearchState(NamedTuple):
    """Every tensor has the sentences on axis 0, so that a loop can remove finished ones."""

    beam: Beam
    finished: Hypotheses
    best_score: Tensor  # [B, 1]: of the top-1-eligible hypotheses that have finished
    cache: DecoderCache
    length_limits: Tensor  # [B]: the maximum number of output tokens


def is_valid_score(scores: Tensor) -> Tensor:
    """Return whether each score or log-probability belongs to a hypothesis."""
    return scores > MIN_LOG_PROB / 2


def mask_scores(keep_mask: Tensor, scores: Tensor) -> Tensor:
    """Return `scores` with empty entries where `keep_mask` is false."""
    return ops.where(keep_mask, scores, MIN_LOG_PROB)


def concatenate_entries[T: (Hypotheses, Candidates)](first: T, second: T) -> T:
    """Concatenate each field on axis 1."""
    return type(first)(*(ops.concatenate(x, axis=1) for x in zip(first, second, strict=True)))
