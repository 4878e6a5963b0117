"""A YAML file as command-line flags.

Values stay text, and each flag's type decides what they mean. YAML 1.1's own typing would read
`3e-4` as a string and the language `no` as false.
"""

import argparse
import contextlib
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import yaml

from semdraft_tf.cli.options import parse_names_or_json
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.fields import check_names

MAX_BYTES = 1_000_000
MAX_VALUES = 10_000
"""Limits both the nodes in the file and the arguments after aliases are expanded."""
_MAX_DEPTH = 8  # the deepest values are those in a component's options

_BOOLEANS = dict.fromkeys(["true", "yes", "y", "on", "1"], True)
_BOOLEANS |= dict.fromkeys(["false", "no", "n", "off", "0"], False)
_JSON_CONSTANTS: dict[str, Any] = {"true": True, "false": False, "null": None, "~": None, "": {}}
_NULLS = ("null", "Null", "NULL", "~")


class _BoundedLoader(yaml.BaseLoader):
    """Stops at the first node past a limit, before the rest of the file is parsed."""

    _depth = _node_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        self._node_count += 1
        if self._depth > _MAX_DEPTH:
            raise InputError(f"settings are nested deeper than {_MAX_DEPTH} levels")
        if self._node_count > MAX_VALUES:
            raise InputError(f"over the limit of {MAX_VALUES:,} keys and values")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def _read_settings(path: str | Path) -> dict[str, yaml.Node]:
    """Return the value node of each key. Keys are normalized to flag names without dashes."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"over the limit of {MAX_BYTES:,} bytes")
    stream = io.BytesIO(content)
    stream.name = str(path)  # for the positions in error messages
    try:
        root = yaml.compose(stream, _BoundedLoader)
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if root is None or root.value == "":
        return {}
    if not isinstance(root, yaml.MappingNode) or not all(
        isinstance(key, yaml.ScalarNode) for key, _ in root.value
    ):
        raise InputError("expected lines of the form `flag: value`")
    settings = {}
    for key, value in root.value:
        name = re.sub(r"[\s_]", "-", key.value.lower()).removeprefix("--")
        if name in settings:
            raise InputError(f"{name} is set twice")
        settings[name] = value
    return settings


def _normalize_integer(text: str) -> str:
    """Rewrite `1e4`, `10000.0` and `10,000` as digits. `10.000` is ambiguous, and is unchanged."""
    if re.fullmatch(r"[1-9]\d{0,2}([,\s]\d{3})+", text):
        return re.sub(r"\D", "", text)
    if re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+|\d+\.0{0,2}", text) and float(text).is_integer():
        return str(int(float(text)))
    return text


def _normalize_value(text: str, action: argparse.Action | None) -> str:
    if action and action.type is int:
        return _normalize_integer(text)
    if action and action.choices:
        choice = text.strip().lower().replace("_", "-")
        return choice if choice in action.choices else text
    # A shell would expand it. Unlike `Path.expanduser`, this leaves an unknown user unchanged.
    return os.path.expanduser(text) if text.startswith("~") else text  # noqa: PTH111


def _convert_values(name: str, node: yaml.Node, action: argparse.Action | None) -> list[str]:
    """Return the arguments for one use of the flag `name`."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) and item.value for item in items):
        raise InputError(f"{name} needs a value or a list; settings are not nested")
    texts = [item.value for item in items]
    is_list_flag = action and action.nargs == "+" and (action.type is int or name == "languages")
    if is_list_flag and isinstance(node, yaml.ScalarNode):  # as in `languages: en de`
        texts = node.value.replace(",", " ").split()
    return [f"--{name}", *(_normalize_value(text, action) for text in texts)]


def _convert_to_json(node: Any, counter: Iterator[int], depth: int = 0) -> Any:
    """Return the value of a component's options. Unquoted scalars are typed as in YAML 1.2."""
    if next(counter) > MAX_VALUES or depth > _MAX_DEPTH:  # aliases can exceed the loader's limits
        raise InputError(f"over the limit of {MAX_VALUES:,} keys and values")
    if isinstance(node, yaml.MappingNode):
        return {str(k.value): _convert_to_json(v, counter, depth + 1) for k, v in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_convert_to_json(item, counter, depth + 1) for item in node.value]
    if node.style:
        return node.value
    if node.value.lower() in _JSON_CONSTANTS:
        return _JSON_CONSTANTS[node.value.lower()]
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return number_type(node.value)
    return node.value


def _convert_settings(
    settings: dict[str, yaml.Node], actions: Mapping[str, argparse.Action]
) -> list[str]:
    flags: list[str] = []
    for name, node in settings.items():
        action, is_scalar = actions.get(name), isinstance(node, yaml.ScalarNode)
        is_null = isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS
        # Where `none` is a choice, null could mean either that or the default.
        if is_null and not (action and "none" in (action.choices or ())):
            continue
        if action and action.type is parse_names_or_json and not is_scalar:
            flags += [f"--{name}", json.dumps(_convert_to_json(node, itertools.count()))]
            continue
        is_switch = action.nargs == 0 if action else node.value in ("true", "false")
        if is_switch:
            if not is_scalar or node.value.lower() not in _BOOLEANS:
                raise InputError(f"{name} must be true or false")
            opposite = name.removeprefix("no-") if name.startswith("no-") else f"no-{name}"
            flags.append(f"--{name if _BOOLEANS[node.value.lower()] else opposite}")
            continue
        is_repeated = isinstance(node, yaml.SequenceNode) and any(
            isinstance(item, yaml.SequenceNode) for item in node.value
        )
        for values in node.value if is_repeated else [node]:
            flags += _convert_values(name, values, action)
            if len(flags) > MAX_VALUES:
                raise InputError(f"over the limit of {MAX_VALUES:,} keys and values")
    return flags


def read_yaml_flags(path: str | Path, parser: argparse.ArgumentParser | None = None) -> list[str]:
    """`steps: 10` becomes `--steps 10`, a list several values, and `x: false` `--no-x`.

    A list with lists in it repeats the flag, once for each of its items. With `parser`, keys are
    checked and values are normalized for the types of its flags.
    """
    actions = {
        flag.removeprefix("--"): action
        for action in (parser._actions if parser else ())
        for flag in action.option_strings
    }
    try:
        settings = _read_settings(path)
        if parser:
            check_names(settings, actions)
        return _convert_settings(settings, actions)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="YAML", help="a file of these flags, as `steps: 1000`")


def merge_config_file(
    options: argparse.Namespace, add_arguments: Callable[[argparse.ArgumentParser], None]
) -> argparse.Namespace:
    """Return `options` with defaults from --config. An omitted flag must be None or absent."""
    if not options.config:
        return options

    class FileParser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise InputError(f"{options.config}: {message}")

    parser = FileParser(add_help=False, allow_abbrev=False)
    add_arguments(parser)
    merged = parser.parse_args(read_yaml_flags(options.config, parser))
    if merged.config:
        parser.error("one config file cannot name another")
    vars(merged).update({name: value for name, value in vars(options).items() if value is not None})
    return merged
