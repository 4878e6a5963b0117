"""Connectionist temporal classification (Graves et al. 2006), as a second loss for speech.

Attention learns an alignment only once the encoder represents words, and the encoder learns words
only through attention. This loss trains the encoder directly (Kim, Hori and Watanabe 2017).
"""

from keras import ops

from semdraft_tf.common.batch_keys import TARGET
from semdraft_tf.common.token_ids import PAD
from semdraft_tf.config.schema import TrainingConfig
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.layers.transformer import EncodedSequence
from semdraft_tf.models.losses.base import Batch, Loss
from semdraft_tf.models.network import ModelOutput, Network


def compute_ctc_nll(network: Network, source: EncodedSequence, labels: Tensor) -> Tensor:
    """Return −log P(labels), [batch], with padding as the blank; 0 where the labels cannot fit.

    The lattice gets the logits of only the blank and `labels`, [batch, length]. The difference
    between its softmax normalizer and that of the whole vocabulary is added afterward.
    """
    (states, valid_mask), is_label = source, ops.not_equal(labels, PAD)
    is_repeat = is_label[:, 1:] & ops.equal(labels[:, 1:], labels[:, :-1])
    position_counts, label_counts, blank_counts = (
        ops.sum(ops.cast(x, "int32"), 1) for x in (valid_mask, is_label, is_repeat)
    )
    can_fit = (label_counts > 0) & (label_counts + blank_counts <= position_counts)

    vectors = ops.take(network.embedding.table, ops.pad(labels, [(0, 0), (1, 0)]), axis=0)
    logits = ops.matmul(ops.cast(states, "float32"), ops.transpose(vectors, (0, 2, 1)))
    first_index = ops.argmax(ops.cast(ops.equal(labels[..., None], labels[:, None]), "float32"), 2)
    lengths = ops.where(can_fit, label_counts, 1), ops.maximum(position_counts, 1)
    nll = ops.ctc_loss(first_index + 1, logits, *lengths)

    blanks = ops.zeros_like(valid_mask, "int32")
    blank_nll, _ = network.output_layer.compute_cross_entropy(states, blanks)
    difference = blank_nll + ops.log_softmax(logits)[:, :, 0]
    return ops.where(can_fit, nll + ops.sum(difference * ops.cast(valid_mask, "float32"), 1), 0.0)


class CTCLoss(Loss):
    """The encoder's own negative log-likelihood of the first target, in training only."""

    normalization = "token"

    def compute_values(
        self, network: Network, batch: Batch, output: ModelOutput, *, context: ForwardContext
    ) -> Tensor | None:
        is_used = context.training and network.config.training.ctc_weight
        return compute_ctc_nll(network, output.source, batch[TARGET]) if is_used else None

    def compute_weight(self, config: TrainingConfig, step: Tensor) -> Tensor:
        return config.ctc_weight
