import keras
import numpy as np
import pytest

from semdraft_tf.layers.random import StepRandomGenerator


def test_dropout_is_unbiased_and_uncorrelated_across_calls_rows_and_columns():
    random = StepRandomGenerator(seed=1, batch_number=1, dropout_rate=0.3)
    first, second = (np.array(random.apply_dropout(keras.ops.ones((1000, 512)))) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1 / 0.7])
    assert first.mean() == pytest.approx(1, abs=0.01)
    for x, y in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 0.01


def test_dropout_accepts_several_widths_in_one_batch():
    random = StepRandomGenerator(seed=1, batch_number=1, dropout_rate=0.5)
    for width in (8, 24, 8):
        assert np.unique(random.apply_dropout(keras.ops.ones((10, width)))).tolist() == [0, 2]
