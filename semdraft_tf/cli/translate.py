"""Translate text, or a list of recordings or images, one output line per input line.

Examples:
  semdraft translate runs/ende < test.en > test.de
  semdraft translate runs/ende --n-best 4 < test.en
  semdraft translate runs/speech --input test.list

For speech or images, each line names a file. An unreadable file is reported, gets an empty
translation, and makes the exit status 1. Two targets are separated by a tab.
With --n-best, each row is: input line number, tab, score, tab, translation.
"""

import argparse
import functools
import logging
import os
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from semdraft_tf.cli.model_loader import ModelLoader, add_loader_arguments
from semdraft_tf.cli.options import TOP1_SEARCH_SETTINGS, add_encoding_flag, get_search_settings
from semdraft_tf.common.errors import InputError

logger = logging.getLogger(__name__)

CHUNK_LINES = 4000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_loader_arguments(parser, TOP1_SEARCH_SETTINGS | {"n_best"})
    parser.add_argument(
        "--input",
        type=Path,
        metavar="FILE",
        help="read FILE instead of standard input; media paths are relative to it",
    )
    add_encoding_flag(parser)


class LinePrefetcher:
    """Reads lines on a background thread, and yields all queued lines as one chunk.

    A file is translated in large batches, and an interactive line without waiting for more.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self._queue: queue.Queue[str | None] = queue.Queue(CHUNK_LINES)
        self._error: Exception | None = None
        threading.Thread(target=self._enqueue_lines, args=(lines,), daemon=True).start()

    def _enqueue_lines(self, lines: Iterable[str]) -> None:
        try:
            for line in lines:
                self._queue.put(line)
        except Exception as error:
            self._error = error
        self._queue.put(None)

    def __iter__(self) -> Iterator[list[str]]:
        is_finished = False
        while not is_finished:
            items = [self._queue.get() for _ in range(max(self._queue.qsize(), 1))]
            is_finished = items[-1] is None
            if chunk := [line for line in items if line is not None]:
                yield chunk
        if self._error:
            raise self._error


def _read_sources(options: argparse.Namespace, name: str, is_media: bool) -> Iterator[str]:
    from semdraft_tf.data.compressed_files import CHUNK_BYTES
    from semdraft_tf.data.file_options import FileOptions
    from semdraft_tf.data.media_files import read_media_paths, resolve_list_entry
    from semdraft_tf.data.text import decode_lines, read_raw_lines

    encoding = options.encoding or "utf-8"
    if options.input and is_media:
        return read_media_paths(options.input, FileOptions(encoding))
    if options.input:
        return read_raw_lines(options.input, encoding)
    # Not `sys.stdin`, since Python cannot exit while a thread is blocked on it.
    chunks = iter(functools.partial(os.read, sys.stdin.fileno(), CHUNK_BYTES), b"")
    lines = decode_lines(chunks, name, encoding)
    return (resolve_list_entry(line, Path()) for line in lines) if is_media else lines


def run_command(options: argparse.Namespace) -> None:
    search, loader = get_search_settings(options), ModelLoader(options)
    name = str(options.input or "standard input")
    chunks = LinePrefetcher(_read_sources(options, name, loader.config.model.reads_files))
    engine = loader.load().get_engine(**search)
    row_format = "{number}\t{score:.4f}\t{text}\n" if "n_best" in options else "{text}\n"
    line_count = error_count = 0
    for chunk in chunks:
        results, errors = engine.translate_with_errors(chunk)
        for number, path in enumerate(chunk, line_count + 1):
            if path in errors:
                logger.warning(f"{name}, line {number}: {path} {errors[path]}")
                error_count += 1
        rows = [
            row_format.format(
                number=number, score=score, text=text if isinstance(text, str) else "\t".join(text)
            )
            for number, hypotheses in enumerate(results, line_count + 1)
            for text, score in hypotheses
        ]
        sys.stdout.buffer.write("".join(rows).encode())
        sys.stdout.buffer.flush()
        line_count += len(chunk)
    if error_count:
        raise InputError(f"{error_count:,} of {line_count:,} files could not be translated")
