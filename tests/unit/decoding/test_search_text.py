"""A search writes valid UTF-8, and its n-best entries have distinct texts."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from models import create_random_sentences, create_small_model, run_search, set_end_token_bias

from semdraft_tf.common.token_ids import FIRST_TEXT_ID
from semdraft_tf.config.schema import DECODERS, SearchConfig
from semdraft_tf.decoding.decoders import create_search
from semdraft_tf.decoding.text_hash import TextHasher
from semdraft_tf.decoding.top_tokens import TopTokens
from semdraft_tf.decoding.utf8_automaton import MAX_CHARACTER_BYTES, classify_tokens, get_automaton
from semdraft_tf.layers.packing import UNPACKED

# Both ends of each byte range that UTF-8 distinguishes.
EDGE_BYTES = bytes.fromhex("41 80 8f 90 9f a0 bf c0 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5")


def is_valid_utf8(data):
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def run_automaton(data, state):
    """Return the state after the bytes `data`, or None if one of them is not allowed."""
    automaton = get_automaton()
    for symbol in classify_tokens([bytes([value]) for value in data]):
        if automaton.token_counts[state, symbol] > MAX_CHARACTER_BYTES:
            return None
        state = automaton.transitions[state, symbol]
    return state


def test_automaton_agrees_with_the_utf8_codec_in_each_direction():
    automaton = get_automaton()
    short_sequences = (
        x for length in (1, 2, 3) for x in itertools.product(EDGE_BYTES, repeat=length)
    )
    long_sequences = itertools.product(b"\xe1\xf0\xf1\xf4\xf5", EDGE_BYTES, b"A\x80", b"A\xbf")
    for data in map(bytes, itertools.chain(short_sequences, long_sequences)):
        for state in (run_automaton(data, 0), run_automaton(data[::-1], 1)):
            assert (state is not None and automaton.can_end[state]) == is_valid_utf8(data), data
        for middle in range(len(data) + 1):
            halves = run_automaton(data[:middle], 0), run_automaton(data[middle:][::-1], 1)
            assert (None not in halves and automaton.can_join[halves]) == is_valid_utf8(data), data


def search_texts(model, piece_bytes, limits, **config):
    """Return the bytes of each hypothesis for each of some random sources."""
    piece_bytes = ([b""] * FIRST_TEXT_ID + piece_bytes + [b""] * 64)[: model.embedding.row_count]
    search = create_search(model.config.model, piece_bytes, SearchConfig(**config))
    source = create_random_sentences([3 + row % 5 for row in range(len(limits))])
    result = run_search(model, search, source, limits)
    assert np.min(result.scores) > -1000
    return [[b"".join(piece_bytes[i] for i in ids) for ids in row] for row in np.array(result.ids)]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("config", [{"beam": 1}, {"beam": 4, "n_best": 2}], ids=str)
def test_search_with_byte_tokens_writes_only_valid_utf8(decoder, config):
    model = set_end_token_bias(create_small_model(decoder=decoder), 1)
    piece_bytes = [bytes([value]) for value in EDGE_BYTES[1:] * 2] + [b"a"]
    rows = search_texts(model, piece_bytes, [3, 4, 5, 6] * 4, **config)
    texts = [data.decode() for row in rows for data in row]
    assert all(texts)
    assert not "".join(texts).isascii()


@pytest.mark.parametrize("decoder", DECODERS)
def test_n_best_entries_have_distinct_texts(decoder):
    model = set_end_token_bias(create_small_model(decoder=decoder), 1.5)
    target_count = model.config.model.target_count
    piece_bytes = [b"a", b" a", b"b", b"ab", b"ba", b"aa", b"aab"]
    rows = search_texts(model, piece_bytes, [7] * 12, beam=8, n_best=3)
    for row, best in zip(rows, search_texts(model, piece_bytes, [7] * 12, beam=8), strict=True):
        assert row[:target_count] == best
        for target in range(target_count):
            assert len({data.lstrip() for data in row[target::target_count]}) == 3


def test_n_best_repeats_first_entry_if_no_other_text_exists():
    model = create_small_model()
    assert search_texts(model, [b"a", b" a"], [2], n_best=3) in ([[b"a"] * 3], [[b" a"] * 3])


PIECE_BYTES = [b"", b" ", b"a", b"b", b" a", b"ab", b"b a"]
TOKEN_ROWS = st.lists(st.integers(0, len(PIECE_BYTES) - 1), min_size=3, max_size=3)


@given(st.lists(TOKEN_ROWS, min_size=20, max_size=20))
def test_text_hashes_are_equal_exactly_for_equal_texts(rows):
    texts = np.array([b"".join(PIECE_BYTES[i] for i in row).lstrip() for row in rows], object)
    hashes = np.array(TextHasher(PIECE_BYTES)(tf.constant(rows)))
    np.testing.assert_array_equal(hashes[:, None] == hashes, texts[:, None] == texts)


@pytest.mark.parametrize("seed", range(3))
def test_top_tokens_equals_a_sort_of_all_allowed_tokens(seed):
    generator = np.random.default_rng(seed)
    masks = np.repeat([[True], [False], [True]], 256, axis=1)
    masks[:, 60:70] = generator.random((3, 10)) < 0.7
    probabilities = generator.random((6, 256), "float32")
    log_probs = generator.random((3, 2), "float32")
    mask_indices = np.array([0, 1, 1, 1, 2, 0])
    totals, parents, tokens = TopTokens(masks, 5)(
        probabilities, mask_indices, tf.constant(log_probs), UNPACKED
    )
    expected = np.where(
        masks[mask_indices], np.log(probabilities) + log_probs.reshape(6, 1), -np.inf
    )
    expected = expected.reshape(3, -1)
    np.testing.assert_array_equal(parents * 256 + tokens, np.argsort(-expected)[:, :5])
    np.testing.assert_allclose(totals, -np.sort(-expected)[:, :5], atol=1e-5)
