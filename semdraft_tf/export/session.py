"""Loads an export as TF Serving does, which reveals errors that `tf.saved_model.load` hides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  (registers the tokenizer's ops)


class ExportSession:
    """A plain session with a graph of its own. Any number of threads may `run` it."""

    def __init__(self, directory: Path, config: tf.compat.v1.ConfigProto | None = None) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        # Without the wrapper that logs a deprecation: nothing else loads into a session.
        load = tf.compat.v1.saved_model.load.__wrapped__
        self._signatures = load(self._session, ["serve"], str(directory)).signature_def

    def list_inputs(self, signature: str) -> list[str]:
        return list(self._signatures[signature].inputs)

    def run(
        self, signature: str, inputs: Mapping[str, Sequence[str | bytes]], timeout_seconds: int = 0
    ) -> dict[str, Any]:
        """Return the outputs by name. A server always sets a timeout; 0 sets none."""
        tensors = self._signatures[signature]
        return self._session.run(
            {name: output.name for name, output in tensors.outputs.items()},
            {tensors.inputs[name].name: np.array(rows, object) for name, rows in inputs.items()},
            tf.compat.v1.RunOptions(timeout_in_ms=1000 * timeout_seconds),
        )

    def close(self) -> None:
        self._session.close()
