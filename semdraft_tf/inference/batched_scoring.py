"""The score that the search would give a target, for any number of given pairs."""

from collections.abc import Sequence

import tensorflow as tf

from semdraft_tf.common.batch_keys import SECOND_TARGET, SOURCE, TARGET
from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.models.network_decoder import NetworkDecoder
from semdraft_tf.tf_utils.batching import RaggedSequences, map_batches, round_width

_BATCH_TOKENS = 1024  # fewer than in a search, because the logits of all positions exist at once


def score_in_batches(
    decoder: NetworkDecoder, search: BeamSearch, sides: Sequence[tf.RaggedTensor]
) -> tf.Tensor:
    """Map `sides` of [pairs, (tokens)] to scores, [pairs]. A pair of empty sides scores 0."""
    network = decoder.network
    context = decoder.context
    sequences = list(map(RaggedSequences, sides))
    lengths = tf.reduce_max([side.lengths for side in sequences], axis=0)

    def process_batch(remaining: tf.Tensor) -> tuple[tf.Tensor, Sequence[tf.Tensor]]:
        rows = remaining[: tf.maximum(_BATCH_TOKENS // round_width(lengths[remaining[0]]), 1)]
        batch = {
            key: side.gather_padded(rows, round_width(tf.reduce_max(tf.gather(side.lengths, rows))))
            for key, side in zip((SOURCE, TARGET, SECOND_TARGET), sequences, strict=False)
        }
        streams = search.layout.create_streams(batch)
        output = network.decode_teacher_forced(batch, streams, context=context)
        states, labels = tf.reshape(output.states, [-1, network.embedding.width]), output.labels
        logits = tf.cast(network.output_layer.compute_logits(states, context=context), tf.float32)
        nll = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.reshape(labels, [-1]), logits)
        log_probs, counts = (
            tf.reshape(tf.reduce_sum(x * output.loss_mask, 1), [-1, len(streams.start_tokens)])
            for x in (-tf.reshape(nll, tf.shape(labels)), 1.0)
        )
        scores = search.layout.compute_scores(log_probs, counts, search.compute_length_penalty)
        return tf.size(rows), [scores]

    (scores,), indices = map_batches(lengths, process_batch, [tf.float32])
    return tf.where(lengths > 0, tf.gather(scores, indices), 0.0)
