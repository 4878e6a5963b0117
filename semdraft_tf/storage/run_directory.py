"""A run on disk. It can be moved, and holds all that is needed to use or continue a model.

run.json           the format version, the settings, and a fingerprint of the data
vocabulary.model   the SentencePiece model
checkpoints/       see `checkpoints.py`
logs/              TensorBoard curves
lock               held by the process that is training
"""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from semdraft_tf.common.atomic_files import (
    is_staging_path,
    read_json,
    remove_staging_directories,
    write_atomically,
    write_json,
)
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.registry import UnregisteredComponentError
from semdraft_tf.config.schema import Config
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.vocabulary import Vocabulary
from semdraft_tf.storage.checkpoints import CheckpointStore
from semdraft_tf.storage.stored_settings import (
    check_format,
    deserialize_config,
    is_same_setting,
    redact_stored_backbone,
    serialize_config,
)

# These change no update. `accumulate` counts only together with the replicas: see `check_replicas`.
_RESUME_MUTABLE_SETTINGS = {"keep", "patience", "accumulate", "target_languages"}


class _Description(NamedTuple):
    """The validated content of run.json."""

    version: int
    config: Config
    fingerprints: dict[str, str]
    batches_per_update: int


def _parse_description(content: dict[str, Any]) -> _Description:
    config, fingerprints = deserialize_config(content), content.get("data")
    if not isinstance(fingerprints, dict) or not all(
        isinstance(fingerprints.get(name), str)
        for name in ("training", "validation", *fingerprints)
    ):
        raise InputError("data must map training, validation and any other name to a string")
    batch_count = content.get("batches_per_update", 1 if content["format"] < 4 else None)
    if type(batch_count) is not int or batch_count < 1:
        raise InputError("batches_per_update must be a positive integer")
    return _Description(content["format"], config, fingerprints, batch_count)


class RunDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.log_directory = self.path / "logs"
        self.vocabulary_file = self.path / "vocabulary.model"
        self.checkpoints = CheckpointStore(self.path / "checkpoints")
        self._description_file = self.path / "run.json"
        self._lock_file = self.path / "lock"

    def exists(self) -> bool:
        return self._description_file.is_file()

    def check_compatibility(self, config: Config, data: dict[str, str]) -> None:
        """Raise `InputError` unless the directory is empty, or holds a run with these inputs."""
        # Listed first, since another worker may be creating the directory.
        entries = list(self.path.iterdir()) if self.path.is_dir() else [self.path]
        if self.exists():
            saved = self._read_description()
            settings = saved.config.to_dict()
            # The migration reads 13a as auto, but the original command may have requested it.
            requested = settings["bleu_tokenizer"], config.training.bleu_tokenizer
            if saved.version < 5 and requested == ("auto", "13a"):
                settings["bleu_tokenizer"] = "13a"
            differences = [
                f"{name} is {settings[name]} there, not {value}"
                for name, value in config.to_dict().items()
                if not is_same_setting(name, value, settings[name])
                and name not in _RESUME_MUTABLE_SETTINGS
            ]
            if data:
                names = data | saved.fingerprints
                changed = [name for name in names if saved.fingerprints.get(name) != data.get(name)]
                differences += [f"the {name} data differs" for name in changed]
            if differences:
                raise InputError(
                    f"{self.path} holds another run ({'; '.join(differences)}): choose a new --out"
                )
        elif any(e.exists() and e != self._lock_file and not is_staging_path(e) for e in entries):
            raise InputError(f"{self.path} exists and is not a run directory: choose a new --out")

    def check_replicas(self, replicas: int, accumulate: int) -> None:
        """Devices may be traded for accumulation, as long as an update has as many batches."""
        if (saved := self._read_description().batches_per_update) != replicas * accumulate:
            raise InputError(
                f"{self.path} takes {saved} batches an update, not {replicas * accumulate}: "
                f"the devices of all workers ({replicas}) times --accumulate must make {saved}"
            )

    def read_config(self) -> Config:
        """Return the requested settings. A model's vocabulary may be smaller than requested."""
        return self._read_description().config

    def was_validated_on(self, corpus: Corpus) -> bool:
        return (
            self.exists()
            and self._read_description().fingerprints["validation"] == corpus.compute_digest()
        )

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the lock, or raise `InputError`. The lock of a killed process is released."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._lock_file.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another process is training in {self.path}: stop it, or choose a new --out"
                ) from None
            remove_staging_directories(self.path)
            yield

    def create_files(
        self, config: Config, data: dict[str, str], vocabulary: Vocabulary, replicas: int
    ) -> None:
        """Write the missing files, and remove the backbone path that format 4 stored."""
        if self.exists():
            if redact_stored_backbone(description := read_json(self._description_file)):
                self.checkpoints.redact_archives()  # first, so that an interruption repeats it
                write_json(self._description_file, description)
        else:
            description = serialize_config(config) | {"data": data}
            description["batches_per_update"] = replicas * config.training.accumulate
            write_json(self._description_file, description)
        if not self.vocabulary_file.exists():
            with write_atomically(self.vocabulary_file) as file:
                vocabulary.save(file)

    def _read_description(self) -> _Description:
        if not self.exists():
            raise InputError(f"{self.path} is neither a run directory nor a .keras file")
        content = read_json(self._description_file)
        if not isinstance(content, dict):
            raise InputError(f"{self._description_file} is damaged: expected a JSON object")
        check_format(content.get("format"), str(self.path))
        try:
            return _parse_description(content)
        except UnregisteredComponentError:
            raise
        except InputError as error:
            raise InputError(f"{self._description_file} is damaged: {error}") from None

    def open_checkpoints(self) -> CheckpointStore:
        """Return `checkpoints`, or raise `InputError` if run.json cannot be read."""
        self._read_description()
        return self.checkpoints


def resolve_model_path(path: str | Path) -> Path:
    """Return `path` if it is a `.keras` file, or else the best model of that run directory."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix == ".keras" and path.is_file():
        return path
    return RunDirectory(path).open_checkpoints().find_best_path()
