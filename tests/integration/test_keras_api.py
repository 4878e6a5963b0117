"""The Keras API: `compile`, `fit`, `evaluate`, `translate` and `save`."""

import json

import keras
import numpy as np
import pytest
from models import SMALL_SETTINGS, assert_same_weights
from processes import get_stdout, run_python

from semdraft_tf import (
    Corpus,
    GeneratorWarmup,
    InputError,
    KLAnnealing,
    Translator,
    ValidationBleu,
    demo_corpus,
    token_batches,
)
from semdraft_tf.config.registry import ComponentNames

pytestmark = pytest.mark.xdist_group("keras_api")

CORPUS = Corpus.from_pairs(list(demo_corpus("valid"))[:12])


def create_model(vocabulary, preset="tiny", run_eagerly=False, **settings):
    """For a few steps, `run_eagerly` is faster than tracing."""
    model = Translator.from_preset(
        preset, vocabulary, **SMALL_SETTINGS | {"decoder_layers": 1} | settings
    )
    model.compile(run_eagerly=run_eagerly)
    return model


@pytest.fixture(scope="module")
def batch(vocabulary):
    return token_batches(CORPUS, vocabulary, training=False).take(1)


@pytest.mark.parametrize("draft", ComponentNames("draft"))
def test_draft_lowers_perplexity_in_six_steps(vocabulary, batch, draft):
    settings = {"learning_rate": 0.03, "warmup_steps": 1, "kl_steps": 2, "generator_steps": 2}
    model = create_model(vocabulary, "paper", run_eagerly=True, draft=draft, **settings)
    logs = model.fit(batch, epochs=6, verbose=0).history
    assert logs["perplexity"][-1] < 0.7 * logs["perplexity"][0]


@pytest.mark.parametrize(
    "draft",
    [
        pytest.param(x, marks=() if x == "gaussian" else pytest.mark.slow)
        for x in ComponentNames("draft")
    ],
)
def test_draft_with_paper_preset_memorizes_small_corpus(vocabulary, draft):
    """The preset has post-normalization, no draft gate, and both the KL and generator schedules."""
    settings = {"width": 32, "learning_rate": 0.01, "warmup_steps": 30, "word_drop": 0.05}
    model = create_model(vocabulary, "paper", draft=draft, batch_shapes=1, **settings)
    batches = token_batches(CORPUS, vocabulary, config=model.config).cache()
    callbacks = [KLAnnealing(100), GeneratorWarmup(100), ValidationBleu(CORPUS)]
    logs = model.fit(
        batches.repeat(), epochs=2, steps_per_epoch=180, callbacks=callbacks, verbose=0
    ).history
    assert (logs["lambda"], logs["sigma"]) == ([1, 1], [pytest.approx(0.8), 1])
    assert logs["val_bleu"][-1] > 80
    assert model.evaluate(batches, return_dict=True, verbose=0)["perplexity"] < 1.5
    assert logs.get("cosine", [1])[-1] > 0.8


def test_fit_without_schedule_callbacks_matches_fit_with_them(vocabulary, batch):
    implicit, explicit = (
        create_model(vocabulary, run_eagerly=True, kl_steps=2, generator_steps=2) for _ in range(2)
    )
    implicit.fit(batch, epochs=5, verbose=0)
    explicit.fit(batch, epochs=5, verbose=0, callbacks=[KLAnnealing(), GeneratorWarmup()])
    assert_same_weights(implicit, explicit, 1e-6)


def test_kl_annealing_callback_changes_loss_after_tracing(vocabulary, batch):
    model = create_model(vocabulary, learning_rate=0, dropout=0, word_drop=0, kl_weight=0)
    before = model.fit(batch, verbose=0).history["loss"][0]
    after = model.fit(batch, verbose=0, callbacks=[KLAnnealing(1, weight=100)]).history
    assert after["loss"][0] > before + 10


def fit_and_record_learning_rates(model, data, **options):
    rates, optimizer = [], getattr(model.optimizer, "inner_optimizer", model.optimizer)
    recorder = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: rates.append(
            float(optimizer._learning_rate(optimizer.iterations - 1))
        )
    )
    model.fit(data, verbose=0, callbacks=[recorder], **options)
    return rates


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("input_type", ["dataset", "arrays", "unknown size"])
def test_fit_beyond_configured_steps_keeps_learning_rate_positive(vocabulary, batch, input_type):
    data = {
        "dataset": batch,
        "arrays": next(batch.as_numpy_iterator()),
        "unknown size": batch.filter(lambda _: True),
    }
    model = create_model(vocabulary, run_eagerly=True, steps=3)
    assert min(fit_and_record_learning_rates(model, data[input_type], epochs=6)) > 0


