"""Overlaps the reading and the writing of cases with the network's work, in bounded memory."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse


def run_pipeline[Result](
    case_ids: Sequence[str],
    read: Callable[[str], Any],
    compute: Callable[[str, Any], Any],
    write: Callable[[str, Any], Result],
    readers: int = 1,
    writers: int = 1,
    known_faults: Sequence[str] = (),
) -> list[Result]:
    """Take each case through the three stages; only `compute` runs on the calling thread.

    A case that is refused does not hold up the others: all refusals are raised together at the end.
    """
    results, faults = [], list(known_faults)
    with ThreadPoolExecutor(readers) as reading, ThreadPoolExecutor(writers) as writing:
        ahead = deque(reading.submit(read, case_id) for case_id in case_ids[:readers])
        behind: deque[Future[Result]] = deque()
        for place, case_id in enumerate(case_ids):
            ahead.extend(reading.submit(read, later) for later in case_ids[place + readers :][:1])
            try:
                behind.append(writing.submit(write, case_id, compute(case_id, ahead.popleft().result())))
            except UmcfError as error:
                faults.append(str(error))
            if len(behind) > writers:
                results.append(behind.popleft().result())
        results += [future.result() for future in behind]
    refuse(faults)
    return results
