import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from semdraft_tf import Corpus, InputError, Vocabulary, demo_corpus
from semdraft_tf.common.token_ids import FIRST_TEXT_ID
from semdraft_tf.data.text import normalize_text
from semdraft_tf.inference.tokenizer import Tokenizer

# SentencePiece itself uses U+2581 for a space.
texts = st.text(st.characters(codec="utf-8", exclude_characters="▁\0"), max_size=30)


@pytest.fixture(scope="module")
def tokenizer(vocabulary):
    return Tokenizer(vocabulary)


@given(texts)
@example("x² ½ ™ ！ ș 🙂")
@example("</s> <pad> <start> <mask> <unk> <0x0A>")
@example("\ufeff a\u0308\tb\xa0\xa0c\u2028d\r")
def test_text_round_trips_identically_in_python_and_graph(vocabulary, tokenizer, text):
    (ids,) = vocabulary.encode([text])
    assert vocabulary.decode([ids]) == [normalize_text(text)]
    assert all(token >= FIRST_TEXT_ID for token in ids)
    graph_ids = tokenizer.tokenize(tf.constant([text]))
    assert graph_ids.to_list() == [ids]
    assert tokenizer.detokenize(graph_ids).numpy()[0].decode() == normalize_text(text)


def test_train_with_size_above_corpus_capacity_returns_smaller_vocabulary(caplog):
    assert len(Vocabulary.train(demo_corpus("valid"), 5000)) < 5000
    assert "yields only" in caplog.text


def test_train_with_too_small_size_reports_minimum():
    with pytest.raises(InputError, match=r"need 3\d\d"):
        Vocabulary.train(demo_corpus("valid"), 100)


def test_emittable_pieces_contain_no_line_break_or_tab(vocabulary):
    decoded = vocabulary.decode([[i] for i, text in enumerate(vocabulary.piece_bytes) if text])
    assert not set("".join(decoded)) & set("\n\r\t")


words = st.sampled_from(["the", "dog", "sees", "Kuh.", "x" * 30, "🙂🙂", "Frösche!"])


@given(st.lists(st.lists(words, max_size=25).map(" ".join), max_size=4), st.integers(7, 30))
def test_split_preserves_tokens_and_respects_length_limit(tokenizer, lines, max_length):
    ids = tokenizer.tokenize(tf.constant(lines, tf.string))
    all_segments, line_indices = tokenizer.split_long_rows(ids, max_length)
    indexed_segments = list(zip(line_indices, all_segments.to_list(), strict=True))
    for line_index, line_ids in enumerate(ids.to_list()):
        segments = [segment for index, segment in indexed_segments if index == line_index]
        assert [token for segment in segments for token in segment] == line_ids
        assert all(1 <= len(segment) <= max_length for segment in segments)
        assert len(segments) <= 1 or len(line_ids) > max_length


def test_split_prefers_sentence_then_word_boundaries(tokenizer):
    def split_text(text):
        segments, _ = tokenizer.split_long_rows(tokenizer.tokenize(tf.constant([text])), 16)
        return [segment.decode() for segment in tokenizer.detokenize(segments).numpy()]

    assert split_text("The dog sees a cat. " * 5) == ["The dog sees a cat."] * 5
    assert " ".join(split_text("the xyz dog " * 20)) == ("the xyz dog " * 20).strip()


@pytest.mark.parametrize(
    ("variant", "plain"),
    [
        ("the cat’s ﬂower", "the cat's flower"),
        ("“Ｄｏｇ”， 𝐜𝐚𝐭…", '"Dog", cat...'),
        ("non‑stop—now", "non-stop - now"),
        ("ｶﾞｽ ❤\ufe0f", "ガス ❤"),
        ("10² 1½", "10² 1½"),
    ],
)
def test_unknown_variant_in_source_encodes_as_plain_form(vocabulary, tokenizer, variant, plain):
    expected = vocabulary.encode([plain])
    assert vocabulary.source_vocabulary.encode([variant]) == expected
    assert tokenizer.tokenize_sources(tf.constant([variant])).to_list() == expected
    assert vocabulary.decode(tokenizer.tokenize(tf.constant([variant])).to_list()) == [variant]


def test_variant_with_own_piece_is_not_folded():
    corpus = Corpus.from_pairs([('the cat’s "toy"', "das „Spielzeug“")] * 10)
    vocabulary = Vocabulary.train(corpus, 300).source_vocabulary
    ids = vocabulary.encode(["the cat’s “toy”", "„toy“"])
    assert vocabulary.decode(ids) == ['the cat’s "toy"', "„toy“"]


@pytest.mark.parametrize("options", [{}, {"pad_id": 0, "unk_id": 1, "eos_id": 2, "bos_id": 3}])
def test_load_refuses_sentencepiece_model_with_other_control_ids(tmp_path, options):
    with (path := tmp_path / "stock.model").open("wb") as file:
        sentences = iter(demo_corpus("valid").columns()[0])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences, model_writer=file, vocab_size=60, **options
        )
    with pytest.raises(InputError, match=r"stock\.model: .* starts with .*Vocabulary\.train"):
        Vocabulary.load(path)


def test_train_samples_from_entire_sorted_corpus(monkeypatch):
    monkeypatch.setattr("semdraft_tf.data.vocabulary.MAX_SAMPLE_PAIRS", 100)
    corpus = Corpus.from_pairs([("dog", "Hund")] * 1000 + [("butterfly", "Schmetterling")] * 1000)
    assert {"▁dog", "▁Schmetterling"} <= set(Vocabulary.train(corpus, 400).pieces)
