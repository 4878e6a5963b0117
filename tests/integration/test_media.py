"""Speech and image models learn, and give the same results through every interface."""

import json
import shutil

import numpy as np
import pytest
from files import copy_run_at_step, get_checkpoint_path
from models import SMALL_SETTINGS, assert_same_weights
from processes import format_flags
from serving import CPU_SESSION_CONFIG
from synthetic_media import (
    COLORS,
    write_backbone_preset,
    write_image,
    write_media_corpus,
    write_recording,
)
from trained_runs import RUN_SETTINGS, train_run

from semdraft_tf import Corpus, InputError, Translator, Vocabulary, load, probe_draft

pytestmark = pytest.mark.xdist_group("media")


@pytest.fixture(params=["stored", pytest.param("retrained", marks=pytest.mark.slow)])
def get_run(request, get_trained_run, command, tmp_path):
    if request.param == "stored":
        return get_trained_run
    return lambda name: train_run(name, tmp_path, command)


def test_speech_model_transcribes_and_translates(get_run, command, tmp_path):
    test = write_media_corpus(tmp_path, "test", 20, write_recording)
    metrics = json.loads(command("evaluate", get_run("speech"), "--test", *test, "--json"))
    assert metrics["wer"] < 10
    assert min(metrics["exact_match"]) >= 85


def fit_five_steps(name, corpus, **settings):
    """Return a model with the settings of the stored run `name`. Asserts that its loss falls."""
    settings = RUN_SETTINGS[name] | {"steps": 5, "accumulate": 1} | settings
    model = Translator.from_preset("tiny", Vocabulary.train(corpus, 330), **settings)
    model.compile(run_eagerly=True)  # tracing takes longer than these steps
    losses = model.fit(model.batches(corpus).take(1).cache(), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0] - 0.3
    return model


def test_speech_model_loss_falls_in_five_steps(tmp_path):
    data = write_media_corpus(tmp_path, "train", 4, write_recording)
    fit_five_steps("speech", Corpus.from_list(*data, targets=2))


@pytest.mark.slow
def test_resumed_speech_run_matches_uninterrupted_run(command, tmp_path):
    """tests/compatibility resumes a smaller speech run."""
    data = write_media_corpus(tmp_path, "train", 20, write_recording)
    settings = RUN_SETTINGS["speech"] | {"steps": 20, "save_every": 10}
    arguments, run = ["train", "--train", *data, *format_flags(**settings)], tmp_path / "run"
    command(*arguments, "--out", run)
    resumed_run = copy_run_at_step(run, tmp_path / "resumed", 10)
    command(*arguments, "--out", resumed_run)
    assert_same_weights(*(load(get_checkpoint_path(x, 20)) for x in (run, resumed_run)))


def test_captions_depend_on_image(get_run, tmp_path):
    test = write_media_corpus(tmp_path, "test", 20, write_image)
    paths, *captions = Corpus.from_list(*test, targets=2).columns()
    model, expected = load(get_run("image")), list(zip(*captions, strict=True))
    accuracy, accuracy_with_wrong_images = (
        np.mean(list(map(tuple.__eq__, model.translate(x), expected, strict=True)))
        for x in (paths, paths[::-1])
    )
    assert accuracy >= 0.8 > 0.3 > accuracy_with_wrong_images
    assert np.mean(model.score(paths, expected)) > np.mean(model.score(paths[::-1], expected)) + 1
    with pytest.raises(InputError, match="is damaged, or not a JPEG or PNG"):
        model.translate([paths[0], test[1]])


def test_image_model_trained_by_fit_loads_without_backbone_preset(tmp_path):
    write_backbone_preset(tmp_path / "preset")
    corpus = Corpus.from_list(*write_media_corpus(tmp_path, "train", 4, write_image), targets=2)
    model = fit_five_steps("image", corpus, backbone=str(tmp_path / "preset"))
    model.save(tmp_path / "model.keras")
    shutil.rmtree(tmp_path / "preset")
    loaded = load(tmp_path / "model.keras")
    assert_same_weights(model, loaded)
    actual, expected = (next(iter(x.batches(corpus)))["source"] for x in (loaded, model))
    np.testing.assert_array_equal(actual, expected)


@pytest.fixture(params=["current", pytest.param("older", marks=pytest.mark.slow)])
def session(request):
    """A plain session's caller and its config. Only the slow variant keeps the export's check."""
    if request.param == "older":
        return request.getfixturevalue("older_tensorflow"), ""
    request.getfixturevalue("unchecked_export")
    return request.getfixturevalue("current_tensorflow"), CPU_SESSION_CONFIG


@pytest.mark.parametrize(
    ("source", "input_name", "write_example"),
    [
        ("speech", "audio", write_recording),
        pytest.param("image", "image", write_image, marks=pytest.mark.slow),
    ],
    ids=["speech", "image"],
)
def test_truncated_file_fails_only_its_row_in_cli_and_export(
    source, input_name, write_example, get_trained_run, session, command, tmp_path, caplog
):
    run = get_trained_run(source)
    file_list, *_ = write_media_corpus(tmp_path, "test", 6, write_example)
    paths = [tmp_path / name for name in file_list.read_text().split()]
    model = load(run)
    expected = model.translate(paths)
    paths.insert(2, tmp_path / "truncated")
    paths[2].write_bytes(paths[0].read_bytes()[: paths[0].stat().st_size * 4 // 5])
    expected.insert(2, ("", ""))

    with pytest.raises(InputError, match="1 of 7 files") as error:
        command("translate", run, stdin="".join(f"{path}\n" for path in paths))
    assert [tuple(row.split("\t")) for row in error.value.output.splitlines()] == expected
    assert f"line 3: {paths[2]} is " in caplog.text

    model.export(export := tmp_path / "export", n_best=1)
    requests = [np.array([path.read_bytes() for path in paths], object)] * 16
    call_function, config = session
    for outputs in call_function("predict_on_threads", export, requests, 8, config, input_name):
        texts = zip(outputs["translation"], outputs["second_translation"], strict=True)
        assert list(texts) == expected
        assert outputs["failed"] == [pair == ("", "") for pair in expected]


def write_feature_grid(stem, generator):
    index = generator.randrange(len(COLORS))
    np.save(path := stem.with_suffix(".npy"), np.eye(len(COLORS))[[index] * 3])
    return path.name, f"all is {list(COLORS)[index]}", f"it is {list(COLORS)[index]}"


@pytest.mark.slow
def test_feature_grids_train_without_backbone(command, tmp_path):
    file_list, first, second = write_media_corpus(tmp_path, "train", 40, write_feature_grid)
    data = [file_list, first, second.rename(tmp_path / "more.en")]
    settings = SMALL_SETTINGS | {"decoder_layers": 1, "decoder": "bidirectional", "source": "image"}
    settings |= {"vocabulary_size": 330, "batch_tokens": 400, "batch_shapes": 1, "dropout": 0}
    settings |= {"learning_rate": 0.01, "steps": 150, "out": tmp_path / "run"}
    command("train", "--train", *data, "--valid", *data, *format_flags(**settings))
    model, (paths, *captions) = load(tmp_path / "run"), Corpus.from_list(*data).columns()
    assert model.config.model.grid_depth == 4
    translations = model.translate(paths, refine=1, draft_seed=1)
    assert all(text in texts for text, *texts in zip(translations, *captions, strict=True))
    assert probe_draft(model, paths, *captions).keys() >= {"bleu_z_shuffled", "kl"}
