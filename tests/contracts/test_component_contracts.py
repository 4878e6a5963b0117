"""What every registered draft, loss and fusion must satisfy, including installed plug-ins."""

import example_components  # noqa: F401
import keras
import numpy as np
import pytest
import tensorflow as tf
from models import create_random_batch, create_small_model, create_translator

from semdraft_tf import ForwardContext, load
from semdraft_tf.common.token_ids import FIRST_TEXT_ID
from semdraft_tf.config.registry import ComponentNames
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.decoding.decoders import create_search
from semdraft_tf.decoding.fixed_loop import run_fixed_search
from semdraft_tf.inference.dynamic_loop import run_dynamic_search
from semdraft_tf.layers.base import walk_attributes
from semdraft_tf.models.network_decoder import NetworkDecoder

DRAFTS = [{"draft": name} for name in ComponentNames("draft")]
LOSSES = [{"losses": name} for name in ComponentNames("loss")]
FUSIONS = [{"decoder": "middle", "fusion": name} for name in ComponentNames("fusion")]

every_component = pytest.mark.parametrize("settings", DRAFTS + LOSSES + FUSIONS, ids=str)


@every_component
@pytest.mark.parametrize("norm", ["pre", "post"])
def test_terms_do_not_depend_on_padding_or_other_rows(settings, norm):
    model, batch = (
        create_small_model(decoder_layers=1, norm=norm, **settings),
        create_random_batch(),
    )
    padded_terms = model({key: np.pad(ids, ((0, 2), (0, 3))) for key, ids in batch.items()})
    single_row = {key: ids[1:2, : np.count_nonzero(ids[1])] for key, ids in batch.items()}
    for name, values in model(single_row).items():
        assert float(values[0]) == pytest.approx(float(padded_terms[name][1]), abs=1e-4), name
    losses = [float(model.compute_loss(y_pred=terms)) for terms in (model(batch), padded_terms)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@every_component
def test_bfloat16_training_gives_every_weight_a_finite_gradient(settings):
    model = create_small_model(decoder_layers=1, **settings)
    model.training_dtype = "bfloat16"
    batch = {key: np.pad(ids, ((0, 1), (0, 0))) for key, ids in create_random_batch().items()}
    with tf.GradientTape() as tape:
        loss = model.compute_loss(y_pred=model(batch, training=True))
    weights = model.trainable_weights
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        assert 0 < np.abs(tf.convert_to_tensor(gradient)).max() < np.inf, weight.path


@pytest.mark.parametrize("settings", DRAFTS + FUSIONS, ids=str)
def test_cached_search_scores_equal_teacher_forcing(settings):
    model, source = (
        create_small_model(decoder_layers=1, **settings),
        create_random_batch()["source"],
    )
    piece_bytes = [b" w%d" % token if token >= FIRST_TEXT_ID else b"" for token in range(64)]
    search = create_search(model.config.model, piece_bytes, SearchConfig(beam=3, length_penalty=0))
    decoder, limits = NetworkDecoder(model, ForwardContext()), tf.constant([6, 4, 5])
    cache = decoder.create_cache(model.encode(source, context=decoder.context), {})
    for ids, scores in (
        run_fixed_search(search, decoder, cache, limits, 6),
        run_dynamic_search(search, decoder, cache, limits),
    ):
        nll = model({"source": source, "target": ids[:, 0]})["nll"]
        np.testing.assert_allclose(scores[:, 0], -nll, atol=1e-4)


@every_component
def test_saved_model_restores_weights_and_optimizer(settings, vocabulary, tmp_path):
    model, batch = create_translator(vocabulary, **settings), create_random_batch()
    model.compile(keras.optimizers.SGD(0.1, momentum=0.9), run_eagerly=True)
    model.train_on_batch(batch)
    model.save(tmp_path / "model.keras")
    loaded = load(tmp_path / "model.keras", compile=True)
    assert loaded.config == model.config
    # Fine-tuning copies the weights that have an attribute path.
    assert {id(node) for _, node in walk_attributes(model)} >= set(map(id, model.weights))
    np.testing.assert_equal(
        *(keras.tree.map_structure(np.array, x(batch)) for x in (loaded, model))
    )
    np.testing.assert_equal(*(list(map(np.array, x.optimizer.variables)) for x in (loaded, model)))


@pytest.mark.parametrize("name", ComponentNames("loss"))
def test_loss_is_logged_and_added_with_its_weight(name):
    batch, totals = create_random_batch(), []
    for weight in (0, 0.5):
        model = create_small_model(decoder_layers=1, losses={name: {"weight": weight}})
        model.step.assign(1000)
        model.compile(run_eagerly=True)
        totals.append((logs := model.test_on_batch(batch, return_dict=True))["loss"])
    loss, values = model.objective.loss_terms[name], model(batch)[name]
    assert logs[name] == pytest.approx(np.mean(values), rel=1e-5)
    count = logs["tokens"] if loss.normalization == "token" else len(values)
    expected = float(loss.compute_weight(model.config.training, model.step)) * np.sum(
        loss.compute_penalties(values)
    )
    assert totals[1] - totals[0] == pytest.approx(expected / count, abs=1e-5)
