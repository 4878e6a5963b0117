"""Opens public datasets by name: Multi30k and the translation datasets of TFDS."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from semdraft_tf.common.errors import InputError
from semdraft_tf.common.startup import import_tensorflow
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.multi30k import Multi30k


class Dataset(Protocol):
    """A public parallel dataset with named splits.

    Attributes:
        name: The value of `--dataset`.
        languages: All language codes, or empty if the dataset does not list them.
        default_languages: The default source and target, or empty if there is no default.
    """

    name: str
    languages: Sequence[str]
    default_languages: Sequence[str]

    def list_splits(self) -> list[str]:
        """Return the names of the splits."""

    def load_split(self, split: str, languages: Sequence[str]) -> Corpus:
        """Return `split` with one side for each of `languages`, downloading it if necessary."""


def open_dataset(name: str, cache: Cache) -> Dataset:
    """Return the dataset called `name`. Every name except "multi30k" imports TensorFlow."""
    if name.lower() == Multi30k.name:
        return Multi30k(cache)
    import_tensorflow()
    from semdraft_tf.data.tfds_dataset import TfdsDataset

    return TfdsDataset(name, cache)


def resolve_languages(dataset: Dataset, languages: Sequence[str]) -> Sequence[str]:
    """Return `languages`, or the dataset's default. Raise InputError if they are unavailable."""
    selected = FileOptions(languages=languages).languages or dataset.default_languages
    if not selected or (dataset.languages and not set(selected) <= set(dataset.languages)):
        available = ", ".join(dataset.languages) or "many"
        raise InputError(f"give --languages SRC TGT; {dataset.name} has {available}")
    return selected


def load_validation_corpus(dataset: Dataset, languages: Sequence[str]) -> Corpus | None:
    """Return the split "validation" or "dev", or None if the dataset has neither."""
    splits = [split for split in dataset.list_splits() if split in ("validation", "dev")]
    return dataset.load_split(splits[0], languages) if splits else None


def dataset_corpus(
    name: str, split: str = "train", languages: Sequence[str] = (), cache: str | Path | None = None
) -> Corpus:
    """Load a split of a public dataset, which is downloaded on first use.

    Args:
        name: "multi30k", or a translation dataset of tensorflow-datasets (TFDS), such as
            "wmt14_translate/de-en".
        split: The name of the split. TFDS also accepts a slice, such as "test[:100]".
        languages: The language codes of the source and the targets. The default is the dataset's
            own direction.
        cache: The cache directory for Multi30k's files. The default is $SEMDRAFT_CACHE or the
            user's cache directory. TFDS stores its files in $TFDS_DATA_DIR.

    Returns:
        A corpus with one side for each language.

    Raises:
        InputError: The dataset, the split or a language does not exist, or the download fails.
    """
    dataset = open_dataset(name, Cache(cache))
    return dataset.load_split(split, resolve_languages(dataset, languages))
