"""`add_loss`, regularizers and `sample_weight`, with one or several batches in an update."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from models import (
    INFERENCE_CONTEXT,
    assert_same_weights,
    create_random_batch,
    create_small_model,
    create_translator,
)

from semdraft_tf import InputError, Translator

# Rows 0 to 2 and row 3 become two batches of one length, so both paths see the same padding.
BATCH = {
    side: np.concatenate([ids, create_random_batch(1)[side][:1]])
    for side, ids in create_random_batch().items()
}
SAMPLE_WEIGHT = np.array([0.5, 2, 0, 3], "float32")


class PenalizedTranslator(Translator):
    def call(self, batch, training=False):
        terms = super().call(batch, training)
        # The mean over pairs is NaN in a batch that is all padding.
        self.add_loss(0.01 * ops.sum(terms["nll"]) / ops.sum(ops.minimum(terms["tokens"], 1)))
        return terms

    def compute_loss(self, *args, **kwargs):
        return super().compute_loss(*args, **kwargs) + ops.mean(self.embedding.table)


def create_eager_model(vocabulary, model_class=Translator, **settings):
    model = create_translator(vocabulary, model_class, **settings)
    model.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
    return model


def compute_loss(model, batch, sample_weight=None, training=False):
    terms = model(batch, training=training)
    return float(model.compute_loss(y_pred=terms, sample_weight=sample_weight))


def test_weight_regularizer_adds_its_gradient_once(vocabulary):
    baseline, regularized = create_eager_model(vocabulary), create_eager_model(vocabulary)
    regularized.embedding.table.regularizer = keras.regularizers.L2(0.5)
    table = baseline.embedding.table.numpy()
    losses = [model.train_on_batch(BATCH)[0] for model in (baseline, regularized)]
    assert losses[1] - losses[0] == pytest.approx(0.5 * np.sum(table**2), rel=1e-5)
    difference = baseline.embedding.table - regularized.embedding.table
    np.testing.assert_allclose(difference, 0.1 * table, atol=1e-6)


@pytest.mark.parametrize("part_count", [1, 3])
def test_activity_regularizer_is_independent_of_training_parts(part_count):
    model = create_small_model(draft="none", dropout=0, word_drop=0)
    model.training_part_count = part_count
    states = model.encode(BATCH["source"], context=INFERENCE_CONTEXT).states
    states = np.reshape(states, (-1, 16))  # Keras divides by the rows of the layer's output
    baseline_loss = compute_loss(model, BATCH)
    model.encoder.activity_regularizer = keras.regularizers.L2(0.5)
    expected = baseline_loss + 0.5 * np.sum(states**2) / len(states)
    for training in (False, True):
        assert compute_loss(model, BATCH, training=training) == pytest.approx(expected, rel=1e-5)


def test_sample_weight_scales_each_pair_and_not_the_denominator():
    model = create_small_model(cosine_weight=0)
    tokens = model(BATCH)["tokens"].numpy()
    rows = [{side: ids[row : row + 1] for side, ids in BATCH.items()} for row in range(4)]
    row_losses = np.array([compute_loss(model, row) for row in rows])
    expected = np.sum(SAMPLE_WEIGHT * row_losses * tokens) / tokens.sum()
    assert compute_loss(model, BATCH, SAMPLE_WEIGHT) == pytest.approx(expected, rel=1e-5)
    assert compute_loss(create_small_model(), BATCH, np.zeros((4, 1))) == 0


def test_accumulation_matches_one_batch_with_every_added_loss(vocabulary):
    def create_model(accumulate):
        model = create_eager_model(vocabulary, PenalizedTranslator, accumulate=accumulate)
        model.embedding.table.regularizer = keras.regularizers.L2(0.01)
        model.decoder.blocks[0].activity_regularizer = keras.regularizers.L2(0.01)
        return model

    single, accumulating = create_model(1), create_model(3)
    batches = tf.data.Dataset.from_tensor_slices((BATCH, SAMPLE_WEIGHT)).batch(3)
    batches = batches.map(lambda batch, sample_weight: (batch, None, sample_weight))
    validation_data = BATCH, None, SAMPLE_WEIGHT
    expected = single.fit(
        BATCH, sample_weight=SAMPLE_WEIGHT, validation_data=validation_data, verbose=0
    ).history
    actual = accumulating.fit(batches, validation_data=batches, verbose=0).history
    for name in ("loss", "val_loss"):
        assert actual[name] == pytest.approx(expected[name], rel=1e-5)
    assert_same_weights(single, accumulating, 1e-5)

    expected = single.evaluate(BATCH, sample_weight=SAMPLE_WEIGHT, verbose=0)
    assert accumulating.evaluate(batches, verbose=0) == pytest.approx(expected, rel=1e-5)
    for model in (single, accumulating):
        model.train_on_batch(BATCH, sample_weight=SAMPLE_WEIGHT)
    assert_same_weights(single, accumulating, 1e-5)


def test_class_weight_and_per_token_sample_weight_raise_input_error(vocabulary):
    model = create_eager_model(vocabulary)
    for train in (model.fit, model.train_on_batch):
        with pytest.raises(InputError, match=r"class_weight .* pass sample_weight"):
            train(BATCH, class_weight={0: 2.0})
    with pytest.raises(InputError, match=r"shape \(4, 6\), expected one weight per pair"):
        model.test_on_batch(BATCH, sample_weight=np.ones((4, 6)))
