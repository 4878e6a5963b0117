"""The command that rebuilds the paper's tables."""

import json

import pytest
from files import snapshot_files, write_corpus
from models import SMALL_SETTINGS
from processes import format_flags, get_stdout, run_semdraft

from semdraft_tf import Config, Corpus, InputError, demo_corpus, load
from semdraft_tf.evaluation.scores import compute_bleu
from semdraft_tf.experiments import report, study
from semdraft_tf.experiments.setups import Setup
from semdraft_tf.experiments.tables import TABLES, System

SETUP = Setup(Config.from_preset("tiny", steps=1000), demo_corpus("valid"), None, ())


def test_table_with_gain_column_includes_each_control_system():
    for table in TABLES.values():
        if any(column.endswith("_gain") for column in table.columns):
            assert {system.control for system in table.systems} <= set(table.systems)


def test_subset_keeps_epoch_count_and_uses_other_pairs_as_monolingual_text():
    subset, rows = SETUP.subsample_pairs(50), list(SETUP.pairs)
    assert list(subset.pairs) == rows[::4]
    assert (subset.config.training.steps, subset.config.training.warmup_steps) == (250, 25)
    sources, targets = (text.columns()[0] for text in subset.monolingual)
    assert list(zip(sources, targets, strict=True)) == [r for i, r in enumerate(rows) if i % 4]
    assert len(list(SETUP.subsample_pairs(77).pairs)) == 77
    with pytest.raises(InputError, match="from 1 to 199"):
        SETUP.subsample_pairs(200)


def test_report_with_several_seeds_shows_mean_deviation_and_p_values():
    seeds = [{"bleu": 30, "bleu_gain": 1, "bleu_p": 0.5}, {"bleu": 32, "bleu_gain": 0, "bleu_p": 1}]
    table = report.format_report(5, SETUP, [1, 2], {System("gaussian"): seeds})
    assert "| gaussian draft | 31.00 ± 1.41 | +0.50 ± 0.71 | 0.500, 1.000 |" in table


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "tables", "device_count"), [(120, [1], 1), (300, [1, 2, 3], 2)])
def test_reproduce_writes_tables_and_second_call_changes_nothing(
    tmp_path, steps, tables, device_count
):
    test = Corpus.from_pairs(list(demo_corpus("test"))[:30])
    settings = SMALL_SETTINGS | {
        "width": 32,
        "decoder_layers": 1,
        "vocabulary_size": 400,
        "steps": steps,
    }
    settings |= {"batch_tokens": 400, "learning_rate": 0.01, "batch_shapes": 1}
    flags = format_flags(**settings)
    flags += ["--train", *write_corpus(tmp_path, demo_corpus("valid")), "--pairs", 100]
    flags += ["--test", *write_corpus(tmp_path, test, "test"), "--out", tmp_path / "out"]
    flags += ["--seeds", 4, "--tables", *tables, "--devices", device_count]
    stdout, directory = (
        get_stdout(run_semdraft("reproduce", *flags)),
        tmp_path / "out" / "100-pairs",
    )
    assert stdout == "".join((directory / f"table-{n}.md").read_text() + "\n" for n in tables)

    table = json.loads((directory / "table-1.json").read_text())["systems"]
    (control,), (row,), _ = table.values()
    sources, references = test.columns()
    assert row["bleu"] == compute_bleu(
        load(directory / "gaussian-seed-4").translate(sources), references
    )
    assert row["bleu_gain"] == row["bleu"] - control["bleu"] != 0

    before = snapshot_files(tmp_path / "out")
    assert get_stdout(run_semdraft("reproduce", *flags)) == stdout
    assert b"holds another run" in run_semdraft("reproduce", *flags, "--dropout", 0.3).stderr
    assert snapshot_files(tmp_path / "out") == before


def test_runs_differ_only_in_labeled_settings_and_gains_use_matching_control(
    command, tmp_path, monkeypatch
):
    """Training is mocked, and the number of correct translations identifies each run."""
    references, trained = SETUP.pairs.columns()[1], {}
    correct_counts = {
        "none": 100,
        "gaussian": 110,
        "none-monolingual": 130,
        "gaussian-monolingual": 170,
    }

    def create_translations(count):
        return references[:count] + ["falsch"] * (200 - count)

    def record_training(config, pairs, valid, directory, cache, origin, devices, text):
        trained[directory.path.parent.name, directory.path.name] = config, len(pairs), len(text)

    def get_translations(self, trial):
        return create_translations(correct_counts.get(trial[0].name.removesuffix("-seed-7"), 50))

    monkeypatch.setattr(study, "train_run", record_training)
    monkeypatch.setattr(study.Measurements, "get_translations", get_translations)
    monkeypatch.setattr(study.Measurements, "get_missing_word_translations", get_translations)
    files = write_corpus(tmp_path, SETUP.pairs)
    flags = ["--train", *files, "--test", *files, "--out", tmp_path, "--seeds", 7, "--tables", 4, 5]
    command("reproduce", *flags, "--word-drop", 0.2)

    assert len(trained) == 9
    for (setup, name), (config, pair_count, text_count) in trained.items():
        control = trained[setup, "none-seed-7"][0]
        assert config == control.replace(draft=name.removesuffix("-seed-7").split("-mono")[0])
        assert (config.training.seed, config.training.word_drop) == (7, 0.2)
        assert (pair_count, text_count) == (
            {"all-pairs": 200, "66-pairs": 66}[setup],
            2 * ("mono" in name),
        )
    table = json.loads((tmp_path / "66-pairs" / "table-5.json").read_text())["systems"]
    (row,) = table["gaussian draft + monolingual"]
    system_bleu, control_bleu, without_text_bleu = (
        compute_bleu(create_translations(count), references) for count in (170, 130, 110)
    )
    assert (row["bleu_gain"], row["text_gain"]) == (
        system_bleu - control_bleu,
        system_bleu - without_text_bleu,
    )


@pytest.mark.parametrize(
    ("header", "last_line", "message"),
    [("de\ten", b"", b"opposite orders"), ("en\tde", b"caf\xe9", b"line 2001")],
)
def test_invalid_data_file_is_rejected_before_first_run(tmp_path, header, last_line, message):
    rows = "".join("\n" + "\t".join(row) for row in SETUP.pairs)
    (tmp_path / "train.tsv").write_text("en\tde" + rows)
    (tmp_path / "test.tsv").write_text(header + rows)
    (tmp_path / "text").write_bytes(b"Ein Hund.\n" * 2000 + last_line)
    (tmp_path / "all.yaml").write_text("train: train.tsv\ntest: test.tsv\nmonolingual: text\n")
    result = run_semdraft("reproduce", "--config", "all.yaml", "--out", "out", cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()
