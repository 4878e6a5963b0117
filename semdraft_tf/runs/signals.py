"""Deferral of SIGINT and SIGTERM until a checkpoint is saved."""

import os
import signal
from types import FrameType
from typing import Self


class TrainingInterrupted(KeyboardInterrupt):
    """The signal `signal_number` stopped training, and a checkpoint was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


class DeferredSignals:
    """A context manager inside which SIGINT and SIGTERM only set `received_signal`.

    A second SIGINT raises `KeyboardInterrupt` immediately. An ignored signal stays ignored.
    """

    def __init__(self) -> None:
        self.received_signal: int | None = None

    def __enter__(self) -> Self:
        self._previous_handlers = {
            signal_number: signal.signal(signal_number, self._handle_signal)
            for signal_number in (signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(signal_number) != signal.SIG_IGN
        }
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        if self.received_signal == signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received_signal = signal_number
        # `logging` is not reentrant, and the signal may have interrupted a write.
        os.write(2, b"\nStopping once this step is saved\n")
