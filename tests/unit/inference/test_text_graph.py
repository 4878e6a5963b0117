"""The noise of `draft_seed`, and which drafts accept it and `refine`."""

import numpy as np
import pytest
import tensorflow as tf
from models import create_translator

from semdraft_tf import InputError
from semdraft_tf.inference.text_graph import _hash_to_normal


def test_hash_to_normal_is_standard_normal_and_uncorrelated():
    sentences = tf.ragged.constant([[index, 9] for index in range(200)])
    first, second = (_hash_to_normal(sentences, seed, 64).numpy() for seed in (1, 2))
    quantiles = np.quantile(first, [0.025, 0.16, 0.5, 0.84, 0.975])
    assert quantiles == pytest.approx([-1.96, -0.99, 0, 0.99, 1.96], abs=0.07)
    for x, y in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("draft", "search"), [("source-gaussian", {"refine": 1}), ("generator", {"draft_seed": 1})]
)
def test_translate_rejects_setting_that_draft_does_not_support(vocabulary, draft, search):
    with pytest.raises(InputError, match=f"draft is {draft}"):
        create_translator(vocabulary, draft=draft).translate(["A dog."], **search)
