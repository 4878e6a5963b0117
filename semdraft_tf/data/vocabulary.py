"""The SentencePiece BPE vocabulary that all languages of a model share."""

import functools
import io
import itertools
import logging
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import sentencepiece
from numpy.typing import NDArray
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from semdraft_tf.common import token_ids
from semdraft_tf.common.errors import InputError
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.monolingual import check_monolingual, detect_side
from semdraft_tf.data.progress import track_progress
from semdraft_tf.data.text import normalize_text
from semdraft_tf.data.typography import create_folding_map

logger = logging.getLogger(__name__)

MAX_SAMPLE_PAIRS = 1_000_000
"""BPE is trained on at most about this many pairs, sampled from the entire corpus."""

_SPACE_MARKER = "▁"
_FIXED_PIECES = ("<pad>", "<unk>", "</s>", *token_ids.CONTROL_PIECES, "<0x00>")
_MAX_SENTENCE_LENGTH = 4192  # SentencePiece skips a text with more bytes than this


def _create_normalizer(folding_map: dict[str, str]) -> sentencepiece.SentencePieceNormalizer:
    """Create a normalizer that applies `folding_map`, and normalizes whitespace as corpora do.

    SentencePiece's default normalizer would also change x² to x2.
    """
    sentencepiece.set_min_log_level(2)
    spaces = [chr(code) for code in range(0x3001) if code != 0x20 and chr(code).isspace()]
    return sentencepiece.SentencePieceNormalizer(
        norm_map=list((folding_map | dict.fromkeys([*spaces, "\ufeff"], " ")).items()),
        add_dummy_prefix=True,
        escape_whitespaces=True,
        remove_extra_whitespaces=True,
    )


def compute_sampling_rates(sizes: Sequence[int]) -> list[float]:
    """Return each language's sampling rate, so that its sample size is proportional to √size.

    This follows Lample and Conneau (2019), with α = 0.5. No rate is above 1.
    """
    roots = [math.sqrt(max(size, 1)) for size in sizes]
    scale = min(*roots, 2 * MAX_SAMPLE_PAIRS / sum(roots))
    return [scale / root for root in roots]


def _sample_sentences(corpus: Corpus, monolingual: Sequence[Corpus]) -> Iterator[str]:
    """Yield a deterministic sample of all corpora, with the languages balanced."""
    sizes, rng = [len(corpus)] * (corpus.column_count - 2 * corpus.has_partners), random.Random(0)
    sides = [detect_side(text, corpus) for text in monolingual]
    for text, side in zip(monolingual, sides, strict=True):
        sizes[side] += len(text)
    rates = compute_sampling_rates(sizes)
    parts = [(text, [rates[side]]) for text, side in zip(monolingual, sides, strict=True)]
    for part, part_rates in [(corpus, rates), *parts]:
        for row in filter(all, track_progress(part, "Sampling", len(part))):
            uniform = rng.random()
            yield from (text for text, rate in zip(row, part_rates, strict=False) if uniform < rate)


def _train_bpe(corpus: Corpus, size: int, monolingual: Sequence[Corpus]) -> bytes:
    sentences = [
        text for text in _sample_sentences(corpus, monolingual) if len(text) <= _MAX_SENTENCE_LENGTH
    ]
    if not sentences:
        raise InputError("no pair in the corpus has text on both sides, of a usable length")
    logger.info(f"Training the vocabulary on {len(sentences):,} sentences")
    model_buffer = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model_buffer,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=0.9999,
            normalizer=_create_normalizer({}),
            pad_id=token_ids.PAD,
            unk_id=token_ids.UNKNOWN,
            eos_id=token_ids.END,
            bos_id=-1,
            control_symbols=list(token_ids.CONTROL_PIECES),
        )
    except (RuntimeError, ValueError) as error:
        match = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
        reason = f"its characters alone need {match[1]}" if match else error
        raise InputError(f"cannot train {size} pieces on this corpus: {reason}") from None
    return model_buffer.getvalue()


