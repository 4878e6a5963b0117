"""The two losses of the semantic draft (Ai and Fang 2021, equation 3)."""

import math

from keras import ops

from semdraft_tf.config.schema import TrainingConfig
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.models.losses.base import Batch, Loss
from semdraft_tf.models.network import ModelOutput, Network
from semdraft_tf.models.schedules import compute_kl_weight


def normalize_rms(x: Tensor) -> Tensor:
    """Scale each vector of `x`, [..., width], to the norm √width."""
    return x * ops.rsqrt(ops.sum(x * x, axis=-1, keepdims=True) + 1e-12) * math.sqrt(x.shape[-1])


def compute_cosine(a: Tensor, b: Tensor) -> Tensor:
    """Return the cosine similarities, [batch], of two tensors of [batch, width]."""
    return ops.mean(normalize_rms(a) * normalize_rms(b), axis=-1)


class KLLoss(Loss):
    """λ · KL(q ‖ N(0, I))."""

    normalization = "token"

    def compute_values(
        self, network: Network, batch: Batch, output: ModelOutput, *, context: ForwardContext
    ) -> Tensor:
        return output.conditioning.auxiliary_outputs["kl"]

    def compute_weight(self, config: TrainingConfig, step: Tensor) -> Tensor:
        return compute_kl_weight(config, step)


class CosineLoss(Loss):
    """1 − cos(G(s), t), logged as the cosine. With a stride, skipped rows repeat an earlier one."""

    def compute_values(
        self, network: Network, batch: Batch, output: ModelOutput, *, context: ForwardContext
    ) -> Tensor:
        draft, stride = output.conditioning.auxiliary_outputs, 1
        if (t := draft.get("t")) is None:
            stride = network.config.training.cosine_stride if context.training else 1
            targets = [ids[::stride] for ids in network.layout.get_targets(batch)]
            t = network.compute_target_vectors(targets, context=context)
        # With a gradient through t, all sentences could collapse to one vector.
        cosines = compute_cosine(draft["generated"][::stride], ops.stop_gradient(t))
        return ops.take(cosines, ops.arange(ops.shape(draft["generated"])[0]) // stride, axis=0)

    def compute_weight(self, config: TrainingConfig, step: Tensor) -> Tensor:
        return config.cosine_weight

    def compute_penalties(self, values: Tensor) -> Tensor:
        return 1 - values
