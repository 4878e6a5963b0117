"""Probes of what the draft encodes and whether it is used (Ai and Fang 2021, 6.3 and 6.4)."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from semdraft_tf.api.translator import Translator
from semdraft_tf.common.errors import InputError
from semdraft_tf.common.token_ids import PAD
from semdraft_tf.data.text import group_by_target, to_string_list
from semdraft_tf.evaluation.scores import (
    build_target_columns,
    check_reference_lengths,
    compute_bleu,
)
from semdraft_tf.evaluation.tokenizers import select_tokenizer
from semdraft_tf.inference.text_graph import LINES_SPEC
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.models.drafts.base import DraftOverrides, Reference
from semdraft_tf.models.losses.semantic import compute_cosine
from semdraft_tf.runtime.engine import Translation, as_translation
from semdraft_tf.tf_utils.batching import RaggedSequences

_SEED = 1
_BATCH_SIZE = 32

type Array = NDArray[np.float32]


def _get_best_texts(texts: tf.Tensor) -> list[Translation]:
    return list(map(as_translation, texts.numpy()[:, 0]))


class MissingWords:
    """Translates with random source words replaced by the mask token.

    The draws follow the order of the words, so every model and vocabulary loses the same ones.

    Args:
        model: A model with a text source.
        rate: The probability of masking each word, from 0 to 1.
        **search: As for `Translator.translate`.

    Raises:
        InputError: `rate` is out of range, or the model has another source type.
    """

    def __init__(self, model: Translator, rate: float, **search: Any) -> None:
        if not 0 <= rate <= 1:
            raise InputError(f"the share of missing words must be from 0 to 1, not {rate}")
        if model.extractor:
            raise InputError(
                f"words can be missing from text, not from {model.config.model.source}"
            )
        self._model, self._rate, self._graph = model, rate, model.get_engine(**search).graph
        self._translate = tf.function(self._translate_lines, [LINES_SPEC], autograph=False)

    def translate(self, texts: Iterable[str]) -> list[Translation]:
        """Return one translation for each text."""
        return _get_best_texts(self._translate(tf.constant(to_string_list(texts), tf.string)))

    def _mask_words(self, chunks: tf.RaggedTensor) -> tf.RaggedTensor:
        random = StepRandomGenerator(_SEED, 0, 0)
        ids = self._model.word_drop(chunks.values[None], rate=self._rate, random=random)
        masked = chunks.with_values(ids[0])
        return tf.ragged.boolean_mask(masked, masked != PAD)

    def _translate_lines(self, lines: tf.Tensor) -> tf.Tensor:
        chunks, assembly = self._graph.split_chunks(lines)
        return self._graph.translate_chunks(self._mask_words(chunks), assembly, {}).text


class DraftVectors(NamedTuple):
    s: Array
    t: Array
    z: Array | None
    generated: Array | None
    cosine: Array | None
    kl: Array | None


def _tokenize(model: Translator, texts: Iterable[str]) -> tf.RaggedTensor:
    rows = [
        ids[: model.config.model.max_length - 1]
        for ids in model.vocabulary.encode(to_string_list(texts))
    ]
    return tf.ragged.constant(rows, tf.int32, ragged_rank=1)


def _run_draft(
    model: Translator, sequences: tf.RaggedTensor, t: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """Return s and those of z, G(s) and the KL that the draft has. `t` replaces G(s) in u."""
    ragged, context, parts = RaggedSequences(sequences), ForwardContext(), []
    lengths = ragged.lengths.numpy()
    for rows in np.array_split(np.arange(len(lengths)), len(lengths) // _BATCH_SIZE + 1):
        batch = ragged.gather_padded(rows, lengths[rows].max(initial=0) + 1)
        source, overrides = model.encode(batch, context=context), DraftOverrides()
        if t is not None:
            overrides["reference"] = Reference(tf.gather(t, rows), 0.0)
        _, outputs = model.draft.compute_conditioning(model, source, overrides, context=context)
        parts.append({**outputs, "s": source.compute_masked_mean()})
    names = parts[0].keys() & {"s", "z", "generated", "kl"}
    return {name: tf.concat([part[name] for part in parts], 0) for name in names}


def _compute_target_vectors(model: Translator, targets: Iterable[Translation]) -> tf.Tensor:
    sides = group_by_target(targets, model.config.model.target_count)
    return tf.reduce_mean([_run_draft(model, _tokenize(model, x))["s"] for x in sides], axis=0)


def _encode_sources(model: Translator, sources: Iterable[str]) -> tf.RaggedTensor:
    if not model.extractor:
        return _tokenize(model, sources)
    return model.extractor.extract_features(
        model.get_engine().create_inputs(to_string_list(sources))
    )[0]


def draft_vectors(
    model: Translator, sources: Iterable[str], targets: Iterable[Translation]
) -> DraftVectors:
    """Compute the paper's vectors. As in training, a text is not split into sentences.

    Args:
        model: Any model.
        sources: Texts, which are truncated to `max_length` tokens, or file paths.
        targets: One translation for each source.

    Returns:
        A named tuple of arrays, with None for what the draft lacks. `s` and `t` are the mean
        encoder states of the source and the target, `z` is the draft before its gate, and
        `generated` is G(s), the prediction of `t`: all [pairs, width]. `cosine`, cos(G(s), t), and
        `kl`, KL(q ‖ N(0, I)), are [pairs].

    Raises:
        InputError: The numbers of sources and targets differ.
    """
    values = _run_draft(model, _encode_sources(model, sources))
    t = _compute_target_vectors(model, targets)
    if len(values["s"]) != len(t):
        raise InputError(f"there are {len(values['s'])} sources, but {len(t)} targets")
    values["t"] = t
    if "generated" in values:
        values["cosine"] = compute_cosine(values["generated"], t)
    return DraftVectors._make(
        values[x].numpy() if x in values else None for x in DraftVectors._fields
    )


def _translate_with_changed_z(
    model: Translator, sources: list[str], **search: Any
) -> dict[str, list[Translation]]:
    """Return the translations with the mean z, with z = 0, and with another sentence's z."""
    engine = model.get_engine(**search | {"refine": 0, "draft_seed": 0})
    chunks, assembly = engine.graph.split_chunks(engine.create_inputs(sources))
    z = _run_draft(model, chunks)["z"]
    order = np.random.default_rng(_SEED).permutation(len(z))
    other_indices = np.roll(order, 1)[np.argsort(order)]

    @tf.function(autograph=False)
    def translate(chunks: tf.RaggedTensor, z: tf.Tensor) -> tf.Tensor:
        return engine.graph.translate_chunks(chunks, assembly, {"z": z}).text

    variants = {"intact": z, "zeroed": 0 * z, "shuffled": tf.gather(z, other_indices)}
    return {name: _get_best_texts(translate(chunks, z)) for name, z in variants.items()}


