"""The parent process of `nnUNetv2_train -num_gpus N`, which imports no trainer and only waits for its ranks."""

import multiprocessing
import os
import signal


def pass_on_stop_signals() -> None:
    """A scheduler signals the parent alone, and ends the job as soon as that has ended."""
    for name in ("SIGTERM", "SIGUSR1"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _outlive_the_ranks)


def _outlive_the_ranks(number: int, _frame: object) -> None:
    """Our trainers save before they end. Stock ones die at once, and so the parent does too, as without us."""
    ranks = multiprocessing.active_children()
    for rank in ranks:
        os.kill(rank.pid, number)  # type: ignore[arg-type]
    for rank in ranks:
        rank.join()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