def test_fit_after_early_stopping_restores_weights_keeps_learning_rate_positive(vocabulary, batch):
    model = create_model(vocabulary, run_eagerly=True, steps=6)
    # Maximizing the perplexity restores the weights of an early epoch.
    callback = keras.callbacks.EarlyStopping(
        "perplexity", 0, 9, mode="max", restore_best_weights=True
    )
    model.fit(batch, None, None, 6, 0, [callback])
    assert int(model.step) < 6
    assert min(fit_and_record_learning_rates(model, batch, epochs=3)) > 0


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_learning_rate_callbacks_with_a_schedule_are_rejected_before_training(
    vocabulary, batch, precision
):
    model = create_model(vocabulary, precision=precision)
    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    for callback in (scheduler, keras.callbacks.ReduceLROnPlateau("loss")):
        with pytest.raises(InputError, match=rf"{type(callback).__name__} .* constant rate"):
            model.fit(batch, callbacks=[callback])
    assert model.steps_taken == 0
    model.compile(keras.optimizers.SGD(1e-3), run_eagerly=True)
    model.fit(batch, callbacks=[scheduler], verbose=0)
    assert float(model.optimizer.learning_rate) == pytest.approx(5e-4)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_fit_under_mixed_precision_policy_lowers_perplexity(vocabulary, batch, policy, request):
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    keras.config.set_dtype_policy(policy)
    model = create_model(vocabulary, steps=3)
    assert model.training_dtype == policy.removeprefix("mixed_")
    before = model.evaluate(batch, return_dict=True, verbose=0)["perplexity"]
    assert min(fit_and_record_learning_rates(model, batch, epochs=20)) > 0
    assert model.evaluate(batch, return_dict=True, verbose=0)["perplexity"] < 0.7 * before


def test_seed_determines_initial_weights(vocabulary):
    first, same, other = (create_model(vocabulary, seed=seed).embedding.table for seed in (5, 5, 6))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_fit_after_reload_matches_uninterrupted_fit(vocabulary, batch, tmp_path):
    uninterrupted, interrupted = (
        create_model(vocabulary, run_eagerly=True, steps=7, generator_steps=4) for _ in range(2)
    )
    uninterrupted.fit(batch, epochs=7, verbose=0)
    interrupted.fit(batch, epochs=3, verbose=0)
    interrupted.save(tmp_path / "model.keras")
    resumed = keras.models.load_model(tmp_path / "model.keras")
    resumed.fit(batch, epochs=4, verbose=0)
    assert_same_weights(uninterrupted, resumed, 1e-6)


@pytest.mark.parametrize(
    "imports", ["semdraft_tf, keras", pytest.param("keras, semdraft_tf", marks=pytest.mark.slow)]
)
def test_keras_file_translates_in_new_process_with_either_import_order(
    demo_model, tmp_path, imports
):
    sources = demo_corpus("test").columns()[0][:20]
    demo_model.save(tmp_path / "model.keras")
    script = f"""
import json, {imports}
print(json.dumps(keras.models.load_model("model.keras").translate({sources})))
"""
    translations = json.loads(get_stdout(run_python("-c", script, cwd=tmp_path)))
    assert translations == demo_model.translate(sources)


def test_load_leaves_garbage_collector_enabled_and_unfrozen(demo_run):
    script = f"import gc, semdraft_tf; semdraft_tf.load({str(demo_run)!r})\n"
    script += "print(gc.isenabled(), gc.get_freeze_count())"
    assert get_stdout(run_python("-c", script)) == "True 0\n"


def test_invalid_arguments_raise_input_error_with_advice(demo_model):
    with pytest.raises(InputError, match="did you mean beam"):
        demo_model.translate(["The dog sees a cat."], beam_size=2)
    with pytest.raises(InputError, match=r"model\.batches"):
        demo_model.fit(CORPUS)
    with pytest.raises(InputError, match="list of strings"):
        demo_model.translate("The dog sees a cat.")
