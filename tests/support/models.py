"""Small untrained models, random inputs, and eager forward passes and searches."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from semdraft_tf.api.translator import Translator
from semdraft_tf.common.token_ids import END, FIRST_TEXT_ID, PAD
from semdraft_tf.config.schema import Config, SearchConfig
from semdraft_tf.decoding.decoders import create_search
from semdraft_tf.decoding.fixed_loop import run_fixed_search
from semdraft_tf.decoding.layouts import Streams
from semdraft_tf.inference.dynamic_loop import run_dynamic_search
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.models.draft_transformer import DraftTransformer
from semdraft_tf.models.network_decoder import NetworkDecoder

SMALL_SETTINGS = {
    "width": 16,
    "heads": 2,
    "filter_size": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
}
INFERENCE_CONTEXT = ForwardContext()
TWO_STREAM_SETTINGS = [
    {"decoder": "bidirectional"},
    {"decoder": "middle"},
    {"decoder": "two-target", "fusion": "gate"},
    {"decoder": "two-target", "fusion": "relu", "wait": 2},
]


def create_small_model(seed=0, **settings):
    """Return an untrained model of 64 ids. Its draft has no gate, so it affects the output."""
    keras.utils.set_random_seed(seed)
    settings = SMALL_SETTINGS | {"vocabulary_size": 64, "draft_gate": False} | settings
    return DraftTransformer(Config.from_preset("tiny", **settings))


def create_translator(vocabulary, model_class=Translator, **settings):
    """Return an untrained float32 model whose training draws no random numbers."""
    defaults = SMALL_SETTINGS | {"precision": "float32", "draft": "generator"}
    defaults |= {"dropout": 0, "word_drop": 0, "cosine_stride": 1}
    return model_class.from_preset("tiny", vocabulary, **defaults | settings)


def set_end_token_bias(model, scale):
    """Shift the decoder's output by `scale` times the end token's embedding. Returns `model`."""
    model.decoder.final_norm.bias.assign(scale * model.embedding.table[END])
    return model


def create_two_stream_model(seed=0, end_token_bias=1.5, **settings):
    """Return a model whose streams interact strongly, and whose sentences end at various steps."""
    model = create_small_model(seed, **{"fusion_weight": 0.8} | settings)
    if model.config.model.needs_partners:
        model.partnered.assign(1.0)
    return set_end_token_bias(model, end_token_bias)


def create_refinable_translator(vocabulary, **settings):
    """Return an untrained model whose translations depend strongly on the Gaussian's mean."""
    settings = SMALL_SETTINGS | {"draft_gate": False, "max_length": 32} | settings
    model = Translator.from_preset("tiny", vocabulary, **settings)
    model.draft.gaussian.mean.kernel.assign(3 * model.draft.gaussian.mean.kernel)
    return model


def create_random_sentences(lengths, seed=0, width=None):
    """Return padded ids. Each length includes the end token, and 0 gives a row of padding."""
    generator = np.random.default_rng(seed)
    ids = np.zeros((len(lengths), width or max(lengths)), "int32")
    for row, length in zip(ids, lengths, strict=True):
        if length:
            row[:length] = [*generator.integers(FIRST_TEXT_ID, 64, length - 1), END]
    return ids


def create_random_batch(seed=0):
    return {
        "source": create_random_sentences([7, 3, 5], seed),
        "target": create_random_sentences([4, 6, 2], seed + 100),
    }


def pad_rows(rows):
    """Return lists of ids as one padded array with at least one column."""
    width = max(1, *map(len, rows))
    return np.array([[*ids] + [PAD] * (width - len(ids)) for ids in rows], "int32")


def trim_padding(rows):
    return [np.trim_zeros(ids, "b").tolist() for ids in np.array(rows)]


def apply_linear(layer, x):
    """Compute a `Linear` layer in NumPy."""
    return x @ layer.kernel.numpy() + layer.bias.numpy()


