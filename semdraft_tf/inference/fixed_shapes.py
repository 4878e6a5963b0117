"""Search under XLA, which compiles once per shape and therefore gets only a few shapes."""

import functools

import tensorflow as tf

from semdraft_tf.common.token_ids import PAD
from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.fixed_loop import run_fixed_search
from semdraft_tf.decoding.state import Hypotheses
from semdraft_tf.inference.batched_search import BATCH_TOKENS, gather_overrides
from semdraft_tf.models.drafts.base import DraftOverrides
from semdraft_tf.models.network_decoder import NetworkDecoder, compute_length_limit
from semdraft_tf.tf_utils.batching import RaggedSequences

_ROW_COUNTS = (1, 8, 32)
_MIN_WIDTH = 32


def list_batch_shapes(search: BeamSearch) -> dict[int, list[int]]:
    """Map each padded length, a power of two, to the numbers of rows that it is compiled for."""
    widths = [1 << (search.layout.config.max_length - 1).bit_length()]
    while widths[0] > _MIN_WIDTH:
        widths.insert(0, widths[0] // 2)
    max_tokens = BATCH_TOKENS // search.query_count
    return {
        width: [n for n in _ROW_COUNTS if n == 1 or n * width <= max_tokens] for width in widths
    }


def search_fixed_shape(
    decoder: NetworkDecoder, search: BeamSearch, source: tf.Tensor, overrides: DraftOverrides
) -> Hypotheses:
    """The function that XLA compiles. `source` is [B, width], with a static width."""
    run_loop = functools.partial(run_fixed_search, max_length=compute_length_limit(source.shape[1]))
    return decoder.search_batch(search, run_loop, source, overrides)


def search_compiled_batch(
    decoder: NetworkDecoder,
    search: BeamSearch,
    sources: RaggedSequences,
    overrides: DraftOverrides,
    remaining: tf.Tensor,
) -> tuple[tf.Tensor, Hypotheses]:
    """A `BatchSearch` in a shape from `list_batch_shapes`, with at most half its rows padding."""
    shapes = list_batch_shapes(search)
    width_index = tf.reduce_sum(tf.cast(sources.lengths[remaining[0]] >= list(shapes), tf.int32))
    max_rows = tf.gather([row_counts[-1] for row_counts in shapes.values()], width_index)
    max_rows = tf.minimum(max_rows, 2 * tf.size(remaining))
    size = tf.reduce_max(tf.where(tf.constant(_ROW_COUNTS) <= max_rows, _ROW_COUNTS, 1))
    rows, function = remaining[:size], functools.partial(search_fixed_shape, decoder, search)
    compiled = tf.function(function, jit_compile=True, autograph=False)

    def search_at(width: int) -> Hypotheses:
        padding = [[0, size - tf.size(rows)], [0, 0]]
        source = tf.pad(sources.gather_padded(rows, width), padding, constant_values=PAD)
        batch_overrides = gather_overrides(overrides, tf.pad(rows, padding[:1]))
        return compiled(tf.ensure_shape(source, [None, width]), batch_overrides)

    result = tf.switch_case(width_index, [functools.partial(search_at, width) for width in shapes])
    return size, Hypotheses(*(x[: tf.size(rows)] for x in result))
