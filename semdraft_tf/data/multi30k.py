"""Multi30k (Elliott et al. 2016), from its public repository. For non-commercial research."""

import hashlib
import http.client
import logging
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.file_options import FileOptions

logger = logging.getLogger(__name__)

BASE_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
SHA256_CHECKSUMS = {
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.fr": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.fr": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.fr": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
    "test_2017_flickr.en": "76a444ee25172e72695cddb13ae4a3bda59430617be88e0bb46b60504f054074",
    "test_2017_flickr.de": "a2c89666db00c495cd8513b9d708d5a3acc205d7de312ef2bf5fb7ebc1540aee",
    "test_2017_flickr.fr": "3ba671ceb2299f3304ffafefea7a833d08632fbaf0ba18546f8a2ec2391af496",
    "test_2017_mscoco.en": "aab300bfb4427697987e02cd0aacd44bfe8aa50456231b6474c08038bbed2b58",
    "test_2017_mscoco.de": "799e4854c25d601cb6cb6be29eabe5667734c61ace2f495e03e429031a0bc338",
    "test_2017_mscoco.fr": "754f3072ba9f124569ba5258b32730fc1d214bbf8e0c6dfb2b74401676220db0",
    "test_2018_flickr.en": "ef4f4844037d4c5dea75c9a8ed5fd78905967a26f67c255e230cc9780032654d",
    "test_2018_flickr.de": "ddd0130c7d97482dc5197a02141dae8dd79f20f03586c480d675c09a32daf608",
    "test_2018_flickr.fr": "fb2b83fcceb937a4f7e3e93c1c51c22aba92f1e342391e6b5ba392b16a920501",
}
_SPLIT_STEMS = {"train": "train", "validation": "val", "test": "test_2016_flickr"}
_SPLIT_STEMS |= {x: x for x in ("test_2017_flickr", "test_2017_mscoco", "test_2018_flickr")}
_MAX_DOWNLOAD_BYTES = 1_000_000  # the largest file has 637,044
_TIMEOUT_SECONDS = 10


class Multi30k:
    """Implements `Dataset`. Each file is downloaded into `cache` on first use."""

    name = "multi30k"
    languages: Sequence[str] = ("en", "de", "fr")
    default_languages: Sequence[str] = ("en", "de")

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def list_splits(self) -> list[str]:
        return list(_SPLIT_STEMS)

    def load_split(self, split: str, languages: Sequence[str]) -> Corpus:
        if split not in _SPLIT_STEMS:
            raise InputError(f"multi30k has the splits {', '.join(_SPLIT_STEMS)}, not {split!r}")
        paths = [self._fetch_file(f"{_SPLIT_STEMS[split]}.{language}") for language in languages]
        return Corpus.open_files(paths, FileOptions())

    def _fetch_file(self, stem: str) -> Path:
        name, checksum = f"{stem}.gz", SHA256_CHECKSUMS[stem]

        def build_entry(directory: Path) -> None:
            (directory / name).write_bytes(_download_file(f"{BASE_URL}/{name}", checksum))

        return self._cache.get_or_build("download", [name, checksum], build_entry) / name


def _download_file(url: str, checksum: str) -> bytes:
    logger.info(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"cannot download {url} ({getattr(error, 'reason', error)}). If this machine is "
            "offline, copy the files here and pass their paths instead of --dataset"
        ) from None
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{url} has the wrong SHA-256 checksum, so the download was discarded")
    return content
