"""Reading flags from a YAML file."""

import argparse
import re

import pytest

from semdraft_tf import InputError
from semdraft_tf.cli import reproduce, train
from semdraft_tf.cli.config_file import MAX_BYTES, merge_config_file, read_yaml_flags


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_yaml_flags_converts_keys_to_flags_in_each_encoding(tmp_path, encoding):
    file = tmp_path / "config.yaml"
    file.write_text("learning_rate: 3e-4\r\ntrain: [a, b]\r\ndraft-gate: false\r\n", encoding)
    expected = ["--learning-rate", "3e-4", "--train", "a", "b", "--no-draft-gate"]
    assert read_yaml_flags(file) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [", "not valid YAML"),
        ("- a", "flag: value"),
        ("a: {b: 1}", "not nested"),
        ("word_drop: 0\nword-drop: 1", "set twice"),
    ],
)
def test_read_yaml_flags_with_invalid_structure_raises_input_error(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml_flags(tmp_path / "config.yaml")


def test_read_yaml_flags_repeats_flag_for_list_of_lists(tmp_path):
    (tmp_path / "config.yaml").write_text("train:\n  - [a.en, a.de]\n  - b.tsv\n")
    expected = ["--train", "a.en", "a.de", "--train", "b.tsv"]
    assert read_yaml_flags(tmp_path / "config.yaml") == expected


def parse_yaml(directory, text, command=train):
    (directory / "config.yaml").write_text(text)
    options = argparse.Namespace(config=str(directory / "config.yaml"))
    return vars(merge_config_file(options, command.add_arguments))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("steps: 1e4", {"steps": 10_000}),
        ("steps: 2.5E+3", {"steps": 2500}),
        ("steps: 10,000\nwidth: 64.0\nseed: 1_0", {"steps": 10_000, "width": 64, "seed": 10}),
        ("draft_gate: on\nskip_bad_rows: OFF", {"draft_gate": True, "skip_bad_rows": False}),
        ("no_draft_gate: false", {"draft_gate": True}),
        ("preset: BASE\ndraft: None", {"preset": "base", "draft": "none"}),
        ("Decoder: two_target\n--save-every: 5", {"decoder": "two-target", "save_every": 5}),
        ("languages: [no, en]\nout: yes", {"languages": ["no", "en"], "out": "yes"}),
        ("languages: no, en", {"languages": ["no", "en"]}),
        ("out: ~/Run\ntrain: [~/a, b~]", {"out": "/home/u/Run", "train": [["/home/u/a", "b~"]]}),
        ("valid: null\ncache: ~\nout: 'null'", {"valid": None, "cache": None, "out": "null"}),
        ("train: &files [a, b]\nvalid: *files", {"valid": [["a", "b"]]}),
        ("---\n# no settings", {"out": None}),
    ],
)
def test_yaml_values_are_read_by_flag_type(tmp_path, monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/u")
    options = parse_yaml(tmp_path, text)
    assert {name: options[name] for name in expected} == expected


def test_yaml_integer_lists_accept_one_scalar(tmp_path):
    assert parse_yaml(tmp_path, "seeds: 1, 2 3", reproduce)["seeds"] == [1, 2, 3]


REJECTED_YAML = {
    "fraction": ("steps: 1.5", "invalid int value"),
    "ambiguous separator": ("steps: 10.000", "invalid int value"),
    "overflow": ("steps: 1e999", "invalid int value"),
    "ambiguous null": ("draft: null", "invalid choice"),
    "boolean": ("draft_gate: maybe", "true or false"),
    "unknown key": ("stpes: 1", "did you mean steps"),
    "list as key": ("[a]: 1", "flag: value"),
    "deep lists": ("train: " + "[" * 2000 + "]" * 2000, "nested deeper than 8"),
    "deep block lists": ("train:\n" + "- " * 2000 + "a", "nested deeper than 8"),
    "recursive alias": ("train: &a [*a]", "not nested"),
    "deep aliases": (
        "train:\n- &a0 [x]\n" + "".join(f"- &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
        "not nested",
    ),
    "wide aliases": (f"valid: &a [{'x,' * 200}]\ntrain: [{'*a,' * 200}]", "limit of 10,000"),
    "many keys": ("".join(f"key{i}: 1\n" for i in range(30_000)), "limit of 10,000"),
    "large file": ("#" * (MAX_BYTES + 1), "limit of 1,000,000 bytes"),
}


@pytest.mark.parametrize(("text", "message"), REJECTED_YAML.values(), ids=REJECTED_YAML)
def test_invalid_yaml_raises_input_error_with_the_path(tmp_path, text, message):
    with pytest.raises(InputError, match=f"{re.escape(str(tmp_path))}.*{message}"):
        parse_yaml(tmp_path, text)
