"""The layout, search and selector for each value of the setting `decoder`."""

from collections.abc import Sequence
from typing import NamedTuple

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig, SearchConfig
from semdraft_tf.decoding import layouts
from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.constraints import Utf8Constraint
from semdraft_tf.decoding.middle_search import MiddleSearch
from semdraft_tf.decoding.selectors import (
    CandidateSelector,
    DelayedSelector,
    TokenPairSelector,
    TopKSelector,
)
from semdraft_tf.decoding.text_hash import TextHasher
from semdraft_tf.decoding.two_stream_search import BidirectionalSearch, TwoTargetSearch


class DecoderSpec(NamedTuple):
    layout_class: type[layouts.Layout]
    search_class: type[BeamSearch] = BeamSearch
    streams_share_beam: bool = False  # each gets half of it, so a step costs about as much as l2r
    selector_class: type[TopKSelector] = TopKSelector


DECODER_SPECS = {
    "l2r": DecoderSpec(layouts.Layout),
    "r2l": DecoderSpec(layouts.RightToLeftLayout),
    "bidirectional": DecoderSpec(layouts.BidirectionalLayout, BidirectionalSearch, True),
    "middle": DecoderSpec(layouts.MiddleLayout, MiddleSearch, True, TokenPairSelector),
    "two-target": DecoderSpec(layouts.TwoTargetLayout, TwoTargetSearch),
}


def _get_spec(model_config: ModelConfig, direction: str) -> DecoderSpec:
    decoder = model_config.decoder
    if direction not in ("all", decoder) and not model_config.needs_partners:
        raise InputError(f"a model whose decoder is {decoder} cannot write {direction} alone")
    return DECODER_SPECS[decoder if direction == "all" else direction]


def get_beam_size(model_config: ModelConfig, config: SearchConfig) -> int:
    """Return K, which is also the largest possible `n_best`."""
    is_shared = _get_spec(model_config, config.direction).streams_share_beam
    return (config.beam + 1) // 2 if is_shared else config.beam


def create_search(
    model_config: ModelConfig, piece_bytes: Sequence[bytes], config: SearchConfig
) -> BeamSearch:
    """Assemble the search for a model. `piece_bytes` has the bytes of each of its logits."""
    spec, beam_size = _get_spec(model_config, config.direction), get_beam_size(model_config, config)
    if config.n_best > beam_size:
        raise InputError(
            f"this decoder's two streams share the beam of {config.beam}, so n_best can be at "
            f"most {beam_size}, not {config.n_best}"
        )
    layout, constraint = spec.layout_class(model_config), Utf8Constraint(piece_bytes)
    selector: CandidateSelector = spec.selector_class(constraint, beam_size)
    if model_config.wait:
        selector = DelayedSelector(selector, model_config.wait)
    return spec.search_class(
        layout, selector, constraint, TextHasher(piece_bytes), config, beam_size
    )
