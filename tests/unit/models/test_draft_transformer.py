"""The loss and the training pass of the model with the default draft."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from models import (
    INFERENCE_CONTEXT,
    compute_logits,
    create_random_batch,
    create_small_model,
    run_teacher_forced,
)

from semdraft_tf.common.token_ids import END, MASK, PAD


def compute_training_loss(model):
    return model.compute_loss(y_pred=model(create_random_batch(), training=True))


def compute_gradients(model):
    with tf.GradientTape() as tape:
        loss = compute_training_loss(model)
    return list(map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights)))


def compute_mean_state(model, ids):
    return np.array(model.encode(ids, context=INFERENCE_CONTEXT).compute_masked_mean())


def test_loss_and_metrics_match_keras_cross_entropy_plus_draft_terms():
    model = create_small_model(kl_weight=0.5, kl_steps=100, cosine_weight=0.7, label_smoothing=0.2)
    model.step.assign(40)
    batch = create_random_batch()
    source, target = batch["source"], batch["target"]
    logits, token_count = compute_logits(model, source, target), np.count_nonzero(target)

    def compute_cross_entropy(smoothing):
        one_hot = np.eye(64, dtype="float32")[target]
        losses = keras.losses.categorical_crossentropy(one_hot, logits, True, smoothing)
        return np.sum(losses * (target != PAD)) / token_count

    draft_outputs = run_teacher_forced(model, source, target).conditioning.auxiliary_outputs
    t, generated = compute_mean_state(model, target), np.array(draft_outputs["generated"])
    norms = np.linalg.norm(t, axis=1) * np.linalg.norm(generated, axis=1)
    cosine, kl = np.mean((t * generated).sum(1) / norms), draft_outputs["kl"]
    expected = compute_cross_entropy(0.2) + 0.2 * np.sum(kl) / token_count + 0.7 * (1 - cosine)

    model.compile(run_eagerly=True)
    logs = model.test_on_batch(batch, return_dict=True)
    assert logs["loss"] == pytest.approx(expected, rel=1e-5)
    assert logs["perplexity"] == pytest.approx(np.exp(compute_cross_entropy(0)), rel=1e-5)
    assert logs["kl"] == pytest.approx(np.mean(kl), rel=1e-5)
    assert logs["cosine"] == pytest.approx(cosine, abs=1e-5)


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_terms_are_independent_of_padding_and_other_rows(norm):
    model, batch = create_small_model(norm=norm), create_random_batch()
    padded_terms = model({key: np.pad(ids, ((0, 2), (0, 3))) for key, ids in batch.items()})
    single_row = {key: ids[1:2, : np.count_nonzero(ids[1])] for key, ids in batch.items()}
    for name, values in model(single_row).items():
        assert float(values[0]) == pytest.approx(float(padded_terms[name][1]), abs=1e-4)
    losses = [float(model.compute_loss(y_pred=terms)) for terms in (model(batch), padded_terms)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_training_loss_has_nonzero_gradient_for_every_weight():
    for gradient in compute_gradients(create_small_model(decoder_layers=2)):
        assert np.any(gradient)


def test_encode_gives_no_position_to_padding_from_word_drop():
    model = create_small_model()
    actual = compute_mean_state(model, np.array([[MASK, PAD, PAD, 20, END]]))
    expected = compute_mean_state(model, np.array([[MASK, 20, END]]))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_bfloat16_training_loss_is_close_to_float32():
    float32_model, bfloat16_model = create_small_model(), create_small_model()
    bfloat16_model.training_dtype = "bfloat16"
    losses = [float(compute_training_loss(model)) for model in (float32_model, bfloat16_model)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_gradients_are_independent_of_training_part_count():
    model = create_small_model(draft="generator", dropout=0, word_drop=0, cosine_stride=1)
    expected_gradients = compute_gradients(model)
    for part_count in (2, 4):
        model.training_part_count = part_count
        for actual, expected in zip(compute_gradients(model), expected_gradients, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_both_directions_swaps_alternate_pairs_for_its_fraction_of_steps():
    model = create_small_model(draft="none", dropout=0, word_drop=0, both_directions=0.5, steps=6)
    batch = create_random_batch()
    forward_nll = model(batch)["nll"]
    backward_nll = model({"source": batch["target"], "target": batch["source"]})["nll"]
    for is_swapped in ([False, True, False], [True, False, True], [False] * 3):
        expected = np.where(is_swapped, backward_nll, forward_nll)
        np.testing.assert_allclose(model(batch, training=True)["nll"], expected, atol=1e-4)
