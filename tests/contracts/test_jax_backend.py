"""The model and the fixed-shape search need only `keras.ops`, so they also run on JAX."""

import os
import subprocess

import keras
import numpy as np
import pytest
from files import ROOT
from programs import compute_backend_values


@pytest.mark.skipif("JAX_PYTHON" not in os.environ, reason="`make test` sets JAX_PYTHON")
def test_jax_forward_pass_search_and_training_step_match_tensorflow(tmp_path):
    keras.utils.set_random_seed(0)
    model = compute_backend_values.create_model()
    weights_file, output_file = tmp_path / "weights.npz", tmp_path / "values.npz"
    np.savez(weights_file, *model.get_weights())
    subprocess.run(
        [os.environ["JAX_PYTHON"], compute_backend_values.__file__, weights_file, output_file],
        env=os.environ | {"KERAS_BACKEND": "jax", "PYTHONPATH": str(ROOT)},
        check=True,
        timeout=300,
    )
    actual, expected = dict(np.load(output_file)), compute_backend_values.compute_values(model)
    assert actual.pop("backend") == "jax"
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-4, err_msg=name)
