"""Each decoder learns, and gives the same results in Python, the command line and an export."""

import json

import pytest
from files import copy_run_at_step, get_checkpoint_path, read_history, write_corpus
from models import SMALL_SETTINGS, assert_same_weights
from processes import format_flags
from saved_graph import SavedGraph, has_gpu_kernel
from trained_runs import RUN_SETTINGS, train_run

from semdraft_tf import (
    Corpus,
    Reranker,
    Translator,
    compare,
    demo_corpus,
    load,
    score_translations,
)
from semdraft_tf.data.text import group_by_target

pytestmark = pytest.mark.xdist_group("decoders")

SOURCES, GERMAN, FRENCH = (x[:100] for x in demo_corpus("test", ("en", "de", "fr")).columns())
DECODERS = ("r2l", "bidirectional", "middle", "two-target")
LINES = [*SOURCES, "", " ".join(SOURCES[:3])]


def translate_and_check_bleu(model):
    """Return the translations of LINES, as one list for each target."""
    columns = group_by_target(model.translate(LINES), model.config.model.target_count)
    for texts, references in zip(columns, (GERMAN, FRENCH), strict=False):
        assert score_translations(texts[:-2], references).bleu > 80
        assert texts[-2:] == ["", " ".join(texts[:3])]
    return columns


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_decoder_trained_on_demo_corpus_exceeds_80_bleu(decoder, command, tmp_path):
    translate_and_check_bleu(load(train_run(decoder, tmp_path, command)))


@pytest.mark.parametrize("decoder", DECODERS)
def test_decoder_loss_falls_in_five_steps(decoder, vocabulary):
    settings = SMALL_SETTINGS | {
        "decoder_layers": 1,
        "draft": "none",
        "learning_rate": 0.02,
        "steps": 5,
    }
    model = Translator.from_preset("tiny", vocabulary, decoder=decoder, **settings)
    model.compile(run_eagerly=True)  # tracing takes longer than these steps
    columns = (SOURCES, GERMAN, FRENCH)[: 1 + model.config.model.target_count]
    corpus = Corpus.from_pairs(list(zip(*columns, strict=True))[:4])
    losses = model.fit(model.batches(corpus).take(1).cache(), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0] - 0.3


@pytest.mark.usefixtures("unchecked_export")
@pytest.mark.parametrize(
    "decoder",
    # The reranker's export also runs the right-to-left search.
    [
        pytest.param("r2l", marks=pytest.mark.slow),
        pytest.param("bidirectional", marks=pytest.mark.slow),
        "middle",
        "two-target",
    ],
)
def test_decoder_export_matches_python(get_trained_run, current_tensorflow, decoder, tmp_path):
    def predict(signature, lines):
        outputs = current_tensorflow("predict", export, signature, text=lines)
        return [outputs[name] for name in ("translation", "second_translation") if name in outputs]

    model, export = load(get_trained_run(decoder)), tmp_path / "export"
    columns = translate_and_check_bleu(model)
    model.export(export, n_best=len(columns))
    assert predict("serving_default", LINES) == columns
    assert predict("serving_default", LINES[:2]) == [texts[:2] for texts in columns]
    if len(columns) == 2:  # only two targets change the structure of an n-best list
        lists = model.translate_n_best(LINES[:9], 2)
        expected = [[[entry.text[index] for entry in row] for row in lists] for index in (0, 1)]
        assert predict("n_best", LINES[:9]) == expected
    graph = SavedGraph(export)
    assert not graph.find_conditionals("serving_default")
    nodes = graph.get_loop_nodes("serving_default")
    assert {node.op for node in nodes if not has_gpu_kernel(node)} == set()


@pytest.mark.slow
def test_gated_bidirectional_run_uses_monolingual_text_in_both_phases(command, tmp_path):
    data = write_corpus(tmp_path, Corpus.from_pairs(zip(SOURCES, GERMAN, strict=True)))
    settings = SMALL_SETTINGS | {"decoder_layers": 1, "vocabulary_size": 400, "batch_shapes": 1}
    settings |= {"decoder": "bidirectional", "fusion": "gate", "partner_share": 0.5}
    settings |= {"draft": "none", "steps": 2, "accumulate": 2, "out": (run := tmp_path / "run")}
    command("train", "--train", *data, "--monolingual", data[0], *format_flags(**settings))
    assert [entry["step"] for entry in read_history(run) if entry["masked_nll"] > 0] == [1, 2]
    paths = run / "checkpoints" / "partner-writer.keras", get_checkpoint_path(run, 2)
    assert [float(load(path).partnered) for path in paths] == [0, 1]


@pytest.mark.slow
def test_bidirectional_run_resumed_in_partner_phase_matches_uninterrupted_run(command, tmp_path):
    """tests/compatibility resumes a smaller run in this phase."""
    arguments = ["train", *format_flags(**RUN_SETTINGS["bidirectional"] | {"steps": 100})]
    command(*arguments, "--out", run := tmp_path / "run")
    resumed_run = copy_run_at_step(run, tmp_path / "resumed", 90)
    command(*arguments, "--out", resumed_run)
    assert_same_weights(*(load(get_checkpoint_path(x, 100)) for x in (run, resumed_run)))


def test_two_target_commands_report_each_target(get_trained_run, command, tmp_path):
    run = get_trained_run("two-target")
    metrics = json.loads(command("evaluate", run, "--json", "--rouge", "--beam", 1))
    assert [len(metrics[name]) for name in ("bleu", "chrf", "rouge2")] == [2, 2, 2]
    assert min(metrics["bleu"]) > 80
    test = write_corpus(tmp_path, Corpus.from_pairs(zip(SOURCES, GERMAN, FRENCH, strict=True)))
    flags = "--beam", 1, "--target", 2, "--json", "--to", tmp_path
    with_both_references, with_one_reference = (
        json.loads(command("compare", run, "--test", *files, *flags)) for files in (test, test[::2])
    )
    assert with_both_references == with_one_reference
    assert with_both_references["systems"][0]["last_four"] > 80
    rows = command("translate", run, "--beam", 1, stdin=f"{SOURCES[0]}\n\n").splitlines()
    assert [row.split("\t") for row in rows] == [[GERMAN[0], FRENCH[0]], ["", ""]]


@pytest.mark.usefixtures("unchecked_export")
def test_reranker_selects_highest_score_sum_from_both_lists(
    get_trained_run, demo_model, current_tensorflow, tmp_path
):
    models = demo_model, load(get_trained_run("r2l"))
    lines = ["the cow red a", "dog sees not", SOURCES[0]]
    lists = [model.translate_n_best(lines, 4) for model in models]
    expected = []
    for line, *line_lists in zip(lines, *lists, strict=True):
        texts = sorted({entry.text for entries in line_lists for entry in entries})
        scores = [model.score([line] * len(texts), texts) for model in models]
        expected.append(max(zip(map(sum, zip(*scores, strict=True)), texts, strict=True))[1])
    reranker = Reranker(*models)
    assert reranker.translate([*lines, ""]) == [*expected, ""]
    assert expected != [entries[0].text for entries in lists[0]]
    reranker.export(tmp_path / "export", n_best=1)
    assert not SavedGraph(tmp_path / "export").find_conditionals("serving_default")
    assert current_tensorflow("predict", tmp_path / "export", text=lines)["translation"] == expected
    table = compare({"l2r": demo_model, "reranked": reranker}, lines * 4, expected * 4)
    assert table.systems[0].chrf < table.systems[1].chrf == 100