class Vocabulary:
    """Converts between text and token ids. Create one with `train` or `load`.

    A character without a piece is encoded as its UTF-8 bytes, so no text is unknown.
    `len(vocabulary)` is the number of ids.

    Args:
        proto: A serialized SentencePiece model from `train`.

    Raises:
        InputError: The model does not start with this package's control pieces.
    """

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
        # With other ids, text tokens would be interpreted as control tokens.
        if (first_pieces := tuple(self.pieces[: len(_FIXED_PIECES)])) != _FIXED_PIECES:
            raise InputError(
                f"this SentencePiece model starts with the pieces {' '.join(first_pieces)!r}, but "
                f"semdraft-tf needs {' '.join(_FIXED_PIECES)!r}. Create one with Vocabulary.train"
            )

    @classmethod
    def train(
        cls,
        corpus: Corpus,
        size: int,
        cache: Cache | None = None,
        monolingual: Sequence[Corpus] = (),
    ) -> Self:
        """Train a BPE vocabulary on a sample of the text, with the languages balanced.

        Args:
            corpus: The parallel corpus. All of its text sides are used.
            size: The number of pieces. If the text yields fewer, a warning is logged.
            cache: The cache in which to look up and store the result.
            monolingual: Monolingual corpora. Each counts toward the language of the side of
                `corpus` that it resembles most.

        Returns:
            A vocabulary of at most `size` pieces.

        Raises:
            InputError: `corpus` has no usable pair, `size` is too small for its characters, or
                `monolingual` is invalid.
        """
        check_monolingual(monolingual, corpus)
        corpus = corpus.select_text_columns()
        train_bpe = functools.partial(_train_bpe, corpus, size, monolingual)
        if cache:
            key = [corpus.get_cache_key(), size, sentencepiece.__version__]
            key += [text.get_cache_key() for text in monolingual]
            entry = cache.get_or_build(
                "vocabulary", key, lambda path: cls(train_bpe()).save(path / "model")
            )
            vocabulary = cls.load(entry / "model")
        else:
            vocabulary = cls(train_bpe())
        if len(vocabulary) < size:
            logger.warning(f"The corpus yields only {len(vocabulary):,} of {size:,} pieces")
        return vocabulary

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a vocabulary from a file that `save` wrote.

        Args:
            path: The SentencePiece model file.

        Returns:
            The vocabulary.

        Raises:
            InputError: The file is not a SentencePiece model, or has different control pieces.
            OSError: The file cannot be read.
        """
        try:
            return cls(Path(path).read_bytes())
        except InputError as error:
            raise InputError(f"cannot use {path}: {error}") from None
        except RuntimeError, ValueError:
            raise InputError(f"{path} is damaged, or not a vocabulary") from None

    def save(self, path: str | Path) -> None:
        """Write the vocabulary as a SentencePiece model file.

        Args:
            path: The file to create or overwrite.
        """
        Path(path).write_bytes(self.proto)

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Normalize and tokenize texts.

        Args:
            texts: The strings to encode.

        Returns:
            The token ids of each text, without an end token.
        """
        return self._processor.encode([normalize_text(text) for text in texts])

    def encode_sentences(self, texts: list[str]) -> list[list[int]]:
        """Return the token ids of already normalized `texts`, each with the end token."""
        return self._processor.encode(texts, add_eos=True)

    def decode(self, rows: Iterable[Sequence[int]]) -> list[str]:
        """Convert token ids to text.

        Args:
            rows: Sequences of token ids, such as an array [rows, length].

        Returns:
            The text of each row. Padding and control tokens are omitted.
        """
        return [self._processor.decode(list(map(int, row))) for row in rows]

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The SentencePiece piece of each id."""
        return self._processor.id_to_piece(list(range(len(self))))

    @functools.cached_property
    def source_vocabulary(self) -> Vocabulary:
        """A copy for source text, which encodes unknown typographic variants as their plain forms.

        The byte tokens of such a variant are rare or absent in the training data.
        """
        model = ModelProto.FromString(self.proto)
        normalizer = _create_normalizer(create_folding_map(set("".join(self.pieces))))
        model.normalizer_spec.ParseFromString(normalizer.serialized_normalizer_spec())
        return Vocabulary(model.SerializeToString())

    @functools.cached_property
    def piece_bytes(self) -> list[bytes]:
        """The UTF-8 bytes of each id. They are empty for an id that the search must not emit."""

        def get_piece_bytes(index: int, piece: str) -> bytes:
            if index < token_ids.FIRST_TEXT_ID:
                return b""
            if not self._processor.is_byte(index):
                return piece.replace(_SPACE_MARKER, " ").encode()
            # A line feed would shift all later lines of the output.
            value = int(piece[1:-1], 16)
            return bytes([value]) if value > 0x20 else b""

        return list(itertools.starmap(get_piece_bytes, enumerate(self.pieces)))

    def _match_pieces(self, pattern: str) -> NDArray[np.bool_]:
        matches = re.compile(pattern).fullmatch
        return np.array([matches(piece) is not None for piece in self.pieces])

    @property
    def starts_word(self) -> NDArray[np.bool_]:
        """A mask [vocabulary size] of the pieces that start with a space."""
        return self._match_pieces(f"{_SPACE_MARKER}.*")

    @property
    def ends_sentence(self) -> NDArray[np.bool_]:
        """A mask [vocabulary size] of the pieces that end in sentence-final punctuation."""
        return self._match_pieces(".*[.!?…。！？؟।][\"'”“’»«)]*")
