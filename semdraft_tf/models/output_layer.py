"""Maps decoder states to a distribution over the vocabulary."""

from dataclasses import dataclass
from typing import Protocol

from keras import ops

from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.embedding import TiedEmbedding
from semdraft_tf.layers.tensor_ops import LOG_EPSILON, Tensor, gather_batched


class OutputLayer(Protocol):
    """The model's `output_layer`. Its ids are the vocabulary's, padded to a multiple of 64."""

    def compute_logits(self, states: Tensor, *, context: ForwardContext) -> Tensor:
        """Map `states`, [..., width], to differentiable logits, [..., ids], of the same type."""

    def compute_cross_entropy(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cross-entropy with `labels`, and that with the uniform distribution.

        `states` is [..., width]. `labels` and both float32 results are [...].
        """


@dataclass
class TiedOutputLayer(OutputLayer):
    """Uses the embedding table as the output projection."""

    embedding: TiedEmbedding

    def compute_logits(self, states: Tensor, *, context: ForwardContext) -> Tensor:
        return self.embedding.project(states, context=context)

    def compute_cross_entropy(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        # Each result is the log-normalizer minus a dot product with one vector, so a single
        # softmax is the only pass over all logits.
        table, shape = self.embedding.table, ops.shape(labels)
        states, labels = ops.reshape(states, (-1, table.shape[1])), ops.reshape(labels, (-1,))
        p = ops.stop_gradient(ops.softmax(self.compute_logits(states, context=ForwardContext())))
        label_p = ops.cast(gather_batched(p, labels[:, None])[:, 0], "float32")
        expected_vectors = ops.cast(ops.matmul(p, ops.cast(table, p.dtype)), "float32")

        def compute_logit(vectors: Tensor) -> Tensor:
            return ops.sum(ops.cast(states, "float32") * vectors, axis=-1)

        # With p constant, the expected logit has the gradient of the log-normalizer.
        label_logit = compute_logit(ops.take(table, labels, axis=0))
        surrogate = compute_logit(expected_vectors) - label_logit
        nll = surrogate + ops.stop_gradient(-ops.log(label_p + LOG_EPSILON) - surrogate)
        uniform_nll = nll + label_logit - compute_logit(ops.mean(table, axis=0))
        return ops.reshape(nll, shape), ops.reshape(uniform_nll, shape)
