"""Loads a stored model. TensorFlow is imported only after the file has been validated."""

from pathlib import Path
from typing import TYPE_CHECKING

from semdraft_tf.common.errors import InputError
from semdraft_tf.common.startup import import_tensorflow
from semdraft_tf.storage.archive import read_class_name, read_config_and_vocabulary
from semdraft_tf.storage.run_directory import RunDirectory, resolve_model_path

if TYPE_CHECKING:
    from semdraft_tf.api.translator import Translator


def load_file(file: Path, compile: bool = False) -> "Translator":
    """Load the `.keras` archive `file`, or raise `InputError`."""
    read_config_and_vocabulary(file)
    import_tensorflow()
    import keras

    from semdraft_tf.api.translator import Translator

    model_class = keras.saving.get_registered_object(class_name := read_class_name(file))
    if not (isinstance(model_class, type) and issubclass(model_class, Translator)):
        raise InputError(
            f"{file} holds the Translator subclass {class_name}, which is not registered: import "
            "its module first, and decorate it with keras.saving.register_keras_serializable"
        )
    try:
        return keras.models.load_model(file.resolve(), compile=compile)
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise InputError(f"cannot load {file}: {str(error).splitlines()[-1]}") from error


def load(path: str | Path, compile: bool = False) -> "Translator":
    """Load a model.

    Args:
        path: A `.keras` file, or a run directory, whose best model is loaded.
        compile: Whether to restore the optimizer and its state, to continue training.

    Returns:
        The model, with its vocabulary and settings.

    Raises:
        InputError: `path` is missing or damaged, has a newer format, or names a component or a
            subclass that is not registered.
    """
    path = Path(path)
    if compile and path.is_dir():  # an average of checkpoints has no optimizer
        return load_file(
            RunDirectory(path).open_checkpoints().find_best_path(include_average=False), compile
        )
    return load_file(resolve_model_path(path), compile)
