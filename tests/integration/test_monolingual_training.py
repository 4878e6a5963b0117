"""Joint masked-LM training through `fit` and the train command."""

import numpy as np
import pytest
from files import write_corpus
from models import SMALL_SETTINGS, assert_same_weights
from processes import format_flags, run_semdraft

from semdraft_tf import Corpus, Translator, demo_corpus, token_batches
from semdraft_tf.storage.run_directory import RunDirectory

PAIRS = demo_corpus("valid")
ENGLISH, GERMAN = map(Corpus.from_sentences, demo_corpus("test").columns())


def fit_model(vocabulary, steps, monolingual=(ENGLISH, GERMAN), **settings):
    defaults = SMALL_SETTINGS | {"width": 32, "draft": "none", "batch_tokens": 600}
    model = Translator.from_preset("tiny", vocabulary, steps=steps, **defaults | settings)
    model.compile()
    batches = token_batches(PAIRS, vocabulary, config=model.config, monolingual=monolingual)
    logs = model.fit(batches.repeat(), epochs=5, steps_per_epoch=steps // 5, verbose=0).history
    return model, logs


@pytest.mark.slow
def test_masked_nll_beats_unigram_entropy_only_with_nonzero_weight(vocabulary):
    ids = vocabulary.encode(ENGLISH.columns()[0] + GERMAN.columns()[0])
    frequencies = np.unique(np.concatenate(ids), return_counts=True)[1] / sum(map(len, ids))
    unigram_entropy = -frequencies @ np.log(frequencies)
    assert (
        fit_model(vocabulary, 400, learning_rate=0.01)[1]["masked_nll"][-1] < unigram_entropy - 0.5
    )
    assert fit_model(vocabulary, 50, masked_weight=0)[1]["masked_nll"][-1] > unigram_entropy


@pytest.mark.slow
def test_gradient_accumulation_includes_monolingual_loss(vocabulary):
    model, logs = fit_model(vocabulary, 5, accumulate=2)
    baseline, baseline_logs = fit_model(vocabulary, 5, (), accumulate=2)
    assert set(logs) - set(baseline_logs) == {"masked_nll"}
    assert logs["loss"][0] - logs["masked_nll"][0] == pytest.approx(
        baseline_logs["loss"][0], abs=0.05
    )
    with pytest.raises(AssertionError):
        assert_same_weights(model, baseline, 1e-4)


def test_train_command_reads_monolingual_file_and_detects_changes(tmp_path):
    path = tmp_path / "text.de"
    path.write_text("\ufeff" + "".join(f"{line}\r\n\r\n" for (line,) in GERMAN))
    flags = ["--train", *write_corpus(tmp_path, PAIRS), "--out", tmp_path / "run", "--steps", 2]
    flags += format_flags(**SMALL_SETTINGS)
    first_run = run_semdraft("train", *flags, "--monolingual", path)
    assert b"Monolingual data: read 500 sentences\n" in first_run.stderr
    (metrics,) = RunDirectory(tmp_path / "run").checkpoints.read_history()
    assert {name for name in metrics if "masked" in name} == {"masked_nll"}

    path.write_text("".join(f"{line}\r" for (line,) in GERMAN))
    assert b"has finished" in run_semdraft("train", *flags, "--monolingual", path).stderr
    assert b"monolingual data differs" in run_semdraft("train", *flags).stderr
    path.write_text("\n")
    assert b"no text in" in run_semdraft("train", *flags, "--monolingual", path).stderr
