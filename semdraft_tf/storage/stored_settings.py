"""The settings as `run.json` and `.keras` files store them, and the migration of older formats."""

import hashlib
import re
import reprlib
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config

FORMAT_VERSION = 6
"""Of run directories and `.keras` files. Raise it when a setting is added or changes meaning."""

_HUB_URL = re.compile(r"(hf|kaggle|modelscope)://.+", re.IGNORECASE)
_BUILT_IN_PRESET = re.compile(r"[a-z][a-z0-9.]*(_[a-z0-9.]+)+")
_PATH_LABEL = re.compile(r"local:[0-9a-f]{4}")


def is_path_label(backbone: str) -> bool:
    """Whether `backbone` is the label that is stored instead of a local path."""
    return bool(_PATH_LABEL.fullmatch(backbone))


def _create_path_label(path: str) -> str:
    # 16 bits detect a changed --backbone, and are too few to recover the path by enumeration.
    return "local:" + hashlib.sha256(path.encode(errors="replace")).hexdigest()[:4]


def redact_backbone(backbone: str) -> str:
    """Return a hub name or a label unchanged, and a label for any other value."""
    is_built_in = _BUILT_IN_PRESET.fullmatch(backbone) and not Path(backbone).is_dir()
    if is_built_in or _HUB_URL.fullmatch(backbone) or is_path_label(backbone):
        return backbone
    return _create_path_label(backbone)


def redact_stored_backbone(stored: dict[str, Any]) -> bool:
    """Replace a backbone path in `stored["settings"]` by its label; return True if found."""
    backbone = stored["settings"].get("backbone")
    if backbone is None or redact_backbone(backbone) == backbone:
        return False
    stored["settings"]["backbone"] = redact_backbone(backbone)
    return True


def is_same_setting(name: str, value: Any, stored_value: Any) -> bool:
    """Whether `value` equals `stored_value`, where a backbone path equals its label."""
    if name == "backbone" and is_path_label(value) != is_path_label(stored_value):
        return _create_path_label(value) == stored_value or (
            _create_path_label(stored_value) == value
        )
    return value == stored_value


def serialize_config(config: Config) -> dict[str, Any]:
    """Return the `format` and `settings` keys of a stored file. They contain no local path."""
    settings = config.to_dict() | {"backbone": redact_backbone(config.model.backbone)}
    return {"format": FORMAT_VERSION, "settings": settings}


def check_format(version: Any, subject: str) -> None:
    """Raise `InputError` if `subject`, a file or model, has a format newer than this release's."""
    if type(version) is int and version > FORMAT_VERSION:
        raise InputError(
            f"{subject} has format {version}, but this semdraft-tf reads up to {FORMAT_VERSION}: "
            "upgrade it"
        )


def migrate_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert `settings` of format `version` to the current format."""
    if version < 6:
        settings = {"draft_options": {}, "losses": {}} | settings
    if version < 5:
        settings = Config().to_dict() | settings
        # 13a was the default, and these formats do not record whether it was requested.
        if settings["bleu_tokenizer"] == "13a":
            settings["bleu_tokenizer"] = "auto"
        if isinstance(settings["backbone"], str):
            settings["backbone"] = redact_backbone(settings["backbone"])
    return settings


def deserialize_config(stored: dict[str, Any]) -> Config:
    """Invert `serialize_config` for any format up to the current one.

    Raises:
        InputError: `format` or a setting is missing or invalid.
    """
    version, settings = stored.get("format"), stored.get("settings")
    if type(version) is not int or version < 1:
        raise InputError(f"format must be a positive integer, not {reprlib.repr(version)}")
    if not isinstance(settings, dict):
        raise InputError(f"settings must be a JSON object, not {reprlib.repr(settings)}")
    settings = migrate_settings(settings, version)
    if missing_names := Config().to_dict().keys() - settings.keys():
        raise InputError(f"the setting {min(missing_names)} is missing")
    return Config().replace(**settings)
