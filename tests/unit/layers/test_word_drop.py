import numpy as np
import pytest

from semdraft_tf.common.token_ids import END, MASK, PAD
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.word_drop import WordDrop


def test_word_drop_replaces_each_dropped_word_with_one_mask_token():
    layer = WordDrop(64)
    layer.starts_word.assign(np.isin(np.arange(64), [10, 20]).astype("float32"))
    ids = np.array([[10, 11, 12, 20, END, PAD]] * 4000)
    rows = np.array(layer(ids, rate=0.3, random=StepRandomGenerator(1, 1, 0)))
    outcomes, counts = np.unique(rows, axis=0, return_counts=True)
    assert outcomes.tolist() == [
        [MASK, PAD, PAD, MASK, END, PAD],
        [MASK, PAD, PAD, 20, END, PAD],
        [10, 11, 12, MASK, END, PAD],
        [10, 11, 12, 20, END, PAD],
    ]
    assert counts / 4000 == pytest.approx([0.09, 0.21, 0.21, 0.49], abs=0.02)
