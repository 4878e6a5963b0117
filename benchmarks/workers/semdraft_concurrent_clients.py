"""Send concurrent requests to one session. Arguments: EXPORT_DIRECTORY CONFIG_PROTO_TEXT."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format

from benchmarks.workers.protocol import serve_jobs
from semdraft_tf.export.session import ExportSession

session_config = text_format.Parse(sys.argv[2], tf.compat.v1.ConfigProto())
session = ExportSession(Path(sys.argv[1]), session_config)


def measure_latency(texts: list[str]) -> str:
    start_time = time.perf_counter()
    session.run("serving_default", {"text": texts}, timeout_seconds=30)
    return str(time.perf_counter() - start_time)


def measure_latencies(lines: list[str], client_count: int, request_size: int) -> list[str]:
    """Return each request's latency in seconds. Each client has one request in flight."""
    requests = [lines[start : start + request_size] for start in range(0, len(lines), request_size)]
    with ThreadPoolExecutor(client_count) as pool:
        return list(pool.map(measure_latency, requests))


serve_jobs(measure_latencies)
