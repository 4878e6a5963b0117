import numpy as np
import tensorflow as tf
from models import INFERENCE_CONTEXT, assert_same_gradients

from semdraft_tf.layers.embedding import TiedEmbedding
from semdraft_tf.models.output_layer import TiedOutputLayer


def test_fused_cross_entropy_values_and_gradients_match_log_softmax():
    layer, labels = TiedOutputLayer(TiedEmbedding(64, 16)), np.array([3, 9, 9, 63], "int32")
    layer.embedding.table.assign(tf.random.stateless_normal((64, 16), [2, 2], stddev=0.25))
    states = tf.Variable(tf.random.stateless_normal((4, 16), [1, 1]))

    def compute_expected():
        log_probs = tf.nn.log_softmax(layer.compute_logits(states, context=INFERENCE_CONTEXT))
        return -tf.stack([tf.gather(log_probs, labels, batch_dims=1), tf.reduce_mean(log_probs, 1)])

    assert_same_gradients(
        lambda: tf.stack(layer.compute_cross_entropy(states, labels)),
        compute_expected,
        [states, layer.embedding.table],
    )
