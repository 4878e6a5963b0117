"""Reads the translation datasets of tensorflow-datasets (TFDS)."""

import contextlib
import http.client
import itertools
import logging
import re
import sys
import textwrap
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils.lazy_imports_utils import promise

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.cache import Cache, hash_file
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.text import Row, normalize_text

logger = logging.getLogger(__name__)

_MAX_PROBED_HOSTS = 3
_PROBE_TIMEOUT_SECONDS = 5
_MAX_REASON_LENGTH = 500
_FEATURE_TYPES = tfds.features.Translation, tfds.features.TranslationVariableLanguages


class TfdsDataset:
    """Implements `Dataset` for a TFDS builder.

    TFDS prepares the dataset on first use, in $TFDS_DATA_DIR or ~/tensorflow_datasets.
    """

    def __init__(self, name: str, cache: Cache) -> None:
        self.name, self._cache = name, cache
        try:
            self._builder = tfds.builder(name)
        except (ValueError, TypeError, AssertionError) as error:
            reason = re.sub("(?s)Available datasets:.*?(?=Did you mean|$)", "", str(error))
            if "BuilderConfig" in reason:
                reason = (
                    "there is no such configuration. One name serves both directions, as in "
                    "--dataset wmt14_translate/de-en --languages en de"
                )
            reason = textwrap.shorten(reason, _MAX_REASON_LENGTH)
            raise InputError(f"--dataset {name}: {reason}") from None
        self._feature_prefix, feature = self._find_translation_feature()
        self._is_variable = isinstance(feature, tfds.features.TranslationVariableLanguages)
        self.languages: Sequence[str] = feature.languages or ()
        keys = self._builder.info.supervised_keys or ()
        self.default_languages: Sequence[str] = (
            keys if all(k in self.languages for k in keys) else ()
        )

    def _find_translation_feature(self) -> tuple[str, Any]:
        """Return the key prefix and the feature that contains the translations."""
        features = self._builder.info.features
        if isinstance(features, _FEATURE_TYPES):
            return "", features
        for key, feature in features.items() if hasattr(features, "items") else ():
            if isinstance(feature, _FEATURE_TYPES):
                return f"{key}/", feature
        raise InputError(f"{self.name} is not a translation dataset")

    def list_splits(self) -> list[str]:
        self._download_and_prepare()
        return list(map(str, self._builder.info.splits))

    def _download_and_prepare(self) -> None:
        if self._builder.data_path.exists() and self._builder.info.splits:
            return
        hint = (
            "If this machine is offline, prepare the dataset on another and copy it to "
            f"{self._builder.data_dir}, or point TFDS_DATA_DIR at it"
        )
        with self._cache.lock_entry("dataset", str(self._builder.data_dir)):
            self._builder = tfds.builder(self.name)  # another process may have prepared it since
            urls = () if self._builder.data_path.exists() else self._builder.url_infos or ()
            downloads = _track_downloads(self._builder, _are_hosts_unreachable(urls))
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    self._builder.download_and_prepare()
            except Exception as error:  # each builder runs its own code, which can raise anything
                reason = textwrap.shorten(str(error), _MAX_REASON_LENGTH) or type(error).__name__
                raise InputError(
                    f"cannot prepare {self.name}: {reason}. "
                    f"{self._describe_manual_downloads(downloads)}{hint}"
                ) from error

    def _describe_manual_downloads(self, downloads: Mapping[str, Any]) -> str:
        """Return a message with the manual download path of each file that failed to download."""
        manual_directory = self._builder.data_dir_root / "downloads" / "manual"
        url_infos = self._builder.url_infos or {}
        files = [
            f"{url} as {manual_directory / url_infos[url].filename}"
            for url, download in downloads.items()
            if download.is_rejected and url in url_infos and url_infos[url].filename
        ]
        return f"To supply files manually, save a copy of {'; '.join(files)}. " if files else ""

    def load_split(self, split: str, languages: Sequence[str]) -> Corpus:
        split_names = ", ".join(self.list_splits())
        try:
            shards = self._builder.info.splits[split].file_instructions
        except KeyError, ValueError, AssertionError:
            raise InputError(f"{self.name} has the splits {split_names}, not {split!r}") from None
        if self._builder.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
            raise InputError(f"{self.name} must be prepared as TFRecord, which is TFDS's default")

        def read_rows() -> Iterator[Row]:
            records = itertools.chain.from_iterable(map(_read_records, shards))
            for texts in map(self._parse_record, records):
                if all(language in texts for language in languages):
                    yield tuple(
                        normalize_text(texts[code].decode(errors="replace")) for code in languages
                    )

        def compute_identity() -> Any:
            return [list(languages), [(hash_file(s.filename), s.skip, s.take) for s in shards]]

        return Corpus(read_rows, None, compute_identity, len(languages))

    def _parse_record(self, record: bytes) -> dict[str, bytes]:
        """Return the texts of a serialized example, by language code."""
        features = tf.train.Example.FromString(record).features.feature

        def get_values(name: str) -> list[bytes]:
            return features[self._feature_prefix + name].bytes_list.value

        if self._is_variable:
            codes = map(bytes.decode, get_values("language"))
            return dict(zip(codes, get_values("translation"), strict=True))
        return {code: b"".join(get_values(code)) for code in self.languages}


def _read_records(shard: Any) -> Iterator[bytes]:
    """Read a shard without `tf.data`, since running an op fixes the thread and device settings."""
    level = tf.get_logger().level
    try:
        tf.get_logger().setLevel(logging.ERROR)  # hides a warning that recommends tf.data
        records = tf.compat.v1.io.tf_record_iterator(shard.filename)
        tf.get_logger().setLevel(level)
        yield from itertools.islice(records, shard.skip, shard.skip + shard.take)
    except tf.errors.OpError as error:
        raise InputError(f"cannot read {shard.filename}: {error.message}") from None


def _track_downloads(builder: Any, is_offline: bool) -> dict[str, Any]:
    """Return a dictionary that gains the URL and promise of each download that `builder` starts.

    TFDS's errors may name a redirect's target or only a host, and `url_infos` lists the files of
    every configuration. Cached and manual files start no download, so they also work offline.
    """
    downloads: dict[str, Any] = {}
    create_manager = builder._make_download_manager

    def create_tracking_manager(*args: Any, **kwargs: Any) -> Any:
        manager = create_manager(*args, **kwargs)
        start_download = manager._download

        def start_tracked_download(resource: Any) -> Any:
            downloads[resource.url] = (
                promise.Promise.reject(ConnectionError("its hosts are unreachable"))
                if is_offline
                else start_download(resource)
            )
            return downloads[resource.url]

        manager._download = start_tracked_download
        return manager

    builder._make_download_manager = create_tracking_manager
    return downloads


def _are_hosts_unreachable(urls: Iterable[str]) -> bool:
    """Return whether no probed host of `urls` responds. TFDS would retry for minutes instead."""
    url_by_host = {urllib.parse.urlsplit(url).netloc: url for url in urls if url.startswith("http")}
    for url in itertools.islice(url_by_host.values(), _MAX_PROBED_HOSTS):
        try:
            request = urllib.request.Request(url, method="HEAD")
            urllib.request.urlopen(request, timeout=_PROBE_TIMEOUT_SECONDS).close()
            return False
        except urllib.error.HTTPError as error:
            if error.code <= http.HTTPStatus.NOT_IMPLEMENTED:  # higher codes are proxy errors
                return False
        except OSError, http.client.HTTPException:
            continue
    return bool(url_by_host)
