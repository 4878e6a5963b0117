"""The limits of the disk cache and of a model's engine cache."""

import gc
import random
import subprocess
import sys
import weakref

import pytest
from models import SMALL_SETTINGS

from semdraft_tf import InputError, Translator
from semdraft_tf.api.inference_mixin import MAX_ENGINES
from semdraft_tf.data.cache import Cache

ENTRY_BYTES = 200_000

LEASE_HOLDER_SCRIPT = """
import sys
from semdraft_tf.data.cache import Cache
cache = Cache(sys.argv[1])
cache.get_or_build("test", "leased", None)
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def limit_to_two_entries(monkeypatch):
    monkeypatch.setenv("SEMDRAFT_CACHE_SIZE_GB", str(2.5 * ENTRY_BYTES / 1e9))


def use_entry(cache, key, kind="test"):
    content = random.Random(0).randbytes(ENTRY_BYTES)
    return cache.get_or_build(
        kind, key, lambda directory: (directory / "data").write_bytes(content)
    )


def test_cache_evicts_least_recently_used_entry(tmp_path):
    entries = {key: use_entry(Cache(tmp_path), key) for key in "abac"}
    assert [key for key, entry in entries.items() if entry.exists()] == ["a", "c"]
    assert len(list(tmp_path.glob("*/lease-*"))) == 1


def test_cache_evicts_older_formats_and_keeps_unrelated_files(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("semdraft_tf.data.cache._FORMAT_VERSION", 0)
        old_entry = use_entry(Cache(tmp_path), "a")
    (unrelated := Cache(tmp_path).directory / "notes").mkdir()
    for key in "ab":
        use_entry(Cache(tmp_path), key)
    assert not old_entry.parent.exists()
    assert unrelated.exists()


def test_cache_keeps_entries_of_live_cache_objects_and_downloads(tmp_path):
    download, cache = use_entry(Cache(tmp_path), "a", "download"), Cache(tmp_path)
    entries = [use_entry(cache, key) for key in "abc"]
    use_entry(Cache(tmp_path), "d")
    assert all(entry.exists() for entry in (download, *entries))


def test_cache_keeps_entry_until_its_process_is_killed(tmp_path):
    leased_entry = use_entry(Cache(tmp_path), "leased")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", LEASE_HOLDER_SCRIPT, tmp_path], **pipes
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        for key in "abc":
            use_entry(Cache(tmp_path), key)
        assert leased_entry.exists()
        process.kill()
    use_entry(Cache(tmp_path), "d")
    assert not leased_entry.exists()


@pytest.mark.parametrize("value", ["big", "-1", "nan"])
def test_invalid_cache_size_raises_input_error(monkeypatch, value):
    monkeypatch.setenv("SEMDRAFT_CACHE_SIZE_GB", value)
    with pytest.raises(InputError, match="SEMDRAFT_CACHE_SIZE_GB"):
        Cache()


def test_model_frees_least_recently_used_engine(vocabulary):
    model = Translator.from_preset("tiny", vocabulary, **SMALL_SETTINGS)
    beams = range(1, MAX_ENGINES + 1)
    engines = {beam: weakref.ref(model.get_engine(beam=beam)) for beam in beams}
    assert model.get_engine(beam=1) is engines[1]()
    model.get_engine(beam=MAX_ENGINES + 1)
    assert [beam for beam, engine in engines.items() if engine() is None] == [2]


def test_evicted_engine_frees_its_traced_graph(vocabulary):
    model = Translator.from_preset("tiny", vocabulary, **SMALL_SETTINGS)
    graph = weakref.ref(model.get_engine().graph.translate.get_concrete_function().graph)
    for length_penalty in range(MAX_ENGINES):
        model.get_engine(length_penalty=length_penalty)
    gc.collect()
    assert graph() is None
