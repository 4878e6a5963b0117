"""A `.keras` file: its integrity, settings and assets, read without Keras."""

import errno
import json
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import Any

from semdraft_tf.common.atomic_files import write_atomically
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config
from semdraft_tf.data.vocabulary import Vocabulary
from semdraft_tf.storage.stored_settings import (
    check_format,
    deserialize_config,
    redact_stored_backbone,
)

VOCABULARY_ASSET = "vocabulary.model"
_KERAS_MEMBERS = {"config.json", "model.weights.h5"}


def _list_members(file: Path) -> set[str]:
    """Return the member names, or none if a checksum fails. Keras does not verify checksums."""
    try:
        with zipfile.ZipFile(file) as archive:
            return set() if archive.testzip() else set(archive.namelist())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EINVAL, None):  # the last two: a damaged index
            return set()
        raise
    except zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError:
        return set()


def is_valid_archive(file: Path) -> bool:
    return _list_members(file) >= {*_KERAS_MEMBERS, f"assets/{VOCABULARY_ASSET}"}


def _read_keras_config(file: Path) -> Any:
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read("config.json"))


def read_class_name(file: Path) -> str:
    """Return the name under which the class of the valid archive `file` is registered in Keras."""
    return str(_read_keras_config(file).get("registered_name"))


def read_config_and_vocabulary(file: Path) -> tuple[Config, Vocabulary]:
    """Return the settings and the vocabulary, or raise `InputError` if `file` cannot be loaded."""
    if not _list_members(file) >= _KERAS_MEMBERS:
        raise InputError(f"{file} is damaged, or not a Keras file")
    try:
        stored = _read_keras_config(file)["config"]
        check_format(stored["format"], str(file))
        with zipfile.ZipFile(file) as archive:
            vocabulary = Vocabulary(archive.read(f"assets/{VOCABULARY_ASSET}"))
        return deserialize_config(stored), vocabulary
    except KeyError, TypeError, RuntimeError, UnicodeError, json.JSONDecodeError:
        raise InputError(f"{file} is not a semdraft-tf model") from None


def read_assets(file: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(file) as archive:
        return {x.name: x.read_bytes() for x in zipfile.Path(archive, "assets/").iterdir()}


def redact_archive(file: Path) -> None:
    """Rewrite the valid archive `file` if it stores a local backbone path, as format 4 did."""
    saved = _read_keras_config(file)
    if not redact_stored_backbone(saved["config"]):
        return
    with (
        zipfile.ZipFile(file) as archive,
        write_atomically(file) as staging_file,
        zipfile.ZipFile(staging_file, "w") as copy,
    ):
        for name in archive.namelist():
            with archive.open(name) as source, copy.open(name, "w", force_zip64=True) as output:
                if name == "config.json":
                    output.write(json.dumps(saved).encode())
                else:
                    shutil.copyfileobj(source, output)
