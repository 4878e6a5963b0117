"""Validation and migration of run.json and history.json."""

import copy
import json
import math
import random
import tarfile
from pathlib import Path

import pytest
from files import ROOT

from semdraft_tf import Config, InputError, average, load, plot_curves
from semdraft_tf.runs.fine_tuning import InitialCheckpoint
from semdraft_tf.storage.run_directory import RunDirectory, resolve_model_path
from semdraft_tf.storage.stored_settings import (
    FORMAT_VERSION,
    deserialize_config,
    is_same_setting,
    migrate_settings,
    serialize_config,
)

RUN_JSON, HISTORY_JSON = Path("run/run.json"), Path("run/checkpoints/history.json")
DEEP_LIST = "[" * 5000 + "]" * 5000


@pytest.fixture
def enter_case(tmp_path, monkeypatch):
    """Extracts a stored case and changes into it. Returns its training flags."""

    def extract_and_enter(version, case):
        path = ROOT / f"tests/compatibility/stored/format-{version}.tar.xz"
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path)
        monkeypatch.chdir(tmp_path / case)
        return json.loads(Path("expected.json").read_text())["flags"]

    return extract_and_enter


def list_key_paths(value, prefix=()):
    yield prefix
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from list_key_paths(value[key], (*prefix, key))


def generate_damaged_json(original):
    """Yield the key path and JSON text of copies with one value of a wrong type, or deleted."""
    generator = random.Random(0)
    for key_path in list_key_paths([original]):
        if not key_path:
            continue
        replacements = [
            None,
            [None],
            {"key": []},
            "DEEP",
            "DELETE",
            math.nan,
            -math.inf,
            -(10**400),
        ]
        for replacement in generator.sample(replacements, 5):
            parent = root = copy.deepcopy([original])
            for key in key_path[:-1]:
                parent = parent[key]
            parent[key_path[-1]] = replacement
            if replacement == "DELETE":
                del parent[key_path[-1]]
            yield key_path[1:], replacement, json.dumps(root)[1:-1].replace('"DEEP"', DEEP_LIST)


def test_any_damaged_value_in_run_json_raises_one_short_message(enter_case):
    enter_case(5, "text")
    for _, _, text in generate_damaged_json(json.loads(RUN_JSON.read_text())):
        RUN_JSON.write_text(text)
        with pytest.raises(InputError, match=r"^run/run.json is damaged: .{1,200}$"):
            load("run")


def test_any_damaged_value_in_history_json_raises_one_short_message(enter_case):
    enter_case(5, "text")
    for key_path, replacement, text in generate_damaged_json(json.loads(HISTORY_JSON.read_text())):
        HISTORY_JSON.write_text(text)
        is_optional = len(key_path) == 2 and key_path[1] not in ("step", "val_bleu")
        if (replacement == "DELETE" and (is_optional or len(key_path) == 1)) or (
            is_optional and isinstance(replacement, float)
        ):
            assert resolve_model_path("run").name == "step-300.keras"
            continue
        with pytest.raises(InputError, match=r"history.json is damaged: .{1,250}$"):
            load("run")


@pytest.mark.parametrize("file", [RUN_JSON, HISTORY_JSON], ids=str)
@pytest.mark.parametrize("text", ["[" * 1_000_000, '[{"step": 1}]'], ids=["nested", "incomplete"])
def test_every_entry_point_reports_damaged_metadata(enter_case, command, file, text):
    training_flags = enter_case(4, "text")
    file.write_text(text)
    test_flags = "--test data/source data/en"
    for arguments in [
        f"train {' '.join(training_flags)}",
        "train --fine-tune run --train data/source data/en --out new",
        "train --distill-from run --train data/source data/en --out new",
        *(f"{name} run {test_flags}" for name in ("evaluate", "score", "compare")),
        "translate run",
        "plot run --to new.png",
        "average run --to new.keras",
        "export run --to new",
    ]:
        with pytest.raises(InputError, match=f"{file.name} is damaged"):
            command(*arguments.split())
    for function in (load, plot_curves, lambda path: average([path, path])):
        with pytest.raises(InputError, match=f"{file.name} is damaged"):
            function("run")


@pytest.mark.parametrize(
    ("version", "stored", "expected"),
    [(1, "13a", "auto"), (4, "13a", "auto"), (4, "intl", "intl"), (FORMAT_VERSION, "13a", "13a")],
)
def test_migrate_settings_converts_only_the_old_default_tokenizer(version, stored, expected):
    assert migrate_settings({"bleu_tokenizer": stored}, version)["bleu_tokenizer"] == expected


def test_format_4_run_accepts_default_and_explicit_13a_tokenizer(enter_case):
    enter_case(4, "text")
    run = RunDirectory("run")
    config = run.read_config()
    for tokenizer in ("auto", "13a"):
        run.check_compatibility(config.replace(bleu_tokenizer=tokenizer, target_languages="zh"), {})
    with pytest.raises(InputError, match="bleu_tokenizer is auto there, not intl"):
        run.check_compatibility(config.replace(bleu_tokenizer="intl"), {})


def test_train_stores_target_languages_from_languages_flag(command, monkeypatch, tmp_path):
    configs = []
    monkeypatch.setattr("semdraft_tf.runs.run.train_run", lambda x, *_: not configs.append(x))
    (tmp_path / "pairs.tsv").write_text("en\tzh\nA dog runs.\t一只狗在跑。\n")
    command(
        "train",
        "--train",
        tmp_path / "pairs.tsv",
        "--languages",
        "en",
        "zh",
        "--out",
        tmp_path / "run",
    )
    assert [config.training.get_target_language(0) for config in configs] == ["zh"]


@pytest.mark.parametrize(
    "path", ["/home/ada/client/model", "../client", "client_net", "file:///client", "gs://client/a"]
)
def test_serialize_config_replaces_backbone_path_with_stable_label(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    Path("client_net").mkdir()
    stored = serialize_config(Config.from_preset("tiny", source="image", backbone=path))
    assert "client" not in json.dumps(stored)
    assert serialize_config(deserialize_config(stored)) == stored
    Path("client_net").rmdir()
    assert is_same_setting("backbone", path, stored["settings"]["backbone"])
    assert not is_same_setting("backbone", f"{path}2", stored["settings"]["backbone"])


@pytest.mark.parametrize(
    "name", ["hf://timm/resnet18.a1_in1k", "kaggle://keras/vgg/keras/vgg_11", "resnet_18_imagenet"]
)
def test_serialize_config_keeps_hub_names(name):
    config = Config.from_preset("tiny", source="image", backbone=name)
    assert deserialize_config(serialize_config(config)) == config


@pytest.mark.parametrize("version", [4, 5])
def test_fine_tuning_accepts_only_the_original_backbone_path(enter_case, version):
    enter_case(version, "image")
    checkpoint = InitialCheckpoint("run")
    config = checkpoint.create_config(None, {"backbone": "presets/small-vgg"})
    assert "small-vgg" not in json.dumps(serialize_config(config))
    with pytest.raises(InputError, match="keeps backbone"):
        checkpoint.create_config(None, {"backbone": "presets/other"})
