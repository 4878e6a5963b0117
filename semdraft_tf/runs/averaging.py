"""The mean of several checkpoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from semdraft_tf.api.loading import load_file
from semdraft_tf.common.errors import InputError
from semdraft_tf.storage.archive import read_config_and_vocabulary
from semdraft_tf.storage.run_directory import resolve_model_path

if TYPE_CHECKING:
    from semdraft_tf.api.translator import Translator


def average(paths: Sequence[str | Path]) -> "Translator":
    """Average the weights of several checkpoints.

    Args:
        paths: At least two `.keras` files or run directories.

    Returns:
        A model with the mean weights, and the step count of the last file.

    Raises:
        InputError: There are fewer than two paths, or their architectures or vocabularies differ.
    """
    if isinstance(paths, str | Path) or len(paths) < 2:
        raise InputError("averaging needs at least two checkpoints")
    files = [resolve_model_path(path) for path in paths]
    descriptions = [
        vars(config.model)
        | {"losses": list(config.training.losses), "vocabulary": vocabulary.proto}
        for config, vocabulary in map(read_config_and_vocabulary, files)
    ]
    for file, description in zip(files, descriptions, strict=True):
        if differences := [name for name, x in description.items() if x != descriptions[0][name]]:
            raise InputError(
                f"cannot average {file} with {files[0]}: {', '.join(differences)} differ"
            )

    model = load_file(files[0])
    # Frozen layers are included. The model's own variables are counters, and are not averaged.
    weights = [x for layer in model.layers for x in layer.weights if x.dtype == "float32"]
    sums = [np.array(weight, "float64") for weight in weights]
    for file in files[1:]:
        model.load_weights(file)
        for total, weight in zip(sums, weights, strict=True):
            total += np.array(weight)
    for total, weight in zip(sums, weights, strict=True):
        weight.assign((total / len(files)).astype("float32"))
    return model
