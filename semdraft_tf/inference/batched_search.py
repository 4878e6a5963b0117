"""Search for any number of sentences."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf

from semdraft_tf.common.token_ids import PAD
from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.state import Hypotheses
from semdraft_tf.inference.dynamic_loop import ROW_MULTIPLE, round_row_count, run_dynamic_search
from semdraft_tf.models.drafts.base import DraftOverrides
from semdraft_tf.models.network_decoder import NetworkDecoder
from semdraft_tf.tf_utils.batching import (
    PARALLEL_BATCHES,
    RaggedSequences,
    map_batches,
    round_width,
)

BATCH_TOKENS = 8192  # about sentences x length x beam
_MAX_BATCH_SENTENCES = 128

type BatchSearch = Callable[
    [NetworkDecoder, BeamSearch, RaggedSequences, DraftOverrides, tf.Tensor],
    tuple[tf.Tensor, Hypotheses],
]
"""Takes the indices of the remaining sentences last. Returns how many it used, and the result."""


def gather_overrides(overrides: DraftOverrides, rows: tf.Tensor) -> DraftOverrides:
    return tf.nest.map_structure(lambda x: tf.gather(x, rows), overrides)


def search_dynamic_batch(
    decoder: NetworkDecoder,
    search: BeamSearch,
    sources: RaggedSequences,
    overrides: DraftOverrides,
    remaining: tf.Tensor,
    is_small_request: tf.Tensor | None = None,
) -> tuple[tf.Tensor, Hypotheses]:
    """A `BatchSearch` without XLA."""
    even_share = tf.size(sources.lengths) // PARALLEL_BATCHES
    max_rows = tf.clip_by_value(even_share, ROW_MULTIPLE, _MAX_BATCH_SENTENCES)
    width = round_width(sources.lengths[remaining[0]])
    size = round_row_count(
        tf.clip_by_value(BATCH_TOKENS // search.query_count // width, 1, max_rows)
    )
    rows = remaining[:size]
    run_loop = functools.partial(run_dynamic_search, is_small_request=is_small_request)
    source = sources.gather_padded(rows, width)
    return size, decoder.search_batch(search, run_loop, source, gather_overrides(overrides, rows))


def search_in_batches(
    decoder: NetworkDecoder,
    search: BeamSearch,
    search_batch: BatchSearch,
    source_ids: tf.RaggedTensor,
    overrides: DraftOverrides,
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Translate `source_ids`, [B, (tokens)].

    Returns:
        Ids with end tokens, [B x texts, (tokens)], and scores, [B, texts]. The texts of a sentence
        are each target of its first n-best entry, then of the second, and so on.
    """
    sources = RaggedSequences(source_ids)

    def process_batch(remaining: tf.Tensor) -> tuple[tf.Tensor, Sequence[tf.Tensor]]:
        count, (ids, scores) = search_batch(decoder, search, sources, overrides, remaining)
        valid_mask = ids != PAD
        lengths = tf.reshape(tf.math.count_nonzero(valid_mask, axis=2), [-1])
        return count, (tf.gather_nd(ids, tf.where(valid_mask)), lengths, tf.reshape(scores, [-1]))

    dtypes = tf.int32, tf.int64, tf.float32
    (tokens, lengths, scores), indices = map_batches(sources.lengths, process_batch, dtypes)
    ids = tf.RaggedTensor.from_row_lengths(tokens, lengths, validate=False)
    text_count = search.config.n_best * decoder.network.config.model.target_count
    rows = indices[:, None] * text_count + tf.range(text_count)
    return tf.gather(ids, tf.reshape(rows, [-1])), tf.gather(scores, rows)
