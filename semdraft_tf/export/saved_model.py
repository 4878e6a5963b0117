"""Writes and verifies a SavedModel for TF Serving."""

import contextlib
from pathlib import Path

import numpy as np
import tensorflow as tf

from semdraft_tf.common.atomic_files import write_atomically
from semdraft_tf.common.errors import InputError
from semdraft_tf.export.session import ExportSession
from semdraft_tf.export.signatures import Signatures
from semdraft_tf.export.warmup import (
    Request,
    create_sample_requests,
    create_shape_requests,
    write_warmup,
)

_SCORE_TOLERANCE = 1e-3


def write_saved_model(signatures: Signatures, path: Path) -> None:
    """Write to the new directory `path`, which appears only when it is complete and verified."""
    samples = create_sample_requests(signatures)
    shapes = create_shape_requests(signatures.graph) if signatures.config.xla else []

    module = tf.Module()
    module.resources = signatures.graph.list_resources()
    module.serve = signatures.functions["serving_default"]  # the endpoint of any Keras export
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        with write_atomically(path) as directory:
            tf.saved_model.save(module, str(directory), signatures.functions, options)
            write_warmup(samples + shapes, directory)
            with contextlib.closing(ExportSession(directory)) as session:
                for request in samples:
                    _verify_outputs(session, signatures, request)
                for request in shapes:  # a server rejects the version if one of them fails
                    session.run(*request)
    except tf.errors.OpError as error:  # as when the disk is full
        raise InputError(f"nothing was exported: {' '.join(error.message.split())}") from error


def _verify_outputs(session: ExportSession, signatures: Signatures, request: Request) -> None:
    actual = session.run(*request)
    inputs = map(tf.constant, request.inputs.values())
    for name, expected in signatures.functions[request.signature](*inputs).items():
        if expected.dtype.is_floating:
            is_equal = np.allclose(actual[name], expected, _SCORE_TOLERANCE, _SCORE_TOLERANCE)
        else:
            is_equal = np.array_equal(actual[name], expected)
        if not is_equal:
            raise InputError(
                f"nothing was exported: in a new session, {request.signature} gives the {name} "
                f"{actual[name].tolist()}, but the model gives {expected.numpy().tolist()}"
            )
