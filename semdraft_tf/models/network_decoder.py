"""Runs a `Network` inside a search."""

from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.multi_pass import run_decoding_passes
from semdraft_tf.decoding.state import Hypotheses
from semdraft_tf.decoding.step_decoder import StepDecoder, StepInputs
from semdraft_tf.layers.attention import SelfAttentionPattern
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import DecoderCache, EncodedSequence
from semdraft_tf.models.drafts.base import DraftOverrides, Reference
from semdraft_tf.models.network import Network

_MIN_FEATURE_LENGTH = 50  # even a grid of one cell may need a long caption

type SearchLoop = Callable[[BeamSearch, StepDecoder, DecoderCache, Tensor], Hypotheses]
"""`run_fixed_search` or `run_dynamic_search`. The last argument is the length limits, [B]."""


def compute_length_limit(source_length: Tensor) -> Tensor:
    """Return the maximum output length. It must not depend on other sentences in the batch."""
    return 2 * source_length + 10


@dataclass(frozen=True)
class NetworkDecoder(StepDecoder):
    network: Network
    context: ForwardContext

    def create_cache(self, source: EncodedSequence, overrides: DraftOverrides) -> DecoderCache:
        """Run the draft, and project its memory for the decoder."""
        network, context = self.network, self.context
        memory, _ = network.draft.compute_conditioning(network, source, overrides, context=context)
        return network.decoder.project_memory(memory, context=context)

    def decode_step(self, inputs: StepInputs, cache: DecoderCache) -> tuple[Tensor, DecoderCache]:
        network, context, config = self.network, self.context, self.network.config.model
        partner_bias = inputs.partner_bias if config.fusion_weight else None
        weight = config.fusion_weight * (network.partnered if config.needs_partners else 1)
        pattern = SelfAttentionPattern(
            inputs.attention_bias, partner_bias, weight, inputs.packing, inputs.write_slots
        )
        x = network.embed_targets(inputs.ids, inputs.position, context=context)
        states, self_attention, _ = network.decoder(x, cache, pattern=pattern, context=context)
        probabilities = ops.softmax(network.output_layer.compute_logits(states, context=context))
        return probabilities, cache._replace(self_attention=self_attention)

    def search_batch(
        self, search: BeamSearch, run_loop: SearchLoop, source: Tensor, overrides: DraftOverrides
    ) -> Hypotheses:
        """Translate padded ids, [B, length], or features, [B, length, depth].

        With `search.config.refine`, each further pass replaces G(s) by the vector t of the previous
        translation (Ai and Fang 2021, section 6.2).
        """
        encoded = self.network.encode(source, context=self.context)
        lengths = ops.sum(ops.cast(encoded.valid_mask, "int32"), axis=1)
        if len(source.shape) > 2:
            lengths = ops.maximum(lengths, _MIN_FEATURE_LENGTH)
        limits, target_count = compute_length_limit(lengths), self.network.config.model.target_count

        def run_refinement_pass(ids: Tensor, is_active: Tensor) -> Hypotheses:
            # Trim the padding, unless the length is static, as XLA requires.
            length = ids.shape[2] or ops.max(ops.count_nonzero(ids, axis=2))
            targets = ops.unstack(ids[:, :, :length], num=target_count, axis=1)
            t = self.network.compute_target_vectors(targets, context=self.context)
            cache = self.create_cache(encoded, overrides | {"reference": Reference(t, 0.0)})
            result = run_loop(search, self, cache, ops.where(is_active, limits, 0))
            padding = [(0, 0), (0, 0), (0, ops.shape(ids)[2] - ops.shape(result.ids)[2])]
            return result._replace(ids=ops.pad(result.ids, padding))

        first_result = run_loop(search, self, self.create_cache(encoded, overrides), limits)
        return run_decoding_passes(
            first_result, run_refinement_pass, search.config.refine, target_count
        )
