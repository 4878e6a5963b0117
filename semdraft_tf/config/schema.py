"""All settings of a model, its training and its search. Flags and config files derive from them."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.fields import Settings, check_names, copy_json_object, define_setting
from semdraft_tf.config.presets import PRESET_CHANGES, get_implied_defaults
from semdraft_tf.config.registry import ComponentNames

SOURCE_TYPES = ("text", "speech", "image")
DECODERS = ("l2r", "r2l", "bidirectional", "middle", "two-target")
BLEU_TOKENIZERS = ("auto", "13a", "intl", "zh", "ja-mecab", "ko-mecab", "char", "none")
MAX_BEAM = 64
MAX_REFINE = 16
MAX_ACCUMULATE = 1024


@dataclass(frozen=True)
class ModelConfig(Settings):
    """The network. The defaults are the paper's."""

    vocabulary_size: int = define_setting(40_000, "pieces in the shared BPE vocabulary", minimum=1)
    width: int = define_setting(1024, "size of embeddings and hidden states", minimum=2)
    heads: int = define_setting(16, "attention heads", minimum=1)
    filter_size: int = define_setting(4096, "inner size of the feed-forward layers", minimum=1)
    encoder_layers: int = define_setting(6, "encoder depth", minimum=1)
    decoder_layers: int = define_setting(6, "decoder depth", minimum=1)
    norm: str = define_setting(
        "post", "normalize before or after each sublayer", choices=("pre", "post")
    )
    source: str = define_setting(
        "text", "what is translated, transcribed or captioned", choices=SOURCE_TYPES
    )
    backbone: str = define_setting(
        "hf://timm/vgg16.tv_in1k",
        "the frozen keras-hub preset, or its directory, that encodes images",
    )
    grid_depth: int = define_setting(
        0, "in place of a backbone: the last dimension of .npy grids; a list of them sets it"
    )
    draft: str = define_setting(
        "gaussian",
        "the component between the encoder and the decoder",
        choices=ComponentNames("draft"),
    )
    draft_options: dict[str, Any] = define_setting({}, "constructor arguments of a custom draft")
    draft_gate: bool = define_setting(
        False, "pass the draft through a learned gain that starts at zero"
    )
    decoder: str = define_setting(
        "l2r", "the order in which the target is written", choices=DECODERS
    )
    fusion: str = define_setting(
        "tanh",
        "how a stream combines its two attentions; linear for middle and speech",
        choices=ComponentNames("fusion"),
    )
    fusion_weight: float = define_setting(
        0.1,
        "weight of the other stream, 0 for none; 0.5 for middle, 0.3 for speech, 1 for a gate",
    )
    wait: int = define_setting(
        0, "delay of the second of two targets, in steps; 3 for speech", below=33
    )
    max_length: int = define_setting(
        256,
        "maximum tokens in a sentence: longer ones are not trained on, and are split to translate. "
        "It is 256 for images and 384 for speech, where 80 ms count as a token and a longer "
        "file is refused",
        minimum=8,
        below=1025,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads or self.width % 2:
            raise InputError(
                f"width ({self.width}) must be even and a multiple of heads ({self.heads})"
            )
        fusion = self.fusion, self.fusion_weight
        if not self.has_two_streams and fusion != (ModelConfig.fusion, ModelConfig.fusion_weight):
            raise InputError(f"fusion joins two streams, and the decoder {self.decoder} has one")
        if self.wait and self.target_count == 1:
            raise InputError("wait delays the second target: it needs the decoder two-target")
        if self.source != "image" and (self.grid_depth or self.backbone != ModelConfig.backbone):
            raise InputError("backbone and grid_depth go with the source image")

    @property
    def reads_files(self) -> bool:
        return self.source != "text"

    @property
    def has_two_streams(self) -> bool:
        return self.decoder not in ("l2r", "r2l")

    @property
    def target_count(self) -> int:
        """The number of output texts for each source."""
        return 2 if self.decoder == "two-target" else 1

    @property
    def needs_partners(self) -> bool:
        """Whether the streams write the same words, so that interaction needs pseudo-references."""
        return self.decoder == "bidirectional"


@dataclass(frozen=True)
class TrainingConfig(Settings):
    """The training settings. The defaults are the paper's, where it gives one."""

    steps: int = define_setting(300_000, "updates in the whole run", minimum=1)
    batch_tokens: int = define_setting(3000, "limit on rows x padded length in a batch", minimum=16)
    accumulate: int = define_setting(
        1,
        "batches that each device accumulates for one update",
        minimum=1,
        below=MAX_ACCUMULATE + 1,
    )
    batch_shapes: int = define_setting(
        24, "maximum number of batch shapes: more reduce padding, but XLA compiles each", minimum=1
    )
    max_words: int = define_setting(
        50, "pairs with a longer side are not trained on; 150 for speech", minimum=1
    )
    learning_rate: float = define_setting(
        0.05 / math.sqrt(3000), "the peak learning rate; for speech, at most 0.002 unless given"
    )
    warmup_steps: int = define_setting(
        3000, "steps over which the rate rises to its peak", minimum=1
    )
    decay: str = define_setting(
        "inverse-sqrt",
        "learning-rate decay: from the peak on, or linear over the second half of the run",
        choices=("inverse-sqrt", "linear"),
    )
    clip_norm: float = define_setting(0.0, "limit on the norm of an update's gradient; 0 for none")
    ema: float = define_setting(
        0.0,
        "decay of a moving average of the weights, which becomes the model; 0 for none",
        below=1,
    )
    dropout: float = define_setting(0.1, "dropout on embeddings and sublayer outputs", below=1)
    label_smoothing: float = define_setting(0.1, "probability spread over the vocabulary", below=1)
    word_drop: float = define_setting(
        0.3, "fraction of source words masked in training; for text only", below=1
    )
    spec_augment: float = define_setting(
        0.2, "for speech: maximum fraction of bands in a mask; half of it for frames", below=0.5
    )
    ctc_weight: float = define_setting(0.5, "for speech: weight of the encoder's CTC loss")
    kl_weight: float = define_setting(1.0, "the value that the KL weight, lambda, rises to")
    kl_steps: int = define_setting(50_000, "steps over which lambda rises")
    generator_steps: int = define_setting(
        50_000,
        "steps, after kl_steps, over which the draft's input moves from the reference vector t to "
        "the predicted vector G(s); 0 uses G(s) from the start",
    )
    cosine_weight: float = define_setting(1.0, "weight of the generator's loss, 1 - cos(G(s), t)")
    cosine_stride: int = define_setting(
        1, "with generator_steps 0, the cosine loss uses one pair in this many", minimum=1
    )
    both_directions: float = define_setting(
        0.0, "initial fraction of the run in which half of the pairs are reversed", below=1
    )
    masked_weight: float = define_setting(1.0, "weight of the masked-LM loss on monolingual text")
    losses: dict[str, Any] = define_setting(
        {}, 'registered losses to add: comma-separated names, or {"name": {"weight": 0.1, ...}}'
    )
    partner_share: float = define_setting(
        0.1, "final fraction of a bidirectional run that trains with pseudo-references", below=1
    )
    partner_pairs: int = define_setting(
        200_000, "maximum number of pairs with pseudo-references", minimum=1
    )
    precision: str = define_setting(
        "auto",
        "type of the activations in training; weights stay float32, and float16 scales the loss",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    seed: int = define_setting(1, "seed for weights, batch order and dropout", below=2**31)
    save_every: int = define_setting(
        5000, "steps between validations, each with a checkpoint", minimum=1
    )
    keep: int = define_setting(
        3, "latest checkpoints to keep beside the best, and to average", minimum=2
    )
    patience: int = define_setting(
        0, "stop after this many validations without a new best; 0 for never"
    )
    bleu_tokenizer: str = define_setting(
        "auto",
        "for validation; auto follows each target's language, or the script of its references",
        choices=BLEU_TOKENIZERS,
    )
    target_languages: str = define_setting(
        "und", "comma-separated language tags for the auto tokenizer; und is undetermined"
    )

    def __post_init__(self) -> None:
        losses: Any = [self.losses] if isinstance(self.losses, str) else self.losses
        if isinstance(losses, list | tuple):
            object.__setattr__(self, "losses", {str(name): {} for name in losses})
        super().__post_init__()
        for name, options in self.losses.items():
            ComponentNames("loss").check_name(name)
            weight = copy_json_object(f"the options of {name}", options).get("weight", 1.0)
            if type(weight) not in (int, float):
                raise InputError(f"the weight of the loss {name} must be a number, not {weight!r}")

    def get_target_language(self, target_index: int) -> str:
        """Return the language tag of the target with this zero-based index, or "und"."""
        languages = self.target_languages.split(",")
        return languages[target_index] if target_index < len(languages) else "und"


@dataclass(frozen=True)
class SearchConfig(Settings):
    """How translations are searched for. The beam and the length penalty are the paper's."""

    beam: int = define_setting(
        4, "hypotheses kept at each step; 1 is greedy", minimum=1, below=MAX_BEAM + 1
    )
    beam_margin: float = define_setting(
        2.5, "a hypothesis this far in log-probability below the best is pruned"
    )
    length_penalty: float = define_setting(
        0.6, "a in: score = log P / ((5 + length) / 6)^a", below=10
    )
    precision: str = define_setting(
        "float32",
        "bfloat16 speeds up large models on hardware that has it, but can change a close choice",
        choices=("float32", "bfloat16"),
    )
    refine: int = define_setting(
        0,
        "further passes, each with the previous translation's vector t in place of G(s)",
        below=MAX_REFINE + 1,
    )
    draft_seed: int = define_setting(0, "sample z with this seed; 0 takes its mean", below=2**31)
    direction: str = define_setting(
        "all", "decode only this stream of a bidirectional model", choices=("all", "l2r", "r2l")
    )
    n_best: int = define_setting(1, "translations returned for each sentence", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_best > self.beam:
            raise InputError(f"n_best ({self.n_best}) cannot be more than beam ({self.beam})")


@dataclass(frozen=True)
class Config:
    """The immutable settings of a model, available as `model.config`.

    Setting names are unique, so methods address both groups as one flat mapping.

    Attributes:
        model: The architecture, as in `config.model.width`.
        training: The training settings, as in `config.training.steps`.
    """

    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()

    def __post_init__(self) -> None:
        if self.training.both_directions and (
            self.model.target_count > 1 or self.model.needs_partners
        ):
            raise InputError(f"both_directions does not go with the decoder {self.model.decoder}")
        for name in ("partner_share", "partner_pairs"):
            changed = getattr(self.training, name) != getattr(TrainingConfig, name)
            if changed and not self.model.needs_partners:
                raise InputError(f"{name} goes with the decoder bidirectional")
        if self.model.reads_files:
            for name in ("word_drop", "both_directions"):
                if getattr(self.training, name):
                    raise InputError(f"{name} needs a source of text, not {self.model.source}")
            if self.training.batch_tokens < self.model.max_length:
                raise InputError(f"batch_tokens must hold a max_length of {self.model.max_length}")

    @property
    def partner_step(self) -> int | None:
        """The step after which a run trains with pseudo-references, or None if it never does."""
        steps = int(self.training.partner_share * self.training.steps)
        is_needed = self.model.needs_partners and self.model.fusion_weight and steps
        return self.training.steps - steps if is_needed else None

    @classmethod
    def from_preset(cls, name: str, **settings: Any) -> "Config":
        """Return the preset `name` with `settings` changed.

        A new number of `steps` scales the warm-up lengths that are not given, except in `paper`.

        Raises:
            InputError: The preset or a setting is unknown, or a value is invalid.
        """
        if name not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}")
        preset = PRESETS[name]
        settings = get_implied_defaults(settings, preset.training.learning_rate) | settings
        if name != "paper":
            preset = preset.scale_to_steps(preset.replace(**settings).training.steps)
        return preset.replace(**settings)

    @staticmethod
    def list_fields() -> Iterator[dataclasses.Field[Any]]:
        yield from dataclasses.fields(ModelConfig)
        yield from dataclasses.fields(TrainingConfig)

    def to_dict(self) -> dict[str, Any]:
        """Return all settings by name."""
        return dataclasses.asdict(self.model) | dataclasses.asdict(self.training)

    def replace(self, /, **settings: Any) -> Self:
        """Return a copy with `settings` changed, or raise `InputError`."""
        check_names(settings, self.to_dict())
        model = {name: value for name, value in settings.items() if hasattr(self.model, name)}
        training = {name: value for name, value in settings.items() if name not in model}
        return type(self)(
            dataclasses.replace(self.model, **model), dataclasses.replace(self.training, **training)
        )

    def scale_to_steps(self, steps: int) -> Self:
        """Return a copy that runs for `steps`, with each warm-up the same fraction of the run."""
        lengths = {
            name: math.ceil(getattr(self.training, name) * steps / self.training.steps)
            for name in ("warmup_steps", "kl_steps", "generator_steps")
        }
        return self.replace(steps=steps, **lengths)


PRESETS = {name: Config().replace(**changes) for name, changes in PRESET_CHANGES.items()}
