"""Training and search under XLA, against their uncompiled forms."""

import functools

import keras
import pytest
import tensorflow as tf
from models import (
    SMALL_SETTINGS,
    assert_same_hypotheses,
    assert_same_weights,
    create_random_batch,
    create_random_sentences,
    create_small_model,
    create_translator,
    search_n_best,
    set_end_token_bias,
)

from semdraft_tf import Translator
from semdraft_tf.decoding.fixed_loop import run_fixed_search
from semdraft_tf.inference import compiled_search


def test_xla_training_step_matches_eager_step(vocabulary):
    compiled, eager = create_translator(vocabulary), create_translator(vocabulary)
    compiled.compile(keras.optimizers.SGD(0.1), jit_compile=True)
    eager.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
    assert compiled.jit_compile
    logs = [model.train_on_batch(create_random_batch()) for model in (compiled, eager)]
    assert logs[0] == pytest.approx(logs[1], rel=1e-4)
    assert_same_weights(compiled, eager, 1e-5)


def test_fixed_loop_under_xla_matches_eager_dynamic_loop():
    model = set_end_token_bias(create_small_model(), 1.5)
    source = create_random_sentences([6, 3])

    def run_compiled_loop(search, decoder, cache, limits):
        function = functools.partial(run_fixed_search, search, decoder, max_length=10)
        return tf.function(function, jit_compile=True, autograph=False)(cache, limits)

    compiled = search_n_best(model, source, [10, 7], run_compiled_loop)
    for actual, expected in zip(compiled, search_n_best(model, source, [10, 7]), strict=True):
        assert_same_hypotheses(actual, expected)


def test_translate_applies_text_rules_in_batches_and_in_compiled_search(vocabulary, monkeypatch):
    model = Translator.from_preset("tiny", vocabulary, **SMALL_SETTINGS)
    set_end_token_bias(model, 3)
    (cow,), (fish,) = model.translate_n_best(["A cow eats.", "a fish swims"], 1)
    expected = {
        "A cow eats.a fish swims": (f"{cow.text} {fish.text}", cow.score + fish.score),
        "• A co\xadw eats.\n\n12": (f"• {cow.text}\n\n12", cow.score),
        "a ﬁsh swims": fish,
        "…": ("…", 0),
    }
    expected_lists = [[(text, pytest.approx(score, abs=1e-3))] for text, score in expected.values()]
    assert model.translate_n_best(expected, 1) == expected_lists
    monkeypatch.setattr(compiled_search, "CALLS_BEFORE_COMPILING", 0)
    assert [model.translate_n_best([line], 1)[0] for line in expected] == expected_lists
    assert model.get_engine().compiled_search.functions
