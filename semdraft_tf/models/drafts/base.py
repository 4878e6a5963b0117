"""The interface of a draft: the component between the encoder and the decoder."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from keras import ops

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import EncodedSequence

if TYPE_CHECKING:
    from semdraft_tf.models.losses.base import Loss
    from semdraft_tf.models.network import Network


class Reference(NamedTuple):
    """The sentence vector of the target during generator warm-up, or of an earlier translation."""

    t: Tensor  # [batch, width]
    sigma: Tensor  # a scalar: the weight of the draft's own prediction, G(s), against t


class DraftOverrides(TypedDict, total=False):
    """Inputs that replace what a draft would compute. Usually there are none."""

    reference: Reference
    epsilon: Tensor  # [batch, width]: standard normal noise that samples z at inference
    z: Tensor  # [batch, width]


class Conditioning(NamedTuple):
    """What a draft returns.

    Attributes:
        memory: The sequence that the decoder attends to. Its length may differ from the source's.
        auxiliary_outputs: Named tensors for losses and probes, with the batch on axis 0.
    """

    memory: EncodedSequence
    auxiliary_outputs: Mapping[str, Tensor] = MappingProxyType({})


def check_conditioning(conditioning: Conditioning, source: EncodedSequence) -> None:
    """Raise `InputError` unless a draft's result for `source`, with static shapes, is valid."""
    if not isinstance(getattr(conditioning, "memory", None), EncodedSequence):
        raise InputError("compute_conditioning must return Conditioning(EncodedSequence(...))")
    (batch_size, _, width), (states, mask) = source.states.shape, conditioning.memory
    if tuple(states.shape) != (batch_size, *tuple(mask.shape)[1:], width):
        raise InputError(
            f"for a source of {source.states.shape}, the draft's states are {states.shape} and "
            f"its valid_mask is {mask.shape}; expected [batch, length, {width}] and [batch, length]"
        )


class Draft(Layer):
    """Computes the decoder's memory from the encoded source, once per sentence.

    Create weights and sublayers in the constructor, implement `compute_conditioning`, and register
    the subclass with `register_component`. To add one vector to the source, use `LatentDraft`.

    Args:
        config: `model.config.model`, with settings such as `width` and `vocabulary_size`. Any
            further constructor arguments of a subclass come from the setting `draft_options`.

    Attributes:
        supported_overrides: The keys of `overrides` that the draft uses. The search setting
            `refine` needs `"reference"`, and `draft_seed` needs `"epsilon"`.
    """

    supported_overrides: frozenset[str] = frozenset()

    def __init__(self, config: ModelConfig) -> None:
        super().__init__("draft")

    def compute_conditioning(
        self,
        network: "Network",
        source: EncodedSequence,
        overrides: DraftOverrides,
        *,
        context: ForwardContext,
    ) -> Conditioning:
        """Compute what the decoder attends to, in training and in inference alike.

        Args:
            network: The model, with its `embedding`, `encoder` and `decoder`.
            source: The encoder's output, in `context.dtype`.
            overrides: A dictionary with some of the keys in `supported_overrides`, usually empty.
            context: The settings of this pass.

        Returns:
            The memory and any auxiliary outputs. A row must not depend on other rows or on padding.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement compute_conditioning")

    def create_training_overrides(
        self, network: "Network", batch: Mapping[str, Tensor], *, context: ForwardContext
    ) -> DraftOverrides:
        """Return the `overrides` of a training pass. Only here can a draft read the target."""
        return {}

    def create_losses(self, config: ModelConfig) -> dict[str, "Loss"]:
        """Return the losses that always train with this draft, by the names to log them under."""
        return {}


class LatentDraft(Draft):
    """A draft that adds one vector, z, to every encoder state. Implement `compute_latent`.

    With the setting `draft_gate`, z is first multiplied by a learned gain that starts at zero.
    `probe_draft` and `draft_vectors` work with every subclass.
    """

    supported_overrides = frozenset({"z"})

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        shape = (config.width,)
        self.gain = self.add_weight(shape, "zeros", name="gain") if config.draft_gate else None

    def compute_latent(
        self, source: EncodedSequence, overrides: DraftOverrides, *, context: ForwardContext
    ) -> dict[str, Tensor]:
        """Return the auxiliary outputs, which must include `"z"`, [batch, width].

        The arguments are those of `Draft.compute_conditioning`.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement compute_latent")

    def compute_conditioning(
        self,
        network: "Network",
        source: EncodedSequence,
        overrides: DraftOverrides,
        *,
        context: ForwardContext,
    ) -> Conditioning:
        outputs = self.compute_latent(source, overrides, context=context)
        z = ops.cast(overrides.get("z", outputs["z"]), "float32")
        z = ops.cast(z if self.gain is None else z * self.gain, source.states.dtype)
        return Conditioning(source._replace(states=source.states + z[:, None]), outputs)
