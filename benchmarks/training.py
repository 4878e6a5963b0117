"""Training throughput in non-padding target tokens per second, after an equally long warm-up."""

import json
import re
import shutil
from functools import partial

import semdraft_tf
from benchmarks.processes import (
    build_cli_command,
    build_worker_command,
    install_baseline,
    measure_command,
)
from benchmarks.report import Result, print_results, run_interleaved
from benchmarks.workspace import Workspace
from semdraft_tf.config.schema import PRESETS
from semdraft_tf.storage.run_directory import RunDirectory

TIMED_STEPS = {"tiny": 80, "base": 8}

# Like semdraft-tf, this model has no dropout inside attention or feed-forward layers.
OPENNMT_MODEL_TEMPLATE = """
import opennmt
def model():
    return opennmt.models.Transformer(
        opennmt.inputters.WordEmbedder({width}), opennmt.inputters.WordEmbedder({width}),
        num_layers={encoder_layers}, num_units={width}, num_heads={heads},
        ffn_inner_dim={filter_size}, dropout={dropout}, attention_dropout=0, ffn_dropout=0,
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
    )
"""


def prepare_opennmt_data(workspace: Workspace) -> dict[str, str]:
    """Tokenize Multi30k with semdraft-tf's vocabulary, and return OpenNMT-tf's `data` config."""
    vocabulary = semdraft_tf.Vocabulary.load(workspace.get_vocabulary_file())
    columns = semdraft_tf.Corpus.from_files(*workspace.get_files("train")).columns()
    path = workspace.write_lines("pieces.txt", ["<blank>", "<s>", "</s>", *vocabulary.pieces[3:]])
    data_config = {"source_vocabulary": str(path), "target_vocabulary": str(path)}
    for name, texts in zip(("features", "labels"), columns, strict=True):
        lines = [" ".join(vocabulary.pieces[i] for i in ids) for ids in vocabulary.encode(texts)]
        data_config[f"train_{name}_file"] = str(workspace.write_lines(f"{name}.txt", lines))
    return data_config


def measure_opennmt(workspace: Workspace, preset: str, data_config: dict[str, str]) -> Result:
    run_directory = workspace.directory / "scratch"
    shutil.rmtree(run_directory, ignore_errors=True)
    config = {"model_dir": str(run_directory), "data": data_config, "params": {"optimizer": "Adam"}}
    train_config = {
        "batch_size": PRESETS[preset].training.batch_tokens,
        "effective_batch_size": None,
        "max_step": 2 * TIMED_STEPS[preset],
        "save_summary_steps": TIMED_STEPS[preset],
        "average_last_checkpoints": 0,
    }
    model_source = OPENNMT_MODEL_TEMPLATE.format(**PRESETS[preset].to_dict())
    command = ["env", "TF_ENABLE_ONEDNN_OPTS=1", install_baseline("opennmt", workspace.directory)]
    config_file = workspace.write_lines("o.yaml", [json.dumps(config | {"train": train_config})])
    command += ["-m", "opennmt.bin.main", "--config", config_file, "--auto_config"]
    command += ["--model", workspace.write_lines("model.py", [model_source]), "train"]
    _, peak_mb, log_lines = measure_command(command, capture_stderr=True)
    return Result(float(re.findall(r"(\d+) target\)", "".join(log_lines))[-1]), peak_mb)


def measure_train_command(workspace: Workspace, preset: str, draft: str) -> Result:
    run = RunDirectory(workspace.directory / "scratch")
    shutil.rmtree(run.path, ignore_errors=True)
    valid = workspace.write_lines("valid.txt", ["A dog."])
    flags = ["--train", *workspace.get_files("train"), "--valid", valid, valid, "--out", run.path]
    flags += ["--preset", preset, "--draft", draft, "--vocabulary-size", 5000]
    flags += ["--steps", 2 * TIMED_STEPS[preset], "--save-every", TIMED_STEPS[preset]]
    flags += ["--warmup-steps", PRESETS[preset].training.warmup_steps]
    measurement = measure_command(build_cli_command("train", *flags), capture_stderr=True)
    return Result(run.checkpoints.read_history()[-1]["tokens_per_second"], measurement.peak_mb)


def measure_model_fit(workspace: Workspace) -> Result:
    args = [*workspace.get_files("train"), workspace.get_vocabulary_file(), TIMED_STEPS["tiny"]]
    measurement = measure_command(build_worker_command("semdraft_fit", *args))
    return Result(float(measurement.output[-1]), measurement.peak_mb)


def benchmark_training(workspace: Workspace) -> None:
    """Compare `train.py` with OpenNMT-tf and, for `tiny`, with `model.fit`."""
    data_config = prepare_opennmt_data(workspace)
    baselines = {"train.py, no draft": "OpenNMT-tf", "train.py": "train.py, no draft"}
    for preset in TIMED_STEPS:
        systems = {
            "OpenNMT-tf": partial(measure_opennmt, workspace, preset, data_config),
            "train.py, no draft": partial(measure_train_command, workspace, preset, "none"),
        }
        if preset == "tiny":
            systems["train.py"] = partial(measure_train_command, workspace, preset, "gaussian")
            systems["model.fit"] = partial(measure_model_fit, workspace)
        results = run_interleaved(systems, workspace.round_count if preset == "tiny" else 1)
        title = f"Training, {preset}"
        print_results(title, results, baselines | {"model.fit": "train.py"}, "Tokens")
