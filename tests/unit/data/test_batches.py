import itertools

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from models import create_translator

from semdraft_tf import Config, Corpus, InputError, demo_corpus, token_batches
from semdraft_tf.data.batch_plan import BatchPlan, compute_bucket_bounds
from semdraft_tf.data.batches import Batches
from semdraft_tf.data.token_store import TokenStore

length_arrays = st.lists(st.integers(2, 40), min_size=1, max_size=200).map(np.array)


@given(length_arrays, st.integers(40, 300), st.integers(1, 5), st.integers(0, 3))
def test_epoch_contains_each_pair_once_within_token_budget(lengths, max_tokens, max_shapes, epoch):
    plan = BatchPlan(lengths, max_tokens, max_shapes, seed=1)
    batches = plan.plan_epoch(epoch)
    assert len(batches) == plan.batches_per_epoch
    assert sorted(np.concatenate([batch.pair_indices for batch in batches])) == list(
        range(len(lengths))
    )
    assert len({(batch.row_count, batch.length) for batch in batches}) <= max_shapes
    for pair_indices, row_count, length in batches:
        assert len(pair_indices) <= row_count
        assert row_count * length <= max_tokens
        assert lengths[pair_indices].max() <= length


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30).map(np.array), st.integers(1, 4))
def test_bucket_bounds_minimize_padding(lengths, max_buckets):
    def count_padded_tokens(bounds):
        return sum(min(bound for bound in bounds if bound >= length) for length in lengths)

    candidate_bounds = itertools.combinations(range(1, 10), max_buckets - 1)
    min_token_count = min(
        count_padded_tokens([*bounds, lengths.max()]) for bounds in candidate_bounds
    )
    assert count_padded_tokens(compute_bucket_bounds(lengths, max_buckets)) == min_token_count


@given(length_arrays, st.integers(0, 50))
def test_plan_from_step_equals_skipping_batches(lengths, step):
    def read_pair_indices(start, skip):
        batches = BatchPlan(lengths, 100, 3, seed=1).iterate_from_step(start)
        return [batch.pair_indices.tolist() for batch in itertools.islice(batches, skip, skip + 5)]

    assert read_pair_indices(step, 0) == read_pair_indices(0, step)


def test_token_batches_reshuffle_corpus_on_each_pass(vocabulary):
    corpus = demo_corpus("valid")
    dataset = token_batches(corpus, vocabulary, max_tokens=300)

    def read_epoch():
        sides = [(b["source"], b["target"]) for b in dataset.as_numpy_iterator()]
        assert len(sides) == dataset.cardinality()
        assert all(source.size <= 300 and target.size <= 300 for source, target in sides)
        rows = [zip(*map(vocabulary.decode, batch), strict=True) for batch in sides]
        return [pair for pair in itertools.chain(*rows) if any(pair)]

    first, second = read_epoch(), read_epoch()
    assert first != second
    assert sorted(first) == sorted(second) == sorted(corpus)


def test_pairs_over_fifty_words_are_dropped_from_training_only(vocabulary):
    pairs = [("a " * 50, "der"), ("a " * 51, "der"), ("a", "der " * 51), ("", "der")]
    corpus, config = Corpus.from_pairs(pairs), Config.from_preset("paper")

    def count_pairs(training):
        batches = Batches(corpus, vocabulary, config, training).iterate_epoch(0)
        return sum(batch["source"].any(axis=1).sum() for batch in batches)

    assert (count_pairs(True), count_pairs(False)) == (1, 3)
    summary = TokenStore(corpus, vocabulary, 256, 50).summary
    assert summary == "read 4 pairs, dropped 2 over 50 words, dropped 1 with an empty side"


def test_speech_batches_have_one_shape_per_bucket_under_xla(vocabulary, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(24):
        soundfile.write(tmp_path / f"{index}.wav", rng.uniform(-1, 1, 2000 * (index + 1)), 16_000)
    (tmp_path / "list").write_text("".join(f"{index}.wav\n" for index in range(24)))
    (tmp_path / "text").write_text("".join("a " * n + "\n" for n in rng.integers(1, 20, 24)))
    settings = {"source": "speech", "batch_shapes": 2, "batch_tokens": 80, "max_length": 80}
    model = create_translator(vocabulary, **settings)
    corpus = Corpus.from_list(tmp_path / "list", tmp_path / "text")

    def read_batches(jit_compile):
        dataset = model.batches(corpus)
        model.compile(jit_compile=jit_compile)
        return list(dataset.repeat(2).as_numpy_iterator())

    def count_shapes(batches):
        return len({(batch["source"].shape, batch["target"].shape) for batch in batches})

    dynamic_batches, fixed_batches = read_batches(False), read_batches(True)
    assert count_shapes(dynamic_batches) > count_shapes(fixed_batches) == 2
    for first, second in zip(dynamic_batches, fixed_batches, strict=True):
        for side in ("source", "target"):
            np.testing.assert_array_equal(
                first[side][first[side] != 0], second[side][second[side] != 0]
            )


def test_token_store_without_usable_pairs_reports_drop_reasons(vocabulary):
    with pytest.raises(InputError, match=r"no pairs are left.*1 over 8 tokens"):
        TokenStore(Corpus.from_pairs([("x" * 30, "der")]), vocabulary, 8)
