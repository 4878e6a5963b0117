import keras
import numpy as np
import tensorflow as tf
from models import assert_same_gradients

from semdraft_tf import ForwardContext
from semdraft_tf.layers.normalization import LayerNorm


def test_layer_norm_values_and_gradients_match_keras():
    x, norm = tf.Variable(tf.random.stateless_normal((5, 8), [1, 1], 2, 3)), LayerNorm(8)
    norm.gain.assign(np.linspace(-1, 2, 8))
    norm.bias.assign(np.linspace(3, 0, 8))
    assert_same_gradients(
        lambda: norm(tf.identity(x), context=ForwardContext()),
        lambda: keras.ops.layer_normalization(x, norm.gain, norm.bias, epsilon=1e-6),
        [x, norm.gain, norm.bias],
    )
