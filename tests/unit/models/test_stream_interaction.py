"""Teacher forcing with two streams that attend to each other."""

import itertools

import numpy as np
import pytest
from models import (
    TWO_STREAM_SETTINGS,
    compute_logits,
    compute_stream_logits,
    create_random_sentences,
    create_two_stream_model,
)

from semdraft_tf.common.token_ids import END, FIRST_TEXT_ID, PAD, SECOND_START, START
from semdraft_tf.config.registry import ComponentNames
from semdraft_tf.decoding.layouts import Streams

parametrize_fusion = pytest.mark.parametrize("fusion", list(ComponentNames("fusion")))


@parametrize_fusion
def test_partner_token_changes_only_later_predictions(fusion):
    model = create_two_stream_model(decoder="two-target", fusion=fusion, decoder_layers=2)
    changes = list(itertools.product((0, 1), range(5)))
    labels = np.stack([create_random_sentences([6, 6])] * (len(changes) + 1))
    for index, (stream, position) in enumerate(changes):
        labels[index, 1 - stream, position] = 8 + (labels[index, 1 - stream, position] == 8)

    def compute_variant_logits(variants):
        logits = compute_stream_logits(model, create_random_sentences([5]), variants.reshape(-1, 6))
        return logits.reshape(*variants.shape, -1)

    # Equal shapes make the two passes round identically.
    changed, unchanged = map(compute_variant_logits, (labels[:-1], labels[[-1] * len(changes)]))
    for index, (stream, position) in enumerate(changes):
        differences = np.abs(changed - unchanged)[index, stream].max(axis=1)
        assert differences[: position + 1].max() == 0 < differences[position + 1 :].min()


@parametrize_fusion
def test_streams_with_zero_fusion_weight_match_independent_decoders(fusion):
    model = create_two_stream_model(decoder="two-target", fusion=fusion, fusion_weight=0)
    source, labels = create_random_sentences([5]), create_random_sentences([6, 4])
    expected = [
        compute_logits(model, source, Streams(row[None], (start_token,), False))[0]
        for row, start_token in zip(labels, (START, SECOND_START), strict=True)
    ]
    np.testing.assert_allclose(compute_stream_logits(model, source, labels), expected, atol=1e-5)
    model.config = model.config.replace(fusion_weight=1e-7)  # nonzero, so the fusion layer runs
    np.testing.assert_allclose(compute_stream_logits(model, source, labels), expected, atol=1e-4)


@pytest.mark.parametrize("settings", TWO_STREAM_SETTINGS[1:], ids=str)
def test_two_stream_nll_is_independent_of_padding(settings):
    model = create_two_stream_model(**settings)
    lengths = {"source": [7, 3], "target": [3, 8], "second_target": [9, 2]}
    batch = {key: create_random_sentences(values) for key, values in lengths.items()}
    padded_batch = {key: np.pad(ids, ((0, 1), (0, 3))) for key, ids in batch.items()}
    np.testing.assert_allclose(model(padded_batch)["nll"], [*model(batch)["nll"], 0], atol=1e-4)


@pytest.mark.parametrize("settings", TWO_STREAM_SETTINGS[2:], ids=str)
def test_stream_does_not_attend_to_partner_end_token_or_padding(settings):
    """A search never gives the decoder an end token as input."""
    model, source = create_two_stream_model(**settings), create_random_sentences([7])[:, :-1]
    labels = [[10, 11, 12, 13], [20, END, PAD, PAD]]
    expected = compute_stream_logits(model, source, labels)[0, :, FIRST_TEXT_ID:]
    row_scales = 1 + np.isin(np.arange(64), [PAD, END])
    model.embedding.table.assign(model.embedding.table.numpy() * row_scales[:, None])
    actual = compute_stream_logits(model, source, labels)[0, :, FIRST_TEXT_ID:]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
