"""Training progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import datetime
import statistics
import time
from collections import deque
from typing import Any

import keras
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 15
_SPEED_WINDOW = 100
_STEPS_BEFORE_SPEED = 3
_FORMATS = {"kl": "KL {:.2f}", "masked_nll": "masked NLL {:.2f}"}
_VALIDATION_FORMATS = {"val_perplexity": "perplexity {:.2f}", "val_bleu": "BLEU {:.2f}"}


def _format_metrics(formats: dict[str, str], logs: dict[str, Any]) -> list[str]:
    return [template.format(logs[name]) for name, template in formats.items() if name in logs]


def format_validation_line(step: int, logs: dict[str, Any]) -> str | None:
    metrics = _format_metrics(_VALIDATION_FORMATS, logs)
    return f"step {step}  validation {'  '.join(metrics)}" if metrics else None


class TrainingProgress(keras.callbacks.Callback):
    """Shows target tokens per second, the remaining time, and the epoch's mean of each loss.

    Use it with `fit(..., verbose=0)`. It logs each epoch's `tokens_per_second`, without padding.

    Args:
        last_step: The step at which training will end. By default, the last step of this `fit`.
    """

    def __init__(self, last_step: int | None = None) -> None:
        super().__init__()
        self._configured_last_step = last_step
        self._console = Console(stderr=True, highlight=False, markup=False)
        self._is_interactive = self._console.is_terminal or self._console.is_jupyter
        self._bar = Progress(
            BarColumn(bar_width=None),
            TextColumn("{task.description}"),
            console=self._console,
            disable=not self._is_interactive,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("starting")

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._step = self.model.steps_taken
        step_count = self.params["epochs"] * (self.params["steps"] or 0)
        self._last_step = self._configured_last_step or self._step + step_count
        self._recent_steps: deque[tuple[float, float]] = deque(maxlen=_SPEED_WINDOW)
        self._next_line_time = 0.0
        self._bar.update(self._task, total=self._last_step, completed=self._step)
        if self._is_interactive:
            self._bar.start()

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._epoch_tokens = 0.0
        self._last_time = self._epoch_start = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        now = time.monotonic()
        self._step = self.model.steps_taken
        self._recent_steps.append((now - self._last_time, logs["tokens"] - self._epoch_tokens))
        self._last_time, self._epoch_tokens = now, logs["tokens"]
        if self._is_interactive:
            self._bar.update(
                self._task, completed=self._step, description=self._format_status(logs)
            )
        elif now >= self._next_line_time or self._step == self._last_step:
            self._next_line_time = now + _SECONDS_BETWEEN_LINES
            self._console.print(self._format_status(logs), soft_wrap=True)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        logs["tokens_per_second"] = self._epoch_tokens / (self._last_time - self._epoch_start)
        if line := format_validation_line(self._step, logs):
            self._console.print(line, soft_wrap=True)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _format_status(self, logs: dict[str, Any]) -> str:
        parts = [f"step {self._step}/{self._last_step}"]
        if len(self._recent_steps) >= _STEPS_BEFORE_SPEED:
            durations, counts = zip(*self._recent_steps, strict=True)
            seconds = statistics.median(durations)  # a mean would count compiling
            left = datetime.timedelta(seconds=round(max(self._last_step - self._step, 0) * seconds))
            parts += [f"{statistics.mean(counts) / seconds:,.0f} tok/s", f"{left} left"]
        names = ["loss", *self.model.objective.loss_terms]
        formats = {name: _FORMATS.get(name, name + " {:.3f}") for name in names}
        return "  ".join(parts + _format_metrics(formats, logs))
