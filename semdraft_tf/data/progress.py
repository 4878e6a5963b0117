"""Reports progress through a corpus on standard error: a bar on a terminal, or else plain lines."""

import time
from collections.abc import Generator, Iterable

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from semdraft_tf.data.text import Row

_LOG_INTERVAL_SECONDS = 15


def track_progress(
    rows: Iterable[Row],
    description: str,
    total: int | None = None,
    unit: str | None = None,
    update_interval: int = 50_000,
) -> Generator[Row]:
    """Yield `rows`, and report the progress after every `update_interval` rows.

    Args:
        rows: The rows to yield. Fewer than `update_interval` rows produce no output.
        description: The name of the operation, such as "Reading".
        total: The number of rows, if known.
        unit: The plural noun for the rows. The default is "pairs", or "sentences" for one side.
        update_interval: The number of rows between updates.
    """
    console = Console(stderr=True, highlight=False, markup=False)
    columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2)
    task, next_log_time = bar.add_task(description, total=total), 0.0
    try:
        for row_count, row in enumerate(rows, 1):
            if not row_count % update_interval:
                unit = unit or ("pairs" if len(row) > 1 else "sentences")
                status = f"{description}: {row_count:,}{f' of {total:,}' if total else ''} {unit}"
                if console.is_terminal or console.is_jupyter:
                    bar.update(task, completed=row_count, description=status)
                    bar.start()
                elif time.monotonic() >= next_log_time:
                    next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
                    console.print(status, soft_wrap=True)
            yield row
    finally:
        if bar.live.is_started:
            bar.stop()
