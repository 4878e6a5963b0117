"""Training on data that other models generate: distillation, partners and missing targets."""

from unittest import mock

import numpy as np
import pytest
from files import write_corpus
from models import SMALL_SETTINGS
from processes import format_flags
from trained_runs import RUN_SETTINGS

from semdraft_tf import Corpus, InputError, Vocabulary, demo_corpus, distilled, load, three_way
from semdraft_tf.runs.fine_tuning import InitialCheckpoint


class UppercaseTranslator:
    def translate(self, texts, **search):
        return [text.upper() for text in texts]


def test_distilled_and_three_way_generate_missing_targets():
    first, second = Corpus.from_pairs([("a", "x"), ("b", "y")]), Corpus.from_pairs([("c", "z")])
    model = UppercaseTranslator()
    assert list(distilled(first, model)) == [("a", "A"), ("b", "B")]
    merged = three_way(first, second, model, model)
    assert list(merged) == [("a", "x", "A"), ("b", "y", "B"), ("c", "C", "z")]
    with pytest.raises(InputError, match="one target"):
        three_way(merged, second, model, model)


@pytest.mark.slow
def test_fill_from_adds_other_target_to_each_corpus(get_trained_run, demo_run, command, tmp_path):
    """Both runs generate German, so the French text shows which column each corpus kept."""
    rows = list(demo_corpus("test", ("en", "de", "fr")))[:8]
    first, second, valid = (
        write_corpus(tmp_path, Corpus.from_pairs(pairs), name)
        for name, pairs in {
            "first": [(source, french) for source, _, french in rows[:3]],
            "second": [(source, french) for source, _, french in rows[3:6]],
            "valid": rows[6:],
        }.items()
    )
    flags = ["--train", *first, "--train", *second, "--valid", *valid, "--decoder", "two-target"]
    flags += ["--fill-from", demo_run, get_trained_run("r2l"), "--out", tmp_path / "run"]
    with (
        mock.patch.object(Vocabulary, "train", side_effect=InputError) as train_vocabulary,
        pytest.raises(InputError),
    ):
        command("train", *flags)
    expected = [(source, french, german) for source, german, french in rows[:3]] + rows[3:6]
    assert list(train_vocabulary.call_args.args[0]) == expected


def test_student_with_teacher_architecture_starts_from_teacher(get_trained_run, command, tmp_path):
    data, teacher = write_corpus(tmp_path, demo_corpus("valid")), get_trained_run("r2l")
    settings = RUN_SETTINGS["r2l"] | {"decoder": "middle", "vocabulary_size": 600}
    settings |= {"steps": 1, "learning_rate": 1e-9, "batch_shapes": 1}
    arguments = ["train", "--train", *data, *format_flags(**settings), "--distill-from", teacher]
    arguments += ["--out", tmp_path / "run"]
    command(*arguments)
    tables = (load(run).embedding.table for run in (tmp_path / "run", teacher))
    np.testing.assert_allclose(*tables, atol=1e-6)
    with pytest.raises(InputError, match="starting model's data differs"):
        command(*arguments, "--fresh-student")


@pytest.mark.slow
def test_bidirectional_run_trains_on_teacher_and_partner_outputs(
    get_trained_run, demo_run, command, tmp_path, caplog
):
    data, r2l_run = write_corpus(tmp_path, demo_corpus("valid")), get_trained_run("r2l")
    settings = SMALL_SETTINGS | {
        "decoder_layers": 1,
        "steps": 2,
        "vocabulary_size": 400,
        "batch_shapes": 1,
    }
    settings |= {"decoder": "bidirectional", "draft": "none", "out": tmp_path / "run"}
    arguments = ["train", "--train", *data, *format_flags(**settings)]
    partners = "--partners", demo_run, r2l_run
    with pytest.raises(InputError, match="cannot name the same model"):
        command(*arguments, "--distill-from", demo_run, *partners)
    command(*arguments, "--distill-from", get_trained_run("middle"), *partners)
    assert (
        float(caplog.text.partition("Partner BLEU on the training references: ")[2].split()[0]) > 80
    )
    assert "over-rely on partners" in caplog.text
    assert (
        InitialCheckpoint(tmp_path / "run").create_config(None, {"steps": 100}).partner_step == 90
    )
    assert float(load(tmp_path / "run").partnered) == 1
    with pytest.raises(InputError, match="distilled data differs"):
        command(*arguments, *partners)
    with pytest.raises(InputError, match="an l2r run, then an r2l run"):
        command(*arguments, "--partners", r2l_run, demo_run)
