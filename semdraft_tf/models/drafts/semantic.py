"""The semantic draft (Ai and Fang 2021, section 3) and its ablations, in the paper's symbols.

    s = mean Enc(X)      t = mean Enc(Y)      u = σ·G(s) + (1 − σ)·t
    q(z | s, u) = N(W_μ [s; u], diag exp(W_σ [s; u]))                 equation 2
    memory = Enc(X) + z

X is the source, Y the target, and G the generator, which predicts t from s. σ is 1 except during
generator warm-up and refinement. s, t, u, z and the noise ε are [batch, width], in float32.
"""

from collections.abc import Mapping
from typing import Any

from keras import ops

from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.projection import FeedForward, Linear
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import EncodedSequence
from semdraft_tf.models.drafts.base import (
    Conditioning,
    Draft,
    DraftOverrides,
    LatentDraft,
    Reference,
)
from semdraft_tf.models.losses.base import Loss
from semdraft_tf.models.losses.semantic import CosineLoss, KLLoss, normalize_rms
from semdraft_tf.models.network import Network
from semdraft_tf.models.schedules import compute_generator_sigma

LOG_VARIANCE_LIMIT = 10.0


class Gaussian(Layer):
    """q(z | condition), the diagonal Gaussian of equation 2."""

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.mean = Linear(input_size, width)
        self.log_variance = Linear(input_size, width)

    def call(
        self, condition: Tensor, epsilon: Tensor | None, *, context: ForwardContext
    ) -> dict[str, Tensor]:
        """Return z and KL(q ‖ N(0, I)), [batch]. At inference without `epsilon`, z is the mean."""
        mu = self.mean(condition, context=context)
        log_variance = self.log_variance(condition, context=context)
        log_variance = ops.clip(log_variance, -LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
        epsilon = context.random.draw_normal(ops.shape(mu)) if context.random else epsilon
        return {
            "z": mu if epsilon is None else mu + ops.exp(log_variance / 2) * epsilon,
            "kl": 0.5 * ops.sum(mu * mu + ops.exp(log_variance) - 1 - log_variance, axis=-1),
        }


class GeneratorDraft(LatentDraft):
    """z = u."""

    supported_overrides = LatentDraft.supported_overrides | {"reference"}

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.generator = FeedForward(config.width, config.width)

    def compute_latent(
        self, source: EncodedSequence, overrides: DraftOverrides, *, context: ForwardContext
    ) -> dict[str, Tensor]:
        # The cosine loss does not constrain the norm of G(s), so both vectors are normalized.
        s = source.compute_masked_mean()
        generated = normalize_rms(self.generator(s, context=context))
        if "reference" not in overrides:
            return {"z": generated, "s": s, "generated": generated}
        t, sigma = overrides["reference"]
        u = sigma * generated + (1 - sigma) * normalize_rms(t)
        return {"z": u, "s": s, "generated": generated, "t": t}

    def create_training_overrides(
        self, network: Network, batch: Mapping[str, Tensor], *, context: ForwardContext
    ) -> DraftOverrides:
        if not network.config.training.generator_steps:
            return {}
        t = network.compute_target_vectors(network.layout.get_targets(batch), context=context)
        sigma = compute_generator_sigma(network.config.training, network.step)
        return {"reference": Reference(t, sigma)}

    def create_losses(self, config: ModelConfig) -> dict[str, Loss]:
        return {"cosine": CosineLoss(config)}


class GaussianDraft(GeneratorDraft):
    """The paper's draft: z ~ q(z | s, u)."""

    supported_overrides = GeneratorDraft.supported_overrides | {"epsilon"}

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.gaussian = Gaussian(2 * config.width, config.width)

    def compute_latent(
        self, source: EncodedSequence, overrides: DraftOverrides, *, context: ForwardContext
    ) -> dict[str, Tensor]:
        outputs = super().compute_latent(source, overrides, context=context)
        s_and_u = ops.concatenate([outputs["s"], outputs["z"]], axis=-1)
        return outputs | self.gaussian(s_and_u, overrides.get("epsilon"), context=context)

    def create_losses(self, config: ModelConfig) -> dict[str, Loss]:
        return {"kl": KLLoss(config)} | super().create_losses(config)


class SourceGaussianDraft(LatentDraft):
    """z ~ q(z | s)."""

    supported_overrides = LatentDraft.supported_overrides | {"epsilon"}

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.gaussian = Gaussian(config.width, config.width)

    def compute_latent(
        self, source: EncodedSequence, overrides: DraftOverrides, *, context: ForwardContext
    ) -> dict[str, Tensor]:
        return self.gaussian(
            source.compute_masked_mean(), overrides.get("epsilon"), context=context
        )

    def create_losses(self, config: ModelConfig) -> dict[str, Loss]:
        return {"kl": KLLoss(config)}


class SourceDraft(LatentDraft):
    """z = s."""

    def compute_latent(
        self, source: EncodedSequence, *args: Any, **kwargs: Any
    ) -> dict[str, Tensor]:
        return {"z": source.compute_masked_mean()}


class NoDraft(Draft):
    """The plain Transformer, which is z = 0."""

    def compute_conditioning(
        self, network: Network, source: EncodedSequence, *args: Any, **kwargs: Any
    ) -> Conditioning:
        return Conditioning(source, {"z": ops.zeros_like(source.states[:, 0], "float32")})
