"""Stored models that generate part of a run's training data."""

import dataclasses
import functools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semdraft_tf.api.loading import load_file
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import Config, ModelConfig
from semdraft_tf.data.cache import Cache, hash_file
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.synthetic_corpora import distilled, fill_missing_targets, with_partners
from semdraft_tf.evaluation.scores import compute_bleu
from semdraft_tf.runs.fine_tuning import InitialCheckpoint
from semdraft_tf.storage.archive import read_config_and_vocabulary
from semdraft_tf.storage.run_directory import RunDirectory, resolve_model_path
from semdraft_tf.storage.stored_settings import is_same_setting

if TYPE_CHECKING:
    from semdraft_tf.api.translator import Translator

logger = logging.getLogger(__name__)

_PARTNER_SAMPLE_SIZE = 1000
_PARTNER_WARNING_BLEU = 60
_DECODING_SETTINGS = {"decoder", "fusion", "fusion_weight", "wait", "max_length"}


class Teacher:
    """A lazily loaded model whose translations are cached, so that a restart repeats none.

    Args:
        path: a `.keras` file, or a run directory, whose best checkpoint is used.
        cache: the cache for the translations.

    Attributes:
        model_path: the `.keras` file.
        model_config: its model config. For a run directory, `vocabulary_size` is the requested
            size, which may exceed the actual one, so that it is comparable with a student's.
        fingerprint: the hash of the file.
    """

    def __init__(self, path: str | Path, cache: Cache) -> None:
        self.model_path, self._cache = resolve_model_path(path), cache
        self.model_config: ModelConfig = read_config_and_vocabulary(self.model_path)[0].model
        if (run := RunDirectory(path)).exists():
            size = run.read_config().model.vocabulary_size
            self.model_config = dataclasses.replace(self.model_config, vocabulary_size=size)
        self.fingerprint = hash_file(self.model_path)

    @functools.cached_property
    def _model(self) -> "Translator":
        logger.info(f"Translating the training sources with {self.model_path}")
        return load_file(self.model_path)

    def translate(self, texts: list[str], **search: Any) -> list[Any]:
        """Return the result of `Translator.translate`, from the cache if it is there."""

        def write_entry(directory: Path) -> None:
            translations = self._model.translate(texts, **search)
            (directory / "texts.json").write_text(json.dumps(translations))

        reads_files = self.model_config.reads_files
        sources = [path and hash_file(path) for path in texts] if reads_files else texts
        entry = self._cache.get_or_build(
            "translations", [self.fingerprint, search, sources], write_entry
        )
        return json.loads((entry / "texts.json").read_bytes())


def add_partner_translations(corpus: Corpus, config: Config, *teachers: Teacher) -> Corpus:
    """Return `with_partners(corpus, *teachers)`, and log the partners' BLEU on the references."""
    result = with_partners(corpus, *teachers)
    _, references, *partners = zip(*result.sample_evenly(_PARTNER_SAMPLE_SIZE), strict=True)
    tokenizer, language = config.training.bleu_tokenizer, config.training.get_target_language(0)
    score_texts = functools.partial(compute_bleu, tokenizer=tokenizer, language=language)
    l2r, r2l = (score_texts(texts, references) for texts in partners)
    logger.info(f"Partner BLEU on the training references: {l2r:.1f} (l2r), {r2l:.1f} (r2l)")
    if max(l2r, r2l) > _PARTNER_WARNING_BLEU:
        logger.warning("Warning: the model may over-rely on partners if validation BLEU is lower")
    return result


@dataclasses.dataclass(frozen=True)
class Teachers:
    """The teachers of a run. Each group processes the previous group's output.

    Attributes:
        fill: two models that generate the missing targets of a two-target corpus (--fill-from).
        distill: models whose translations replace the targets (--distill-from).
        partners: an l2r and an r2l model that generate partner translations (--partners).
        fresh_student: whether a student starts from random weights, even if its teacher's fit.
    """

    fill: Sequence[Teacher] = ()
    distill: Sequence[Teacher] = ()
    partners: Sequence[Teacher] = ()
    fresh_student: bool = False

    def check_compatibility(self, student: ModelConfig) -> None:
        """Raise `InputError` if a teacher's source type, targets or decoder does not fit."""
        for teacher in (*self.fill, *self.distill, *self.partners):
            if (source := teacher.model_config.source) != student.source:
                raise InputError(f"{teacher.model_path} reads {source}, not {student.source}")
        has_two_target_teacher = any(teacher.model_config.target_count > 1 for teacher in self.fill)
        if self.fill and (student.target_count == 1 or has_two_target_teacher):
            raise InputError("--fill-from takes two runs of one target each, for a two-target run")
        target_count = sum(teacher.model_config.target_count for teacher in self.distill)
        if self.distill and target_count != student.target_count:
            raise InputError(
                f"--distill-from gives {target_count} targets, but {student.decoder} takes "
                f"{student.target_count}"
            )
        if self.fresh_student and not self.distill:
            raise InputError("--fresh-student requires --distill-from")
        if self.partners and not student.needs_partners:
            raise InputError("--partners requires --decoder bidirectional")
        if {t.fingerprint for t in self.partners} & {t.fingerprint for t in self.distill}:
            raise InputError("--distill-from and --partners cannot name the same model")
        for teacher, direction in zip(self.partners, ("l2r", "r2l"), strict=False):
            if (decoder := teacher.model_config.decoder) not in (direction, student.decoder):
                raise InputError(
                    f"--partners takes an l2r run, then an r2l run, but {teacher.model_path} is "
                    f"{decoder}"
                )

    def select_initial_checkpoint(self, config: Config) -> InitialCheckpoint | None:
        """Return the only distillation teacher if the student has the same network, or None.

        A short run depends on this warm start.
        """
        if len(self.distill) != 1 or self.fresh_student:
            return None
        student, teacher = config.model, self.distill[0].model_config
        is_same_network = (student.fusion == "gate") == (teacher.fusion == "gate") and all(
            is_same_setting(name, getattr(student, name), getattr(teacher, name))
            for name in vars(student).keys() - _DECODING_SETTINGS
        )
        return InitialCheckpoint(self.distill[0].model_path) if is_same_network else None

    def get_fingerprints(self) -> dict[str, str]:
        """Return the teachers' file hashes, under the keys that run.json stores.

        The translations are not hashed, since other hardware may translate a few lines differently.
        """
        groups = {"filled-in": self.fill, "distilled": self.distill, "partners'": self.partners}
        return {key: " ".join(t.fingerprint for t in groups[key]) for key in groups if groups[key]}

    def rewrite_corpus(self, corpus: Corpus, config: Config) -> Corpus:
        """Return `corpus` with missing targets filled, targets distilled and partners added."""
        corpus = fill_missing_targets(corpus, *self.fill) if self.fill else corpus
        corpus = distilled(corpus, *self.distill) if self.distill else corpus
        return add_partner_translations(corpus, config, *self.partners) if self.partners else corpus
