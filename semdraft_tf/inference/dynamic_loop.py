"""The search loop for a graph without XLA: the cache grows, and unused rows and slots go."""

from typing import Any

import tensorflow as tf

from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.state import Hypotheses, SearchState
from semdraft_tf.decoding.step_decoder import StepDecoder
from semdraft_tf.layers.attention import MASKED_ATTENTION_BIAS
from semdraft_tf.layers.packing import Packing
from semdraft_tf.layers.tensor_ops import INDEX_DTYPE, create_range, find_top_k
from semdraft_tf.layers.transformer import DecoderCache

ROW_MULTIPLE = 16
_SLOT_MULTIPLE = 4
_COMPACTION_INTERVAL = 4  # in steps
_MAX_SMALL_REQUEST_SENTENCES = 4


def round_row_count(count: tf.Tensor) -> tf.Tensor:
    """Round up to 0, 1, 4, 16, 32, 48, ..., because oneDNN builds new kernels for each shape."""
    multiple = tf.cast(tf.where(count > 4, ROW_MULTIPLE, tf.where(count > 1, 4, 1)), count.dtype)
    return (count + multiple - 1) // multiple * multiple


def _append_slots(buffer: tf.Tensor, block: tf.Tensor, slot: tf.Tensor) -> tf.Tensor:
    return tf.concat([buffer, block], axis=2)


def _find_true_indices(mask: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Return the indices of true values on the last axis in order, then others up to `count`."""
    count = tf.minimum(tf.cast(count, tf.int32), tf.shape(mask)[-1])
    return find_top_k(tf.cast(mask, tf.float32), count)[1]


def _count_true(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(mask, INDEX_DTYPE), axis=-1)


def _create_packing(search: BeamSearch, state: SearchState) -> Packing:
    """Keep the active queries, and a few others to round up their number."""
    is_active = tf.reshape(search.compute_active_mask(state), [-1])
    row_indices = tf.maximum(tf.cumsum(tf.cast(is_active, INDEX_DTYPE)) - 1, 0)
    flat_indices = _find_true_indices(is_active, round_row_count(_count_true(is_active)))
    return Packing(flat_indices, tf.reshape(row_indices, [-1, search.query_count]))


def _compact_state(search: BeamSearch, state: SearchState, rows: tf.Tensor) -> SearchState:
    """Keep the sentences at `rows`, and only the cache slots that their hypotheses attend to.

    Hypotheses soon share their ancestors, so that is little more than one slot per step.
    """
    caches = state.cache.self_attention
    state = state._replace(cache=state.cache._replace(self_attention=()))
    state = tf.nest.map_structure(lambda x: tf.gather(x, rows), state)
    bias, is_needed = state.beam.cache_attention_bias, search.compute_needed_bias_mask(state)
    is_used = tf.reduce_any((bias > MASKED_ATTENTION_BIAS / 2) & is_needed[..., None], axis=1)
    max_count = tf.reduce_max(tf.concat([[0], _count_true(is_used)], 0))
    slot_count = (max_count + _SLOT_MULTIPLE - 1) // _SLOT_MULTIPLE * _SLOT_MULTIPLE
    slots = _find_true_indices(is_used, slot_count)

    def gather_slots(cache: tf.Tensor) -> tf.Tensor:
        _, head_count, _, depth = cache.shape
        heads = rows[:, None] * head_count + create_range(head_count)
        starts = heads * tf.cast(tf.shape(cache)[2], INDEX_DTYPE)
        return tf.gather(tf.reshape(cache, [-1, depth]), starts[..., None] + slots[:, None])

    beam = state.beam._replace(cache_attention_bias=tf.gather(bias, slots, axis=2, batch_dims=1))
    cache = state.cache._replace(self_attention=tf.nest.map_structure(gather_slots, caches))
    return state._replace(beam=beam, cache=cache)


def _get_results(state: SearchState) -> tuple[Hypotheses, tf.Tensor]:
    return state.finished, state.best_score


def _get_shape_invariant(x: tf.Tensor) -> tf.TensorShape:
    """Return the shape of `x` with an unknown number of sentences, slots and tokens."""
    return tf.TensorShape([size or None if axis else None for axis, size in enumerate(x.shape)])


def is_small_cpu_request(sentence_count: tf.Tensor) -> tf.Tensor:
    """Return whether the time of a request would go to dispatching ops rather than running them.

    The op is stateful, so inside the loop over batches it would serialize them.
    """
    is_cpu = tf.raw_ops.DeviceIndex(device_names=["CPU"]) == 0
    return is_cpu & (sentence_count <= _MAX_SMALL_REQUEST_SENTENCES)


def run_dynamic_search(
    search: BeamSearch,
    decoder: StepDecoder,
    cache: DecoderCache,
    limits: tf.Tensor,
    is_small_request: tf.Tensor | None = None,
) -> Hypotheses:
    """Search until all sentences finish. `is_small_request` selects a second copy of the loop."""
    start = search.create_state(cache, limits, search.count_steps(tf.reduce_max(limits)))
    scalar, shapes = tf.TensorShape([]), tf.nest.map_structure(_get_shape_invariant, start)

    def run_step(step: tf.Tensor, state: SearchState) -> tuple[tf.Tensor, SearchState]:
        packing = _create_packing(search, state)
        return step + 1, search.run_step(decoder, step, state, _append_slots, packing)

    def run_interval(step: tf.Tensor, state: SearchState, rows: tf.Tensor, results: Any) -> Any:
        end_step = step + _COMPACTION_INTERVAL
        step, state = tf.while_loop(
            lambda step, state: (step < end_step) & tf.reduce_any(search.is_unfinished(state)),
            run_step,
            (step, state),
            (scalar, shapes),
        )
        results = tf.nest.map_structure(
            lambda all_rows, updates: tf.tensor_scatter_nd_update(all_rows, rows[:, None], updates),
            results,
            _get_results(state),
        )
        is_unfinished = search.is_unfinished(state)
        indices = _find_true_indices(is_unfinished, round_row_count(_count_true(is_unfinished)))
        return step, _compact_state(search, state, indices), tf.gather(rows, indices), results

    def run_loop(variables: Any, is_enabled: tf.Tensor | bool = True) -> Any:
        return tf.while_loop(
            lambda step, state, rows, results: is_enabled & (tf.size(rows) > 0),
            run_interval,
            variables,
            (scalar, shapes, tf.TensorShape([None]), _get_results(shapes)),
        )

    variables = 0, start, create_range(tf.size(limits)), _get_results(start)
    if is_small_request is not None:
        # A loop that is traced for this executor stays a function call in any session. It then gets
        # none of oneDNN's kernels, which wake other threads even for the smallest product.
        # The two loops run in sequence because, under that executor, requests deadlock in tf.cond.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            variables = run_loop(variables, is_small_request)
    return search.finalize_hypotheses(*run_loop(variables)[-1])
