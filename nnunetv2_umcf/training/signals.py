"""Stopping in good order when a scheduler, or Ctrl-C, asks for it."""

import signal
import threading
from typing import Any

import torch
from torch import distributed

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1", "SIGINT") if hasattr(signal, name)]


class StopRequest:
    """While entered, notes a stop signal instead of dying of it."""

    def __enter__(self) -> "StopRequest":
        self._number = 0
        # Over gloo, so that the ranks agree on the host and no one waits for a GPU.
        self._ranks: Any = distributed.new_group(backend="gloo") if distributed.is_initialized() else None
        numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
        self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _frame: Any) -> None:
        if number == self._number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self._number = number

    def received(self) -> int:
        """The number of the signal that any rank has had, or 0. All ranks must ask together."""
        if self._ranks is None:
            return self._number
        number = torch.tensor(self._number)
        distributed.all_reduce(number, distributed.ReduceOp.MAX, group=self._ranks)
        return int(number)
