"""Shares many small jobs among torch's threads, whole jobs at a time.

Left to torch, each of thousands of small operations would end at an OpenMP barrier, and on a busy machine each
barrier waits for the scheduler.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


@functools.lru_cache(maxsize=4)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Threads in which torch runs serially. `process` is in the key because a fork inherits no threads."""
    all_started = threading.Barrier(threads)

    def become_serial(_: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would overwrite the setting below
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="tuned-layers")
    list(pool.map(become_serial, range(threads)))
    torch.set_num_threads(threads)  # the calls above also changed the default for threads yet to start
    return pool


def share[Job, Result](work: Callable[[Sequence[Job]], Result], jobs: Sequence[Job]) -> list[Result]:
    """Calls `work`, without autograd, on each thread's share of the jobs. Shares are fixed, so results repeat."""
    threads = torch.get_num_threads()
    work = torch.inference_mode()(work)
    if threads == 1 or len(jobs) < 2 * threads:
        return [work(jobs)]
    return list(_pool(threads, os.getpid()).map(work, [jobs[start::threads] for start in range(threads)]))
