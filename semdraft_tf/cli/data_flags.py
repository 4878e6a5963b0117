"""The command-line flags that select corpora and set their reader options."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from semdraft_tf.cli.options import add_encoding_flag
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.extras import check_extra
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.data.file_options import FORMATS, QUOTINGS, FileOptions

if TYPE_CHECKING:
    from semdraft_tf.data.corpus import Corpus


def add_data_flags(parser: argparse.ArgumentParser, flags: dict[str, str], split: str) -> None:
    """Add the data flags, which default to None. `flags` maps each file flag to its help."""
    data = parser.add_argument_group("data")
    for flag, help_text in flags.items():
        data.add_argument(flag, nargs="+", action="append", metavar="FILE", help=help_text)
    data.add_argument(
        "--dataset",
        metavar="NAME",
        help="multi30k, or a translation set of tensorflow-datasets such as wmt14_translate/de-en",
    )
    data.add_argument("--split", metavar="NAME", help=f"the split of --dataset [{split}]")
    data.add_argument(
        "--languages",
        nargs="+",
        metavar="CODE",
        help="the source language, then each target language, of a dataset or a file",
    )
    data.add_argument(
        "--cache",
        metavar="DIRECTORY",
        help="for downloads, tokens and features [$SEMDRAFT_CACHE, or ~/.cache/semdraft-tf]",
    )

    files = parser.add_argument_group("reader options [inferred from the file]")
    add_encoding_flag(files)
    files.add_argument("--format", choices=FORMATS, help="overrides the file name's suffix")
    files.add_argument(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="the source and target columns or JSON keys: names, or numbers from 1",
    )
    files.add_argument("--header-line", type=int, metavar="N", help="the header's line; 0 for none")
    files.add_argument("--delimiter", metavar="CHAR", help="the character between columns")
    files.add_argument("--quoting", choices=QUOTINGS, help="whether quotes wrap cells, or are text")
    files.add_argument("--sheets", nargs="+", metavar="NAME", help="a spreadsheet's sheets to read")
    files.add_argument(
        "--skip-bad-rows",
        action=argparse.BooleanOptionalAction,
        help="skip and count rows with a wrong cell count or invalid JSON, instead of failing",
    )


def check_split(options: argparse.Namespace) -> None:
    if options.split and not options.dataset:
        raise InputError("--split goes with --dataset")


def check_source(options: argparse.Namespace, model_config: ModelConfig, files: object) -> None:
    """Check that a speech or image model has input files and its optional dependencies."""
    if model_config.reads_files and (options.dataset or not files):
        raise InputError(f"--source {model_config.source} requires a manifest, or LIST TGT files")
    check_extra(model_config)


def get_file_options(options: argparse.Namespace) -> FileOptions:
    flags = {field.name: getattr(options, field.name) for field in dataclasses.fields(FileOptions)}
    return FileOptions(**{name: value for name, value in flags.items() if value is not None})


def count_media_texts(paths: list[str], options: argparse.Namespace) -> int:
    """Return the number of texts per media file, or 0 for a manifest without --columns."""
    from semdraft_tf.data.media_files import is_manifest

    if len(paths) > 1 and not is_manifest(paths[0], get_file_options(options)):
        return len(paths) - 1
    return len((options.columns or [])[1:])


def open_corpora(
    groups: list[list[str]] | None,
    options: argparse.Namespace,
    media_targets: int = 0,
    aligned: bool = False,
) -> list["Corpus"]:
    """Return a corpus for each occurrence of a file flag.

    If `media_targets` is nonzero, SRC is a list or a manifest of media files with that many
    targets. `aligned` is as in `Corpus.open_files`.
    """
    from semdraft_tf.data.corpus import Corpus
    from semdraft_tf.data.media_files import read_media_rows

    file_options = get_file_options(options)
    if not media_targets:
        return [Corpus.open_files(paths, file_options, aligned) for paths in groups or ()]
    results = (read_media_rows(paths, media_targets, file_options) for paths in groups or ())
    return [
        Corpus.from_media_rows([row for row in rows if row or aligned], files, media_targets)
        for rows, files in results
    ]
