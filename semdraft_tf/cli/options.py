"""Flags that several commands share, and flags generated from settings."""

import argparse
import dataclasses
import json
from collections.abc import Collection, Iterable
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import BLEU_TOKENIZERS, SearchConfig

_METAVARS: dict[Any, str] = {int: "N", float: "X", str: "NAME"}
MAX_DEVICES = 64
TOP1_SEARCH_SETTINGS = vars(SearchConfig()).keys() - {"n_best"}


def parse_names_or_json(text: str) -> Any:
    """Parse JSON if `text` starts with a bracket, and otherwise comma-separated names."""
    try:
        return (
            json.loads(text) if text.lstrip()[:1] in ("{", "[") else text.replace(",", " ").split()
        )
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"not valid JSON: {error}") from None


def add_setting_flags(
    parser: argparse.ArgumentParser,
    title: str,
    fields: Iterable[dataclasses.Field[Any]],
    defaults: dict[str, Any],
) -> None:
    """Add a flag for each field. A flag that is not given is absent from the parsed options."""
    group = parser.add_argument_group(title)
    for field in fields:
        arguments: dict[str, Any] = {"type": field.type, "metavar": _METAVARS.get(field.type)}
        if field.type is bool:
            arguments = {"action": argparse.BooleanOptionalAction}
        elif field.default_factory is dict:
            arguments = {"type": parse_names_or_json, "metavar": "JSON"}
        elif choices := field.metadata["choices"]:
            arguments = {"choices": choices}
        default = defaults[field.name]
        default_text = f"{default:g}" if isinstance(default, float) else default
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            default=argparse.SUPPRESS,
            help=f"{field.metadata['help']} [{default_text}]",
            **arguments,
        )


def get_given_settings(
    options: argparse.Namespace, fields: Iterable[dataclasses.Field[Any]]
) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields if field.name in options}


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run directory, or a .keras file")


def add_search_flags(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    fields = [field for field in dataclasses.fields(SearchConfig) if field.name in names]
    add_setting_flags(parser, "search [default]", fields, dataclasses.asdict(SearchConfig()))


def get_search_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Return the given search flags, validated before any model is loaded."""
    settings = get_given_settings(options, dataclasses.fields(SearchConfig))
    SearchConfig(**settings)
    return settings


def add_encoding_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--encoding",
        action="append",
        metavar="[FILE=]NAME",
        help="of all input files, or of one; repeat it for others [utf-8, or a byte-order mark's]",
    )


def add_bleu_tokenizer_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bleu-tokenizer",
        choices=BLEU_TOKENIZERS,
        help="auto follows each target's language, or the script of its references [the run's]",
    )


def add_devices_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--devices", type=int, metavar="N", help="GPUs of this host that share each update [1]"
    )


def get_device_count(options: argparse.Namespace) -> int:
    devices = 1 if options.devices is None else options.devices
    if not 1 <= devices <= MAX_DEVICES:
        raise InputError(f"--devices must be from 1 to {MAX_DEVICES}, not {devices}")
    return devices
