"""The search loop with fixed shapes, for XLA and for back ends other than TensorFlow."""

import math

import keras
from keras import ops

from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.state import Hypotheses, SearchState
from semdraft_tf.decoding.step_decoder import StepDecoder
from semdraft_tf.layers.attention import MASKED_ATTENTION_BIAS
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import DecoderCache

# Attention also reads unused slots, so the cache grows in stages, to these fractions of its size.
_CACHE_FRACTIONS = (0.3, 1)


def _overwrite_slots(buffer: Tensor, block: Tensor, slot: Tensor) -> Tensor:
    return ops.slice_update(buffer, [0, 0, slot, 0][: len(buffer.shape)], block)


def _grow_cache(state: SearchState, slot_count: int) -> SearchState:
    """Append `slot_count` masked slots."""

    def pad_slots(x: Tensor, value: float = 0) -> Tensor:
        widths = [(0, slot_count * (axis == 2)) for axis in range(len(x.shape))]
        return ops.pad(x, widths, constant_values=value)

    bias = pad_slots(state.beam.cache_attention_bias, MASKED_ATTENTION_BIAS)
    caches = keras.tree.map_structure(pad_slots, state.cache.self_attention)
    cache = state.cache._replace(self_attention=caches)
    return state._replace(beam=state.beam._replace(cache_attention_bias=bias), cache=cache)


def run_fixed_search(
    search: BeamSearch, decoder: StepDecoder, cache: DecoderCache, limits: Tensor, max_length: int
) -> Hypotheses:
    """Search until all sentences finish. `max_length` bounds their length `limits`, [B]."""

    def run_until(end_step: int, step: Tensor, state: SearchState) -> tuple[Tensor, SearchState]:
        return ops.while_loop(
            lambda step, state: (step < end_step) & ops.any(search.is_unfinished(state)),
            lambda step, state: (step + 1, search.run_step(decoder, step, state, _overwrite_slots)),
            (step, state),
        )

    step_count, end_step = search.count_steps(max_length), 0
    step, state = ops.zeros((), "int32"), search.create_state(cache, limits, step_count)
    for fraction in _CACHE_FRACTIONS:
        start_step, end_step = end_step, math.ceil(step_count * fraction)
        state = _grow_cache(state, (end_step - start_step) * search.query_count)
        step, state = run_until(end_step, step, state)
    return search.finalize_hypotheses(state.finished, state.best_score)
