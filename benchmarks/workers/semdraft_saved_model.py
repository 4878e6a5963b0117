"""Serve jobs from a default session, as TF Serving runs an export. Argument: EXPORT_DIRECTORY."""

import sys
from pathlib import Path

from benchmarks.workers.protocol import serve_jobs
from semdraft_tf.export.session import ExportSession

session = ExportSession(Path(sys.argv[1]))


def translate_lines(lines: list[str]) -> list[str]:
    (input_name,) = session.list_inputs("serving_default")
    rows = lines if input_name == "text" else [Path(path).read_bytes() for path in lines]
    outputs = session.run("serving_default", {input_name: rows})
    return [text.decode() for text in outputs["translation"]]


serve_jobs(translate_lines)
