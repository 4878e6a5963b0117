import numpy as np

from semdraft_tf.layers.embedding import encode_positions


def test_encode_positions_returns_sines_then_cosines():
    expected = [np.sin(3), np.sin(0.03), np.cos(3), np.cos(0.03)]
    np.testing.assert_allclose(encode_positions(3, 4), expected, rtol=1e-5)
