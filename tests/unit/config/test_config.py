import pytest

from semdraft_tf import Config, InputError
from semdraft_tf.config.schema import SearchConfig


def test_paper_preset_has_published_hyperparameters():
    expected = {
        "vocabulary_size": 40_000,
        "width": 1024,
        "heads": 16,
        "encoder_layers": 6,
        "decoder_layers": 6,
        "filter_size": 4096,
        "norm": "post",
        "draft": "gaussian",
        "draft_gate": False,
        "batch_tokens": 3000,
        "max_words": 50,
        "warmup_steps": 3000,
        "decay": "inverse-sqrt",
        "dropout": 0.1,
        "label_smoothing": 0.1,
        "word_drop": 0.3,
        "kl_weight": 1,
        "kl_steps": 50_000,
        "generator_steps": 50_000,
        "cosine_weight": 1,
    }
    assert Config.from_preset("paper").to_dict().items() >= expected.items()
    assert (SearchConfig().beam, SearchConfig().length_penalty) == (4, 0.6)


def test_steps_scales_unset_schedule_lengths_except_in_paper_preset():
    base = Config.from_preset("base", steps=10_000, kl_steps=7).training
    assert (base.warmup_steps, base.kl_steps) == (300, 7)
    paper = Config.from_preset("paper", steps=10).training
    assert (paper.warmup_steps, paper.kl_steps, paper.generator_steps) == (3000, 50_000, 50_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dropout": 1.0}, "dropout must be"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"steps": 0}, "at least 1"),
        ({"steps": 2.5}, "whole number"),
        ({"draft": "gauss"}, "one of gaussian"),
        ({"heads": 3}, "multiple of heads"),
        ({"dropuot": 0.1}, "did you mean dropout"),
        ({"fusion": "gate"}, "l2r has one"),
        ({"decoder": "middle", "wait": 1}, "needs the decoder two-target"),
        ({"decoder": "two-target", "both_directions": 0.5}, "does not go with"),
    ],
)
def test_from_preset_with_invalid_settings_raises_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        Config.from_preset("tiny", **settings)
