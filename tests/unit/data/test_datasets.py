"""`--dataset`, with synthetic files from a loopback server and locally prepared TFDS datasets."""

import functools
import gzip
import hashlib
import http.server
import json
import os
import re
import socket
import threading
import types

import pytest
import tensorflow_datasets as tfds
from models import SMALL_SETTINGS
from processes import get_stdout, run_semdraft

from semdraft_tf import InputError, dataset_corpus, demo_corpus
from semdraft_tf.data import multi30k

PAIRS = list(demo_corpus("test"))
SPLITS = {"train": PAIRS[:200], "validation": PAIRS[200:205], "test": PAIRS[205:212]}
WMT = "wmt14_translate/de-en"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Route other hosts through a proxy that refuses connections, also in child processes."""
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("urllib.request._opener", None)  # it caches the proxy settings
        yield


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `tmp_path` as Multi30k's repository."""
    for language, column in zip(("en", "de"), zip(*SPLITS["train"], strict=True), strict=True):
        compressed = gzip.compress("\n".join(column).encode())
        (tmp_path / f"train.{language}.gz").write_bytes(compressed)
        monkeypatch.setitem(
            multi30k.SHA256_CHECKSUMS, f"train.{language}", hashlib.sha256(compressed).hexdigest()
        )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(multi30k, "BASE_URL", f"http://127.0.0.1:{http_server.server_port}")
        monkeypatch.setenv("SEMDRAFT_CACHE", str(tmp_path / "cache"))
        yield http_server
        http_server.shutdown()


def stop_server(server):
    server.shutdown()
    server.server_close()


def test_multi30k_is_downloaded_once_for_both_directions(server):
    assert list(dataset_corpus("multi30k")) == SPLITS["train"]
    stop_server(server)
    backward = dataset_corpus("multi30k", languages=("de", "en"))
    assert [pair[::-1] for pair in backward] == SPLITS["train"]
    with pytest.raises(InputError, match=r"cannot download .*val\.en\.gz.*offline"):
        dataset_corpus("multi30k", "validation")


def test_multi30k_download_with_wrong_checksum_is_not_cached(server, tmp_path):
    (tmp_path / "train.de.gz").write_bytes(gzip.compress(b"Falsch.\n" * 200))
    with pytest.raises(InputError, match=r"train\.de\.gz .*wrong SHA-256"):
        dataset_corpus("multi30k")
    assert not list((tmp_path / "cache").rglob("train.de.gz"))


@pytest.fixture(scope="module")
def wmt():
    """Prepare TFDS's WMT14 builder with synthetic pairs."""
    builder = tfds.builder(WMT)
    examples = {
        split: [(index, {"en": en, "de": de}) for index, (en, de) in enumerate(pairs)]
        for split, pairs in SPLITS.items()
    }
    builder._split_generators = lambda dl_manager: examples
    builder.download_and_prepare()


def test_tfds_dataset_supports_both_directions_and_split_slices(wmt):
    forward, default_direction = (
        dataset_corpus(WMT, "test", ("en", "de")),
        dataset_corpus(WMT, "test"),
    )
    assert (
        sorted(forward)
        == sorted(pair[::-1] for pair in default_direction)
        == sorted(SPLITS["test"])
    )
    assert forward.get_cache_key() != default_direction.get_cache_key()
    assert list(dataset_corpus(WMT, "test[2:5]")) == list(default_direction)[2:5]


