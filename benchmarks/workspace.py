"""The benchmark's input data, and the models that it caches in the work directory."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import semdraft_tf
from benchmarks.ctranslate2_weights import convert_weights
from benchmarks.processes import (
    Command,
    JobRunner,
    build_cli_command,
    build_worker_command,
    install_baseline,
    measure_command,
)
from semdraft_tf.common.atomic_files import write_atomically
from semdraft_tf.common.token_ids import END
from semdraft_tf.data.text import read_lines
from semdraft_tf.storage.run_directory import RunDirectory

EPOCHS = 12


@dataclass(frozen=True)
class Workspace:
    multi30k_directory: Path
    newstest_file: Path
    directory: Path
    round_count: int

    def get_files(self, split: str, *targets: str) -> list[Path]:
        """Return a Multi30k split's English file, then those of `targets` (default: German)."""
        languages = "en", *(targets or ["de"])
        return [self.multi30k_directory / f"{split}.{language}.gz" for language in languages]

    def read_split(self, split: str, language: str = "en") -> list[str]:
        return list(read_lines(self.multi30k_directory / f"{split}.{language}.gz"))

    def write_lines(self, filename: str, lines: list[str]) -> Path:
        path = self.directory / filename
        path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
        return path

    def create_cold_runner(self, command: Command) -> JobRunner:
        """Return a runner that starts `command` for each job, with the lines on standard input."""
        return lambda lines, *_: measure_command(command, self.write_lines("input.txt", lines))

    def train_model(self, name: str, *flags: object) -> Path:
        """Train the run `name` unless it is cached, and return its run directory."""
        run_directory = self.directory / name
        if not (run_directory / "trained").exists():
            command = build_cli_command("train", *flags, "--out", run_directory)
            subprocess.run(list(map(str, command)), check=True)
            (run_directory / "trained").touch()
        return run_directory

    def train_on_multi30k(
        self, name: str, targets: list[str], steps_per_epoch: int, *flags: object
    ) -> Path:
        train, valid = (self.get_files(split, *targets) for split in ("train", "val"))
        step_flags = ["--steps", EPOCHS * steps_per_epoch, "--save-every", 1000]
        return self.train_model(name, "--train", *train, "--valid", *valid, *step_flags, *flags)

    def train_tiny_model(self, draft: str = "gaussian") -> Path:
        return self.train_on_multi30k(f"tiny-{draft}", ["de"], 180, "--draft", draft)

    def get_vocabulary_file(self) -> Path:
        return RunDirectory(self.train_tiny_model()).vocabulary_file

    def create_base_model(self) -> Path:
        """Save an untrained `base` model that never emits END, so its output lengths are known."""
        path = self.directory / "base.keras"
        if not path.exists():
            vocabulary = semdraft_tf.Vocabulary.load(self.get_vocabulary_file())
            model = semdraft_tf.Translator.from_preset("base", vocabulary, draft="none")
            model.decoder.final_norm.bias.assign(-10 * model.embedding.table[END])
            with write_atomically(path) as temporary_path:
                model.save(temporary_path)
        return path

    def export_model(self, model_path: Path, *flags: str) -> Path:
        """Replace the previous export. It is not cached, because its graph is code under test."""
        export_directory = self.directory / "export"
        shutil.rmtree(export_directory, ignore_errors=True)
        command = build_cli_command("export", model_path, "--to", export_directory, *flags)
        return Path(measure_command(command).output[0])

    def convert_to_ctranslate2(self, model_path: Path) -> Path:
        """Write a CTranslate2 model with the same weights, and return its directory."""
        output_directory = self.directory / "ctranslate2"
        output_directory.mkdir(exist_ok=True)
        model = semdraft_tf.load(model_path)
        np.savez(output_directory / "weights.npz", **convert_weights(model))
        model.vocabulary.save(output_directory / "vocabulary.model")
        python = install_baseline("ctranslate2", self.directory)
        command = build_worker_command("ctranslate2_convert", output_directory, python=python)
        measure_command(command, capture_stderr=True)
        return output_directory
