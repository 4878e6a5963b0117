"""The worker protocol: JSON Lines, with jobs on standard input and responses on standard output."""

import json
import sys
import time
from collections.abc import Callable


def serve_jobs(process_lines: Callable[..., list[str]]) -> None:
    """Respond to each job with the `output` of `process_lines` and the elapsed `seconds`.

    A job has `lines`, keyword `options`, and `unbatched`, which makes one call per line.
    """
    for job in map(json.loads, sys.stdin):
        batches = [[line] for line in job["lines"]] if job["unbatched"] else [job["lines"]]
        start_time = time.perf_counter()
        output = [text for batch in batches for text in process_lines(batch, **job["options"])]
        seconds = time.perf_counter() - start_time
        print(json.dumps({"seconds": seconds, "output": output}), flush=True)
