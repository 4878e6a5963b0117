"""Translate raw text with CTranslate2. Arguments: MODEL_DIRECTORY COMPUTE_TYPE [OPTIONS_JSON].

With OPTIONS_JSON, translate standard input once and exit. Otherwise serve jobs (`protocol.py`).
"""

import functools
import itertools
import json
import os
import sys

import ctranslate2
import sentencepiece

from benchmarks.workers.protocol import serve_jobs

model_directory, compute_type, *options_json = sys.argv[1:]
tokenizer = sentencepiece.SentencePieceProcessor(f"{model_directory}/vocabulary.model")


@functools.lru_cache(maxsize=1)
def load_translator(inter_threads: int, intra_threads: int) -> ctranslate2.Translator:
    threads = {"inter_threads": inter_threads, "intra_threads": intra_threads}
    return ctranslate2.Translator(model_directory, compute_type=compute_type, **threads)


def translate_lines(
    lines: list[str], threads: list[int], batch_size: int, beam: int = 4, force_length: bool = False
) -> list[str]:
    """Translate `lines` with `threads`, which is [inter_threads, intra_threads].

    With `force_length`, each output has semdraft-tf's maximum length for its source.
    """
    tokenizer_threads = 1 if len(lines) == 1 else os.cpu_count()
    sources = tokenizer.encode(lines, out_type=str, num_threads=tokenizer_threads)
    options = {"beam_size": beam, "length_penalty": 0.6, "max_batch_size": batch_size}
    run_search = functools.partial(load_translator(*threads).translate_batch, **options)
    if not force_length:
        return [tokenizer.decode(result.hypotheses[0]) for result in run_search(sources)]
    pending: dict[int, ctranslate2.AsyncTranslationResult] = {}
    longest_first = sorted(range(len(sources)), key=lambda row: -len(sources[row]))
    for length, group in itertools.groupby(longest_first, key=lambda row: len(sources[row])):
        rows, output_length = list(group), 2 * (length + 1) + 9
        limits = {"min_decoding_length": output_length, "max_decoding_length": output_length}
        results = run_search([sources[row] for row in rows], asynchronous=True, **limits)
        pending.update(zip(rows, results, strict=True))
    return [tokenizer.decode(pending[row].result().hypotheses[0]) for row in range(len(sources))]


if options_json:
    print(*translate_lines(sys.stdin.read().splitlines(), **json.loads(options_json[0])), sep="\n")
else:
    serve_jobs(translate_lines)
