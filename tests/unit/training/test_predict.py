"""`predict` gives one result per pair of the corpus."""

import keras
import numpy as np
import pytest
from models import create_translator

from semdraft_tf import Corpus, InputError, demo_corpus

PAIRS = list(demo_corpus("valid"))[:9]
OVER_MAX_WORDS, EMPTY_SIDE = ("a " * 51, "der"), ("", "der")
CORPUS = Corpus.from_pairs([OVER_MAX_WORDS, *PAIRS, PAIRS[0], EMPTY_SIDE])


@pytest.fixture(scope="module")
def model(vocabulary):
    model = create_translator(vocabulary, batch_tokens=250, batch_shapes=2)
    model.compile(run_eagerly=True)
    return model


@pytest.mark.parametrize("training", [False, True])
def test_predict_returns_corpus_order_with_nan_for_dropped_pairs(model, training):
    def compute_nll(pairs):
        sides = map(model.vocabulary.encode_sentences, map(list, zip(*pairs, strict=True)))
        source, target = (keras.utils.pad_sequences(ids, padding="post") for ids in sides)
        return model({"source": source, "target": target})["nll"]

    batches = model.batches(CORPUS, training=training)
    assert not all(batch["source"][:, 0].all() for batch in batches.as_numpy_iterator())
    terms = model.predict(batches, verbose=0)
    assert terms.keys() == {"tokens", "nll", "uniform_nll", "cosine"}
    expected = [np.nan if training else compute_nll([OVER_MAX_WORDS])[0]]
    expected += [*compute_nll([*PAIRS, PAIRS[0]]), np.nan]
    np.testing.assert_allclose(terms["nll"], expected, rtol=1e-4)


def test_predict_rejects_a_repeated_dataset(model):
    with pytest.raises(InputError, match="one pass over the batches of one corpus"):
        model.predict(model.batches(CORPUS, training=False).repeat(2), verbose=0)
