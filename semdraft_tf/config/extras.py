"""Libraries that only some sources need."""

import importlib.util

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig

_MODULES = {
    "speech": ("soundfile", "jiwer"),
    "image": ("keras_hub", "huggingface_hub", "safetensors"),
}


def check_extra(model: ModelConfig) -> None:
    """Raise `InputError` if the extra for the model's source is missing. This imports nothing."""
    name = model.source
    if not model.grid_depth and not all(map(importlib.util.find_spec, _MODULES.get(name, ()))):
        raise InputError(f"this needs the {name} extra: in a clone, pip install '.[{name}]'")