def probe_draft(
    model: Translator,
    sources: Sequence[str],
    *references: Sequence[str],
    tokenizer: str | None = None,
    **search: Any,
) -> dict[str, float]:
    """Measure whether the decoder uses the draft vector z.

    Args:
        model: Any model.
        sources: Texts, or file paths.
        *references: One or more lists with a reference for each source.
        tokenizer: The BLEU tokenizer. By default, the model's.
        **search: As for `Translator.translate`.

    Returns:
        The values that apply to the model's draft; none unless it is a `LatentDraft`.
        `bleu_z_intact`, `bleu_z_zeroed` and `bleu_z_shuffled` are the BLEU of the first target with
        the mean z, with z = 0, and with another sentence's z. `cosine` and `kl` are the means from
        `draft_vectors`. With `refine`, `kl_refined` has the translation's t in place of G(s).

    Raises:
        InputError: The lists differ in length, or a setting is invalid.
    """
    sources = to_string_list(sources)
    check_reference_lengths(sources, references)
    if "z" not in model.draft.supported_overrides:
        return {}
    target_count, config = model.config.model.target_count, model.config.training
    tokenizer = select_tokenizer(
        references[::target_count],
        tokenizer or config.bleu_tokenizer,
        config.get_target_language(0),
    )
    metrics = {
        f"bleu_z_{name}": compute_bleu(
            *build_target_columns(texts, references, target_count)[0], tokenizer=tokenizer
        )
        for name, texts in _translate_with_changed_z(model, sources, **search).items()
    }
    first_references = map(as_translation, zip(*references[:target_count], strict=True))
    vectors = draft_vectors(model, sources, first_references)
    values = {"cosine": vectors.cosine, "kl": vectors.kl}
    if search.get("refine") and vectors.kl is not None:
        t = _compute_target_vectors(model, model.translate(sources, **search))
        values["kl_refined"] = _run_draft(model, _encode_sources(model, sources), t)["kl"]
    return metrics | {name: float(np.mean(x)) for name, x in values.items() if x is not None}
