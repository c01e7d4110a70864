"""Stopping in good order when a scheduler, or Ctrl-C, asks for it."""

import ctypes
import multiprocessing
import os
import signal
import threading
from multiprocessing.util import Finalize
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


class WorkerSignals:
    """A loader's `worker_init_fn`. A scheduler signals every process of a job, but workers must outlive the last save.

    They heed a signal only once the trainer's process is ending, which waits for them after its own SIGTERM.
    """

    def __init__(self) -> None:
        self._trainer_ends = multiprocessing.RawValue(ctypes.c_bool)
        Finalize(None, setattr, (self._trainer_ends, "value", True), exitpriority=0)  # atexit misses DDP's ranks

    def __call__(self, _worker: int) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._receive)

    def _receive(self, _number: int, _frame: object) -> None:
        if self._trainer_ends.value:
            os._exit(0)
