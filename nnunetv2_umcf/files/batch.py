"""Working through many cases so that one run reports every fault."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from nnunetv2_umcf.errors import UmcfError

# Each thread holds a whole case in memory, and beyond this many the disk is the limit.
MAX_THREADS = 8


def available_cpus() -> int:
    """The CPUs that this job was given. Without task affinity, SLURM says so in a variable only."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, int(os.environ.get("SLURM_CPUS_PER_TASK", cpus)))


def refuse(faults: Sequence[str]) -> None:
    """Raise one error that lists all `faults`, if there are any."""
    if len(faults) == 1:
        raise UmcfError(faults[0])
    if faults:
        raise UmcfError("\n  - ".join([f"{len(faults)} faults:", *faults]))


def try_cases[Result](
    work: Callable[[str], Result], case_ids: Iterable[str], activity: str
) -> tuple[dict[str, Result], list[str]]:
    """Run `work` for each case, on threads, and return the results and the faults. Long runs show progress."""
    results, faults = {}, []

    def attempt(case_id: str) -> Result | UmcfError:
        try:
            return work(case_id)
        except UmcfError as error:
            # A new error, because the traceback of this one would hold on to the case's arrays.
            return UmcfError(f"Case {case_id}: {error}")

    ids = list(case_ids)
    pool = ThreadPoolExecutor(min(available_cpus(), MAX_THREADS))
    try:
        outcomes = tqdm(pool.map(attempt, ids), activity, total=len(ids), unit="case", delay=2, leave=False)
        for case_id, outcome in zip(ids, outcomes, strict=True):
            if isinstance(outcome, UmcfError):
                faults.append(str(outcome))
            else:
                results[case_id] = outcome
    finally:
        pool.shutdown(cancel_futures=True)
    return results, faults


def map_cases[Result](work: Callable[[str], Result], case_ids: Iterable[str], activity: str) -> dict[str, Result]:
    """As `try_cases`, but refuse if any case has a fault."""
    results, faults = try_cases(work, case_ids, activity)
    refuse(faults)
    return results
