"""The mapping between targets and the decoder's streams."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from models import pad_rows, trim_padding

from semdraft_tf import Config
from semdraft_tf.common.token_ids import DELAY, END, FIRST_TEXT_ID, NULL
from semdraft_tf.config.schema import DECODERS
from semdraft_tf.decoding.decoders import DECODER_SPECS

SENTENCES = st.none() | st.lists(st.integers(FIRST_TEXT_ID, 63), max_size=7)


def pad_sentences(sentences):
    """Append the end token to each list of ids, and pad. None gives a row of padding."""
    return pad_rows([[] if ids is None else [*ids, END] for ids in sentences])


def create_layout(decoder, **settings):
    return DECODER_SPECS[decoder].layout_class(Config().replace(decoder=decoder, **settings).model)


@pytest.mark.parametrize("decoder", DECODERS)
@settings(max_examples=25)
@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4))
@example([([], [9]), ([9], []), ([9, 10], [9, 10, 11]), ([9, 10, 11], [9, 10]), (None, None)])
def test_merge_streams_inverts_create_streams(decoder, rows):
    layout = create_layout(decoder, wait=3 * (decoder == "two-target"))
    first, second = map(pad_sentences, zip(*rows, strict=True))
    labels = layout.create_streams({"target": first, "second_target": second}).labels
    stream_count = len(layout.start_tokens)
    merged = layout.merge_streams(*(labels[index::stream_count] for index in range(stream_count)))
    expected = {"bidirectional": [first, first], "two-target": [first, second]}
    assert list(map(trim_padding, merged)) == list(
        map(trim_padding, expected.get(decoder, [first]))
    )


@pytest.mark.parametrize(
    ("decoder", "labels", "label_counts"),
    [
        ("r2l", [[12, 11, 10, END]], [4]),
        ("middle", [[10, 11, END], [12, NULL, END]], [3, 3]),
        ("two-target", [[10, 11, 12, END], [DELAY, 20, END]], [4, 2]),
    ],
)
def test_create_streams_returns_labels_in_decoding_order(decoder, labels, label_counts):
    batch = {"target": pad_sentences([[10, 11, 12]]), "second_target": pad_sentences([[20]])}
    streams = create_layout(decoder, wait=int(decoder == "two-target")).create_streams(batch)
    assert trim_padding(streams.labels) == labels
    assert np.sum(streams.compute_loss_mask(), axis=1).tolist() == label_counts


def test_bidirectional_streams_interact_only_with_pseudo_references():
    layout, batch = create_layout("bidirectional"), {"target": pad_sentences([[10, 11]])}
    streams = layout.create_streams(batch)
    assert not streams.are_interacting
    assert trim_padding(streams.labels) == [[10, 11, END], [11, 10, END]]

    batch["l2r_partner"] = pad_sentences([[20, 21]])
    batch["r2l_partner"] = pad_sentences([[30, 31, 32]])
    streams = layout.create_streams(batch)
    assert streams.are_interacting
    expected = [[10, 11, END], [32, 31, 30, END], [20, 21, END], [11, 10, END]]
    assert trim_padding(streams.labels) == expected