def run_teacher_forced(model, source, target):
    """Return the `ModelOutput` for `target`, which is padded ids or `Streams`.

    Each source may have several adjacent rows in `target`.
    """
    if not isinstance(target, Streams):
        target = model.layout.create_streams({"target": target})
    return model.decode_teacher_forced({"source": source}, target, context=INFERENCE_CONTEXT)


def compute_logits(model, source, target):
    """Return the logits of `run_teacher_forced`: [rows, length, ids]."""
    states = run_teacher_forced(model, source, target).states
    return np.array(model.output_layer.compute_logits(states, context=INFERENCE_CONTEXT))


def compute_stream_logits(model, source, labels):
    """Return the logits of interacting streams, whose `labels` are [2 x sources, length]."""
    streams = Streams(np.array(labels, "int32"), model.layout.start_tokens, are_interacting=True)
    return compute_logits(model, source, streams)


def compute_search_scores(model, source, targets, length_penalty=0.6):
    """Score each list of ids in `targets` against one source, by teacher forcing."""
    terms = model({"source": np.repeat(source, len(targets), 0), "target": pad_rows(targets)})
    return np.array(-terms["nll"] / ((5 + terms["tokens"]) / 6) ** length_penalty)


def create_model_search(model, allowed_ids=None, **config):
    """Return a search in which each of `allowed_ids`, by default all text ids, is its own word."""
    token_ids = range(model.embedding.row_count)
    allowed_ids = allowed_ids or token_ids[FIRST_TEXT_ID:]
    piece_bytes = [b" w%d" % token if token in allowed_ids else b"" for token in token_ids]
    return create_search(model.config.model, piece_bytes, SearchConfig(**config))


def run_fixed_loop(search, decoder, cache, limits):
    return run_fixed_search(search, decoder, cache, limits, int(np.max(limits)))


parametrize_search_loop = pytest.mark.parametrize(
    "run_loop", [run_fixed_loop, run_dynamic_search], ids=["fixed", "dynamic"]
)


def create_decoder_cache(model, source):
    encoded = model.encode(source, context=INFERENCE_CONTEXT)
    return NetworkDecoder(model, INFERENCE_CONTEXT).create_cache(encoded, {})


def run_search(model, search, source, limits, run_loop=run_dynamic_search):
    """Return the result of `run_loop`. `limits` has the maximum output length of each source."""
    decoder, cache = NetworkDecoder(model, INFERENCE_CONTEXT), create_decoder_cache(model, source)
    return run_loop(search, decoder, cache, tf.constant(limits))


def search_n_best(model, source, limits, run_loop=run_dynamic_search, **config):
    """Return a list of (ids, score) for each source. `config` is as for `create_model_search`."""
    result = run_search(model, create_model_search(model, **config), source, limits, run_loop)
    rows = zip(result.ids, np.array(result.scores).tolist(), strict=True)
    return [list(zip(trim_padding(ids), scores, strict=True)) for ids, scores in rows]


def assert_same_hypotheses(actual, expected, tolerance=1e-4):
    assert actual == [(ids, pytest.approx(score, abs=tolerance)) for ids, score in expected]


def assert_same_weights(first, second, tolerance=0):
    for actual, expected in zip(first.weights, second.weights, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=actual.path)


def assert_same_gradients(compute_actual, compute_expected, variables):
    """Assert that two functions without arguments have equal values and equal gradients."""
    with tf.GradientTape(persistent=True) as tape:
        outputs = compute_actual(), compute_expected()
        weights = tf.random.stateless_normal(outputs[0].shape, [0, 0])
        losses = [tf.reduce_sum(output * weights) for output in outputs]
    np.testing.assert_allclose(*outputs, atol=1e-5)
    for gradients in zip(*(tape.gradient(loss, variables) for loss in losses), strict=True):
        np.testing.assert_allclose(*map(tf.convert_to_tensor, gradients), atol=1e-4)
