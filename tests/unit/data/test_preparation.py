"""Data preparation and its cache."""

import logging
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from files import write_corpus

from semdraft_tf import Config, Corpus, InputError, Vocabulary, demo_corpus
from semdraft_tf.data.batches import Batches
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.preparation import prepare_data
from semdraft_tf.data.progress import track_progress

CONFIG = Config.from_preset("tiny", vocabulary_size=400, batch_tokens=400)
CORPUS = demo_corpus("valid")


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def files(tmp_path):
    return write_corpus(tmp_path, CORPUS)


def prepare_files(files, cache, config=CONFIG, **options):
    return prepare_data(config, Corpus.open_files(files, FileOptions()), cache=cache, **options)


def read_token_ids(batches):
    return [
        {side: rows.tolist() for side, rows in batch.items()} for batch in batches.iterate_epoch(0)
    ]


def get_contents(data):
    return (
        data.fingerprints,
        data.vocabulary.proto,
        read_token_ids(data.batches),
        list(data.validation_corpus),
    )


def test_prepared_data_equals_uncached_individual_steps(files, cache):
    held_out = CORPUS.select_held_out(11)
    training = CORPUS.exclude_rows(held_out)
    vocabulary = Vocabulary.train(training, 400)
    fingerprints = {"training": training.compute_digest(), "validation": held_out.compute_digest()}
    expected = (
        fingerprints,
        vocabulary.proto,
        read_token_ids(Batches(training, vocabulary, CONFIG)),
        list(held_out),
    )
    assert get_contents(prepare_files(files, cache)) == expected


def test_corpus_is_parsed_once_across_runs(cache, monkeypatch):
    passes = []

    def create_corpus():
        return Corpus(lambda: passes.append(1) or CORPUS, get_cache_key=lambda: "the same bytes")

    first = prepare_data(CONFIG, create_corpus(), cache=cache)
    monkeypatch.delattr("sentencepiece.SentencePieceTrainer")
    for vocabulary in (None, first.vocabulary):
        assert get_contents(
            prepare_data(CONFIG, create_corpus(), None, vocabulary, cache=cache)
        ) == get_contents(first)
    assert len(passes) == 1


def test_file_change_with_same_size_and_mtime_invalidates_cache(files, cache):
    before, file_stat = prepare_files(files, cache), files[1].stat()
    files[1].write_bytes(files[1].read_bytes().replace(b"Hund", b"Mund"))
    os.utime(files[1], ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    after = prepare_files(files, cache, vocabulary=before.vocabulary)
    assert after.fingerprints != before.fingerprints
    assert read_token_ids(after.batches) != read_token_ids(before.batches)


@pytest.mark.parametrize("change", [{"vocabulary_size": 380}, {"max_words": 8}, {"max_length": 20}])
def test_changed_setting_uses_separate_cache_entry(files, cache, tmp_path, change):
    before, config = get_contents(prepare_files(files, cache)), CONFIG.replace(**change)
    uncached = get_contents(prepare_files(files, Cache(tmp_path / "fresh"), config))
    assert get_contents(prepare_files(files, cache, config)) == uncached != before


def test_corpus_that_changes_during_read_is_not_cached(cache):
    versions = iter(range(9))
    with pytest.raises(InputError, match="changed while"):
        prepare_data(
            CONFIG, Corpus(lambda: CORPUS, get_cache_key=lambda: next(versions)), cache=cache
        )
    assert not list(cache.directory.glob("*/entry"))


def test_corrupt_cache_file_is_rebuilt(files, cache):
    expected = get_contents(prepare_files(files, cache))
    cached_files = list(cache.directory.glob("*/entry/*"))
    assert cached_files
    for file in cached_files:
        content = file.read_bytes()
        file.write_bytes(bytes([content[0] ^ 1]) + content[1:])
        assert get_contents(prepare_files(files, cache)) == expected
        assert file.read_bytes() == content


def test_drop_counts_and_vocabulary_warning_are_logged_on_cache_hit(cache, caplog):
    caplog.set_level(logging.INFO, "semdraft_tf")
    corpus = Corpus.from_pairs([*CORPUS, ("", "Ja."), ("a " * 51, "b"), ("x" * 900_000, "y")])
    for _ in range(2):
        caplog.clear()
        prepare_data(CONFIG.replace(vocabulary_size=5000), corpus, CORPUS, cache=cache)
        assert "yields only" in caplog.text
        assert (
            "Training data: read 203 pairs, dropped 1 with an empty side, dropped 1 over 50 words, "
            "dropped 1 over 128 tokens"
        ) in caplog.text


BLOCKED_WRITER_SCRIPT = """
import sys
from semdraft_tf.data.cache import Cache
def build_entry(directory):
    (directory / "partial").write_text("partial")
    print("writing", flush=True)
    sys.stdin.read()
Cache(sys.argv[1]).get_or_build("test", 1, build_entry)
"""


def test_concurrent_writers_build_entry_once_after_writer_is_killed(cache):
    builds = []

    def build_entry(directory):
        builds.append((directory / "complete").write_text("complete"))

    command = [sys.executable, "-c", BLOCKED_WRITER_SCRIPT, cache.directory.parent]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, **pipes) as writer:
        writer.stdout.readline()
        futures = [pool.submit(cache.get_or_build, "test", 1, build_entry) for _ in range(4)]
        writer.kill()
    assert [(future.result() / "complete").read_text() for future in futures] == ["complete"] * 4
    assert len(builds) == 1
    assert not list(cache.directory.rglob("partial"))


def test_cache_directory_is_private_under_shared_root(tmp_path):
    tmp_path.chmod(0o777)
    assert Cache(tmp_path).directory.stat().st_mode & 0o777 == 0o700


def test_unusable_cache_root_raises_if_explicit_and_warns_if_default(files, monkeypatch, caplog):
    with pytest.raises(InputError, match="--cache"):
        prepare_files(files, Cache(files[0]))
    monkeypatch.delenv("SEMDRAFT_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(files[0]))
    assert read_token_ids(prepare_files(files, Cache()).batches)
    assert "Using a temporary directory" in caplog.text


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_bar_on_terminal_and_plain_lines_otherwise(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    assert len(list(track_progress([("a", "b")] * 60_000, "Reading", 60_000))) == 60_000
    output = capsys.readouterr().err
    assert "Reading: 50,000 of 60,000 pairs" in output
    assert bool(re.search("[\r\x1b]", output)) == terminal
