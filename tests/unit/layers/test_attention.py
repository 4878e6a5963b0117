import numpy as np
import pytest
import tensorflow as tf
from models import INFERENCE_CONTEXT, apply_linear

from semdraft_tf.config.registry import get_component
from semdraft_tf.layers.attention import SelfAttention, SelfAttentionPattern, to_attention_bias


def compute_attention(queries, keys, values):
    weights = np.exp(queries @ keys.transpose(0, 2, 1) / np.sqrt(queries.shape[-1]))
    return weights / weights.sum(-1, keepdims=True) @ values


@pytest.mark.parametrize("fusion", ["linear", "tanh", "relu", "gate"])
def test_self_attention_with_partner_stream_matches_numpy(fusion):
    generator, layer = (
        np.random.default_rng(0),
        SelfAttention(4, 1, get_component("fusion", fusion)),
    )
    layer.set_weights([generator.normal(size=weight.shape) for weight in layer.weights])
    x = generator.normal(size=(6, 4)).astype("float32")
    bias = to_attention_bias(np.ones((2, 1, 3, 3), bool))
    pattern = SelfAttentionPattern(bias, bias, fusion_weight=1.0 if fusion == "gate" else 0.3)
    actual, _ = layer(tf.constant(x), None, pattern=pattern, context=INFERENCE_CONTEXT)

    projected = apply_linear(layer.query_key_value, x).reshape(2, 3, 12)
    queries, keys, values = np.split(projected, 3, axis=2)
    own = compute_attention(queries, keys, values)
    partner = compute_attention(queries, keys[::-1], values[::-1])
    if fusion == "gate":
        logits = apply_linear(layer.fusion.gates, np.concatenate([own, partner], 2))
        own_gate, partner_gate = np.split(1 / (1 + np.exp(-logits)), 2, axis=2)
        fused = own_gate * own + partner_gate * partner
    else:
        updates = {"linear": partner, "tanh": np.tanh(partner), "relu": partner.clip(0)}
        fused = own + 0.3 * updates[fusion]
    np.testing.assert_allclose(actual, apply_linear(layer.merge, fused).reshape(6, 4), atol=1e-3)
