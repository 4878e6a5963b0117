"""The decoder's attention to the source."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from semdraft_tf.api.translator import Translator
from semdraft_tf.common.batch_keys import SECOND_TARGET, SOURCE, TARGET
from semdraft_tf.common.errors import InputError
from semdraft_tf.common.token_ids import END, FIRST_TEXT_ID
from semdraft_tf.data.text import group_by_target, to_string_list
from semdraft_tf.evaluation.plots import Plot, plot_heatmap
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.runtime.engine import Translation

MAX_TOKENS = 200


class CrossAttention(NamedTuple):
    source: list[str]  # pieces, and the end token
    target: list[str]  # as they are written, one stream after the other
    weights: NDArray[np.float32]  # [layers, heads, target, source]: as each piece is predicted


def cross_attention(model: Translator, source: str, target: Translation = None) -> CrossAttention:
    """Compute the cross-attention weights for one sentence pair.

    Args:
        model: A model with a text source.
        source: One sentence.
        target: Its translation. By default, the model's own.

    Returns:
        A named tuple of the `source` pieces, the `target` pieces in the order of decoding, and the
        `weights` with which each target piece is predicted, [layers, heads, target, source].

    Raises:
        InputError: A side is empty or too long, `source` has several sentences, or a custom draft
            changes the length of the memory.
    """

    def encode(text: str, limit: int) -> list[int]:
        (ids,) = model.vocabulary.encode(to_string_list([text]))
        if not 0 < len(ids) < limit:
            raise InputError(f"attention is shown for 1 to {limit - 1} tokens, not {len(ids):,}")
        return [*ids, END]

    if model.extractor:
        raise InputError(
            f"attention is shown for a source of text, not {model.config.model.source}"
        )
    source_ids = encode(source, min(model.config.model.max_length, MAX_TOKENS))
    if model.get_engine().graph.split_chunks(tf.constant(to_string_list([source])))[0].nrows() > 1:
        raise InputError("each sentence is translated by itself: ask for the attention of one")
    target = model.translate([source])[0] if target is None else target
    texts = (text for (text,) in group_by_target([target], model.config.model.target_count))
    sides = (tf.constant([encode(text, MAX_TOKENS)]) for text in texts)
    batch = dict(zip((TARGET, SECOND_TARGET), sides, strict=False)) | {
        SOURCE: tf.constant([source_ids])
    }
    context = ForwardContext(return_attention_weights=True)
    output = model.decode_teacher_forced(batch, model.layout.create_streams(batch), context=context)
    weights, labels = np.stack(output.attention_weights)[:, 0], np.ravel(output.labels)
    if weights.shape[-1] != len(source_ids):
        raise InputError(
            "this draft's memory and the source differ in length, so they cannot be aligned"
        )
    indices = np.flatnonzero((labels == END) | (labels >= FIRST_TEXT_ID))
    pieces = ([model.vocabulary.pieces[i] for i in ids] for ids in (source_ids, labels[indices]))
    return CrossAttention(next(pieces), next(pieces), weights[:, :, indices])


def plot_attention(
    model: Translator, source: str, target: Translation = None, layer: int | None = None
) -> Plot:
    """Plot `cross_attention`, averaged over the heads.

    Args:
        model: As for `cross_attention`, like `source` and `target`.
        layer: The decoder layer, from 1. By default, the mean of all layers.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: As for `cross_attention`, or `layer` is out of range.
    """
    count = model.config.model.decoder_layers
    if layer is not None and not 1 <= layer <= count:
        raise InputError(f"layer must be from 1 to {count}, not {layer}")
    attention = cross_attention(model, source, target)
    weights = attention.weights[layer - 1 : layer] if layer else attention.weights
    title = f"Attention, layer {layer}" if layer else "Attention, all layers"
    rows, columns = (
        [_format_piece(piece) for piece in side] for side in (attention.target, attention.source)
    )
    return plot_heatmap(weights.mean(axis=(0, 1)), rows, columns, title)


def _format_piece(piece: str) -> str:
    """Mark a piece that continues a word with a dot."""
    return f"·{piece}" if piece.isalnum() else piece.removeprefix("▁")
