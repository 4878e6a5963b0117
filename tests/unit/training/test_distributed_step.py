"""The shapes that `DistributedStep` gives XLA."""

import tensorflow as tf
from models import (
    create_random_sentences,
    create_translator,
)

from semdraft_tf.training.distributed_step import DistributedStep


def test_accumulated_step_has_one_signature_per_batch_shape(vocabulary, monkeypatch):
    """XLA compiles once for each distinct list of argument shapes."""
    signatures, compute_gradients = set(), DistributedStep._compute_terms_and_gradients

    def record_signature(step, *arguments):
        signatures.add(str([getattr(x, "shape", None) for x in tf.nest.flatten(arguments)]))
        return compute_gradients(step, *arguments)

    monkeypatch.setattr(DistributedStep, "_compute_terms_and_gradients", record_signature)
    names, spec = ("source", "target"), tf.TensorSpec([None, None], tf.int32)
    short_batch, long_batch = (
        dict.fromkeys(names, create_random_sentences(x)) for x in ([3, 3, 2], [5])
    )
    batches = tf.data.Dataset.from_generator(
        lambda: [short_batch, long_batch, long_batch, long_batch],
        output_signature=dict.fromkeys(names, spec),
    )
    model = create_translator(vocabulary, accumulate=2)
    model.compile(run_eagerly=True)
    model.fit(batches, steps_per_epoch=2, verbose=0)
    assert len(signatures) == 2
