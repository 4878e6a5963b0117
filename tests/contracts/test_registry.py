"""Registration of custom components, their options, and models that name them."""

import argparse
import zipfile

import example_components
import pytest
from models import create_small_model, create_translator

from semdraft_tf import (
    Conditioning,
    Config,
    Draft,
    InputError,
    cross_attention,
    load,
    register_component,
)
from semdraft_tf.cli import train
from semdraft_tf.cli.config_file import read_yaml_flags
from semdraft_tf.config import registry
from semdraft_tf.storage.run_directory import RunDirectory

CUSTOM_SETTINGS = {
    "draft": "example-prefix",
    "draft_options": {"length": 3},
    "losses": {"example-length": {"weight": 1e-4}, "example-entropy": {}},
}


@pytest.fixture
def isolated_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    yield registry._registered
    registry._find_entry_points.cache_clear()


@pytest.mark.parametrize("key", [("draft", "example-prefix"), ("loss", "example-length")])
def test_unregistered_component_is_named_at_load(key, vocabulary, tmp_path, isolated_registry):
    model, run = create_translator(vocabulary, **CUSTOM_SETTINGS), RunDirectory(tmp_path / "run")
    model.save(path := tmp_path / "model.keras")
    run.create_files(model.config, {"training": "a", "validation": "b"}, vocabulary, 1)
    assert load(path).draft.length == 3
    assert b"example_components" not in zipfile.ZipFile(path).read("config.json")
    del isolated_registry[key]
    for stored_path in (path, run.path):
        with pytest.raises(InputError, match=f"^{key[0]} must be .* not '{key[1]}'.* entry point"):
            load(stored_path)


def test_entry_point_is_imported_on_first_use(tmp_path, monkeypatch, isolated_registry):
    (metadata := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata / "entry_points.txt").write_text(
        "[semdraft_tf.draft]\nplugin = example_components:PrefixDraft\nbroken = no_module:Draft\n"
        "wrong-base = example_components:LengthLoss\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._find_entry_points.cache_clear()
    assert create_small_model(draft="plugin").draft.length == 2
    assert Config().replace(draft="broken").model.draft == "broken"
    with pytest.raises(InputError, match="cannot import the draft broken from no_module:Draft"):
        create_small_model(draft="broken")
    with pytest.raises(InputError, match="wrong-base must be a subclass of Draft"):
        create_small_model(draft="wrong-base")


def test_options_are_equal_from_yaml_flags_and_python(tmp_path):
    (path := tmp_path / "config.yaml").write_text(
        "draft: example-prefix\ndraft_options: {length: 3}\n"
        "losses:\n  example-length:\n    weight: 1e-4\n  example-entropy:\n"
    )
    train.add_arguments(parser := argparse.ArgumentParser())
    options = vars(parser.parse_args(read_yaml_flags(path, parser)))
    assert {name: options[name] for name in CUSTOM_SETTINGS} == CUSTOM_SETTINGS
    path.write_text("draft_options: {a: False, b: .5, c: ~, d: 'true', e: [no, 2]}")
    options = parser.parse_args(read_yaml_flags(path, parser)).draft_options
    assert options == {"a": False, "b": 0.5, "c": None, "d": "true", "e": ["no", 2]}
    names = parser.parse_args(["--losses", "example-length, example-entropy"]).losses
    assert Config().replace(losses=names).training.losses == dict.fromkeys(names, {})  # noqa: RUF024


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"draft_options": {"length": 3}}, "invalid options for the draft gaussian: .*'length'"),
        ({"draft_options": {"activation": len}}, "draft_options must be a mapping of JSON"),
        ({"losses": {"example-length": 0.1}}, "options of example-length must be a mapping"),
        ({"losses": {"example-length": {"weight": "high"}}}, "must be a number, not 'high'"),
        ({"losses": "kl"}, "loss name kl is in use"),
    ],
)
def test_invalid_options_raise_input_error(settings, message, isolated_registry):
    register_component("loss", "kl")(example_components.LengthLoss)
    with pytest.raises(InputError, match=message):
        create_small_model(**settings)


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("drafts", "a", "kind must"),
        ("draft", "My Draft", "lowercase"),
        ("draft", "none", "built-in"),
    ],
)
def test_invalid_registration_raises_input_error(kind, name, message):
    with pytest.raises(InputError, match=message):
        register_component(kind, name)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"__init__": lambda self, config: None}, r"must call super\(\).__init__"),
        (
            {"compute_conditioning": lambda _, __, source, *a, **k: source},
            "must return Conditioning",
        ),
        (
            {
                "compute_conditioning": lambda _, __, x, *a, **k: Conditioning(
                    x._replace(states=x.states[:, 1:])
                )
            },
            r"states are \(2, 2, 16\) and its valid_mask is \(2, 3\)",
        ),
    ],
)
def test_invalid_draft_raises_input_error_at_construction(members, message, isolated_registry):
    register_component("draft", "invalid")(
        type("Invalid", (Draft,), members | {"__module__": "user"})
    )
    with pytest.raises(InputError, match=message):
        create_small_model(draft="invalid")


def test_misspelled_option_leaves_no_run_directory(command, tmp_path):
    flags = "--draft", "example-prefix", "--draft-options", '{"lenght": 3}'
    with pytest.raises(InputError, match="'lenght'; it has length"):
        command("train", *flags, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_attention_to_a_longer_memory_is_refused(vocabulary):
    with pytest.raises(InputError, match="differ in length"):
        cross_attention(create_translator(vocabulary, draft="example-prefix"), "A dog", "Ein Hund")
