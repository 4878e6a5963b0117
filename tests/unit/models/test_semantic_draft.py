"""The paper's draft, its losses and its schedules, against independently computed values."""

import numpy as np
import pytest
import tensorflow as tf
from models import (
    INFERENCE_CONTEXT,
    apply_linear,
    compute_logits,
    create_random_batch,
    create_random_sentences,
    create_small_model,
)

from semdraft_tf import Config
from semdraft_tf.common.token_ids import END, FIRST_TEXT_ID
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.transformer import EncodedSequence
from semdraft_tf.models.drafts.base import Reference
from semdraft_tf.models.drafts.semantic import Gaussian
from semdraft_tf.models.schedules import compute_generator_sigma, compute_kl_weight


@pytest.mark.parametrize(
    ("step", "kl_weight", "sigma"),
    [(0, 0, 0), (12_500, 0.25, 0), (50_000, 1, 0), (75_000, 1, 0.5), (10**6, 1, 1)],
)
def test_generator_sigma_rises_after_kl_weight_reaches_one(step, kl_weight, sigma):
    config = Config.from_preset("paper").training
    assert float(compute_kl_weight(config, step)) == kl_weight
    assert float(compute_generator_sigma(config, step)) == sigma


def run_gaussian(means, variances, epsilon):
    """Return the outputs of a `Gaussian` with constant parameters, for each row of `epsilon`."""
    gaussian = Gaussian(1, len(means))
    gaussian.mean.bias.assign(means)
    gaussian.log_variance.bias.assign(np.log(variances))
    return gaussian(tf.zeros((len(epsilon), 1)), epsilon, context=INFERENCE_CONTEXT)


def test_gaussian_kl_matches_numerical_integral():
    means, variances = [0.5, -1.5], [0.3, 2.0]
    z = np.linspace(-20, 20, 40_001)

    def compute_log_density(mean, variance):
        return -((z - mean) ** 2) / (2 * variance) - np.log(2 * np.pi * variance) / 2

    log_prior = compute_log_density(0, 1)
    log_densities = map(compute_log_density, means, variances, strict=True)
    expected = sum(np.trapezoid(np.exp(log_q) * (log_q - log_prior), z) for log_q in log_densities)
    (kl,) = run_gaussian(means, variances, tf.zeros((1, 2)))["kl"]
    assert float(kl) == pytest.approx(expected, rel=1e-5)


def test_gaussian_samples_have_its_mean_and_variance():
    z = run_gaussian([2.0], [0.25], StepRandomGenerator(1, 1, 0).draw_normal((20_000, 1)))["z"]
    assert (np.mean(z), np.var(z)) == pytest.approx((2.0, 0.25), abs=0.01)


def test_gaussian_draft_matches_equation_2():
    draft = create_small_model().draft
    s, t = np.random.default_rng(0).normal(size=(2, 3, 16)).astype("float32")

    def normalize_rms(x):
        return x / np.sqrt(np.mean(x**2, axis=1, keepdims=True))

    hidden = np.maximum(apply_linear(draft.generator.expand, s), 0)
    generated = apply_linear(draft.generator.contract, hidden)
    u = 0.25 * normalize_rms(generated) + 0.75 * normalize_rms(t)
    source = EncodedSequence(tf.constant(s[:, None]), tf.ones((3, 1), tf.bool))
    overrides = {"reference": Reference(tf.constant(t), 0.25)}
    z = draft.compute_latent(source, overrides, context=INFERENCE_CONTEXT)["z"]
    np.testing.assert_allclose(z, apply_linear(draft.gaussian.mean, np.hstack([s, u])), atol=1e-5)


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        ("gaussian", {"kl", "cosine"}),
        ("generator", {"cosine"}),
        ("source-gaussian", {"kl"}),
        ("source", set()),
        ("none", set()),
    ],
)
def test_terms_include_only_the_losses_of_the_draft(draft, expected):
    terms = create_small_model(draft=draft)(create_random_batch())
    assert terms.keys() & {"kl", "cosine"} == expected


@pytest.mark.parametrize("draft", ["gaussian", "generator"])
def test_draft_reads_reference_in_warmup_but_never_in_validation(draft):
    """At step 0, σ is 0, so training uses t in place of G(s)."""
    settings = {"dropout": 0, "word_drop": 0, "kl_steps": 100, "generator_steps": 100}
    model = create_small_model(draft=draft, **settings)
    if draft == "gaussian":
        model.draft.gaussian.log_variance.bias.assign(np.full(16, -100.0))
    source, first_ids = create_random_sentences([5]), np.array([END, *range(FIRST_TEXT_ID, 64)])
    batch = {"source": np.repeat(source, len(first_ids), 0), "target": first_ids[:, None]}
    logits = compute_logits(model, source, np.array([[END]]))
    source_only_nll = -tf.nn.log_softmax(logits).numpy()[0, 0, first_ids]

    np.testing.assert_allclose(model(batch)["nll"], source_only_nll, atol=1e-4)
    assert np.abs(model(batch, training=True)["nll"] - source_only_nll).max() > 0.1
    model.step.assign(200)
    np.testing.assert_allclose(model(batch, training=True)["nll"], source_only_nll, atol=0.05)


def test_cosine_loss_has_no_gradient_through_target_vector():
    model = create_small_model()
    batch = {"source": np.array([[10, END]]), "target": np.array([[20, END]])}
    with tf.GradientTape() as tape:
        cosine = model(batch, training=True)["cosine"]
    gradient = tf.convert_to_tensor(tape.gradient(cosine, model.embedding.table))
    assert np.any(gradient[END])
    assert not np.any(gradient[20])
