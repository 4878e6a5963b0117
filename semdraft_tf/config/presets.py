"""The presets, as changes to the paper's settings, and the defaults that other choices change."""

from typing import Any

Changes = dict[str, Any]

_BIG: Changes = {
    "vocabulary_size": 32_000,
    "norm": "pre",
    "draft_gate": True,
    "word_drop": 0.1,
    "kl_weight": 1 / 1024,
    "kl_steps": 12_000,
    "generator_steps": 0,
    "cosine_weight": 0.1,
    "cosine_stride": 4,
}
_BASE = _BIG | {
    "width": 512,
    "heads": 8,
    "filter_size": 2048,
    "steps": 100_000,
    "kl_weight": 1 / 512,
    "kl_steps": 4000,
}
_TINY = _BASE | {
    "vocabulary_size": 5000,
    "width": 128,
    "heads": 4,
    "filter_size": 256,
    "encoder_layers": 4,
    "decoder_layers": 4,
    "max_length": 128,
    "steps": 4500,
    "dropout": 0.15,
    "batch_shapes": 12,
    "learning_rate": 0.004,
    "warmup_steps": 450,
    "decay": "linear",
    "kl_weight": 1 / 128,
    "kl_steps": 180,
    "save_every": 500,
}
PRESET_CHANGES: dict[str, Changes] = {"tiny": _TINY, "base": _BASE, "big": _BIG, "paper": {}}


def get_implied_defaults(settings: Changes, learning_rate: float) -> Changes:
    """Return the defaults that follow from `settings`, in a preset with that `learning_rate`."""
    # With a higher rate, the encoder can collapse to one state for all audio.
    speech = {"learning_rate": min(learning_rate, 0.002), "max_length": 384, "max_words": 150}
    rules: list[tuple[Changes, Changes]] = [  # later rules take precedence
        ({"decoder": "middle"}, {"fusion": "linear", "fusion_weight": 0.5}),
        ({"source": "image"}, {"word_drop": 0.0, "max_length": 256}),
        ({"source": "speech"}, {"word_drop": 0.0} | speech),
        (
            {"source": "speech", "decoder": "two-target"},
            {"fusion": "linear", "fusion_weight": 0.3, "wait": 3},
        ),
        ({"fusion": "gate"}, {"fusion_weight": 1.0}),
    ]
    matching = (defaults for choices, defaults in rules if choices.items() <= settings.items())
    return {name: value for defaults in matching for name, value in defaults.items()}
