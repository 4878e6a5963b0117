"""Combines a stream's attention to itself with its attention to the partner stream."""

import numpy as np
from keras import ops

from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.projection import Linear
from semdraft_tf.layers.tensor_ops import Tensor

_INITIAL_GATE_BIAS = 3.0  # sigmoid(3) = 0.95


class Fusion(Layer):
    """own + weight · update(own, partner). This base class is linear: its update is `partner`.

    `own` and `partner` are the results of the two attentions, [batch, heads, queries, depth].
    """

    def __init__(self, depth: int) -> None:
        super().__init__()

    def call(self, own: Tensor, partner: Tensor, weight: Tensor, context: ForwardContext) -> Tensor:
        return own + ops.cast(weight, own.dtype) * self.compute_update(own, partner, context)

    def compute_update(self, own: Tensor, partner: Tensor, context: ForwardContext) -> Tensor:
        return partner


class TanhFusion(Fusion):
    def compute_update(self, own: Tensor, partner: Tensor, context: ForwardContext) -> Tensor:
        return ops.tanh(partner)


class ReluFusion(Fusion):
    def compute_update(self, own: Tensor, partner: Tensor, context: ForwardContext) -> Tensor:
        return ops.relu(partner)


class GatedFusion(Fusion):
    """With weight 1: r ⊙ own + g ⊙ partner, where (r, g) = sigmoid(W [own; partner]) per head."""

    def __init__(self, depth: int) -> None:
        super().__init__(depth)
        self.gates = Linear(2 * depth, 2 * depth)
        # The result starts close to `own`, so streams that were trained separately lose little.
        self.gates.kernel.assign(ops.zeros_like(self.gates.kernel))
        self.gates.bias.assign(_INITIAL_GATE_BIAS * np.repeat([1, -1], depth).astype("float32"))

    def compute_update(self, own: Tensor, partner: Tensor, context: ForwardContext) -> Tensor:
        logits = self.gates(ops.concatenate([own, partner], -1), context=context)
        own_gate, partner_gate = ops.split(ops.sigmoid(logits), 2, -1)
        return (own_gate - 1) * own + partner_gate * partner