def test_tfds_dataset_with_variable_languages_yields_only_requested_pairs(server):
    class LoopbackTalks(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            texts = tfds.features.TranslationVariableLanguages(["de", "en", "fr"])
            features = tfds.features.FeaturesDict({"translations": texts})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            files = dl_manager.download([f"{multi30k.BASE_URL}/train.{x}.gz" for x in ("en", "de")])
            return {"train": self._generate_examples(files)}

        def _generate_examples(self, files):
            columns = [gzip.decompress(file.read_bytes()).decode().split("\n") for file in files]
            for index, (en, de) in enumerate(zip(*columns, strict=True)):
                yield index, {"translations": {"en": en, "de" if index < 50 else "fr": de}}

    with pytest.raises(InputError, match="give --languages"):
        dataset_corpus("loopback_talks")
    assert sorted(dataset_corpus("loopback_talks", "train", ("en", "de"))) == sorted(PAIRS[:50])


def test_failed_tfds_download_names_the_manual_file_that_replaces_it(server, tmp_path, monkeypatch):
    content, url = b"A dog.\tEin Hund.", f"{multi30k.BASE_URL}/download.php?f=missing"
    url_info = tfds.download.checksums.UrlInfo(
        len(content), hashlib.sha256(content).hexdigest(), "en-de.tsv"
    )

    class MissingFile(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        url_infos = types.MappingProxyType({url: url_info})

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.Translation(["de", "en"])
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(dl_manager.download(url))}

        def _generate_examples(self, file):
            yield 0, dict(zip(("en", "de"), file.read_text().split("\t"), strict=True))

    monkeypatch.setattr(tfds, "builder", lambda name: MissingFile(data_dir=tmp_path))
    manual_file = tmp_path / "downloads" / "manual" / "en-de.tsv"
    with pytest.raises(InputError, match=re.escape(f"{url} as {manual_file}")):
        dataset_corpus("missing_file", "train", ("en", "de"))
    stop_server(server)
    manual_file.parent.mkdir(parents=True)
    manual_file.write_bytes(content)
    assert list(dataset_corpus("missing_file", "train", ("en", "de"))) == [("A dog.", "Ein Hund.")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["wmt16_translate/ro-en"],
            r"hosts are unreachable.*downloads/manual/en-ro\.tmx\.gz.*offline.*TFDS_DATA_DIR",
        ),
        (["wmt14_translate/fr-en"], "hosts are unreachable"),
        (["wmt14_translat/de-en"], "not found.*Did you mean.*wmt14_translate"),
        (["wmt14_translate/en-de"], "One name serves both directions"),
        (["mnist"], "not a translation dataset"),
        ([WMT, "dev"], "has the splits train, validation, test"),
        ([WMT, "test", ("en", "fr")], "has de, en"),
        (["multi30k", "dev"], "has the splits train, validation, test"),
        (["multi30k", "test", ("en", "en")], "distinct source and target"),
    ],
)
def test_unavailable_dataset_raises_single_line_error(wmt, arguments, message):
    with pytest.raises(InputError, match=message) as raised:
        dataset_corpus(*arguments)
    assert "\n" not in str(raised.value)


@pytest.mark.slow
def test_evaluate_on_dataset_uses_training_direction(wmt, tmp_path):
    """Also checks that --train on the command line overrides the config file's value."""
    (tmp_path / "more.csv").write_text("de,en\nEin Hund.,A dog.\nEine Kuh.,\n")
    settings = SMALL_SETTINGS | {"dataset": WMT, "languages": ["en", "de"]}
    settings |= {"train": [["missing.tsv"]], "vocabulary_size": 400, "batch_shapes": 1, "steps": 1}
    (tmp_path / "run.yaml").write_text(json.dumps(settings))
    flags = ["--config", "run.yaml", "--train", "more.csv", "--train", "more.csv", "--out", "run"]
    training = run_semdraft("train", *flags, cwd=tmp_path)
    assert get_stdout(training) == ""
    assert b"Training data: read 204 pairs, dropped 2 with an empty side" in training.stderr
    assert b"Validation data: read 5 pairs" in training.stderr

    scoring = run_semdraft("evaluate", "run", "--dataset", WMT, "--json", cwd=tmp_path)
    metrics = json.loads(get_stdout(scoring))
    assert metrics["sentences"] == 7
    assert "moses-de" in metrics["tokenised_bleu_signature"]
