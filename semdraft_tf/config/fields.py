"""Declaration and validation of settings."""

import dataclasses
import difflib
import json
import math
import reprlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.registry import ComponentNames


def define_setting(
    default: Any,
    help: str,
    *,
    choices: Iterable[str] = (),
    minimum: float = 0,
    below: float = math.inf,
) -> Any:
    """Return a dataclass field whose valid values are `choices`, or in [minimum, below)."""
    metadata = {"help": help, "choices": choices, "range": (minimum, below)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, hash=False, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def check_names(names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise `InputError`, with the closest match, for a name that is not in `known_names`."""
    for name in names:
        if name not in known_names:
            matches = difflib.get_close_matches(name, known_names, 1)
            hint = f"; did you mean {matches[0]}?" if matches else ""
            raise InputError(f"there is no setting {name!r}{hint}")


def copy_json_object(name: str, value: Any) -> dict[str, Any]:
    """Return `value` as a stored file would give it back, or raise `InputError`."""
    try:
        if isinstance(value, dict):
            return json.loads(json.dumps(value, allow_nan=False))
    except TypeError, ValueError, RecursionError:
        pass
    raise InputError(f"{name} must be a mapping of JSON values, not {reprlib.repr(value)}")


def _check_value(field: dataclasses.Field[Any], value: Any) -> None:
    (minimum, below), choices = field.metadata["range"], field.metadata["choices"]
    if isinstance(choices, ComponentNames) and isinstance(value, str):
        return choices.check_name(value)
    if choices:
        is_valid, expected = value in choices, "one of " + ", ".join(choices)
    elif field.type is str:
        is_valid, expected = isinstance(value, str) and bool(value), "a name"
    elif field.type is bool:
        is_valid, expected = isinstance(value, bool), "true or false"
    else:
        number_type = int if field.type is int else int | float
        is_number = isinstance(value, number_type) and not isinstance(value, bool)
        is_valid = is_number and minimum <= value < below
        expected = f"a {'whole ' if field.type is int else ''}number of at least {minimum}"
        expected += f" and below {below}" if below < math.inf else ""
    if not is_valid:
        raise InputError(f"{field.name} must be {expected}, not {reprlib.repr(value)}")


@dataclass(frozen=True)
class Settings:
    """A group of settings that validates its values on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.default_factory is dict:
                object.__setattr__(self, field.name, copy_json_object(field.name, value))
            else:
                _check_value(field, value)
