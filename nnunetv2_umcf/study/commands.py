"""A study's trainings as commands: for a cluster, or to be run here in turn."""

import signal
import subprocess
import sys

from nnunetv2_umcf.study.design import Study
from nnunetv2_umcf.study.models import Run

_PASSED_ON = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name)]


def arguments_of(study: Study, run: Run, device: str) -> list[str]:
    """What follows `umcf`."""
    folder = str(study.folder.resolve())
    return ["study", str(study.dataset.number), "--out", folder, "--run", run.name, "--device", device]


def run_in_turn(study: Study, device: str) -> None:
    """Each in a process of its own, so that none inherits another's memory. One that fails holds up no other."""
    runs = study.unfinished
    for place, run in enumerate(runs, 1):
        print(f"\nTraining {place} of {len(runs)}: {run.name}", flush=True)
        _run([sys.executable, "-P", "-m", "nnunetv2_umcf.cli.main", *arguments_of(study, run, device)])


def _run(command: list[str]) -> None:
    """After a stop signal, wait until the training has saved its step, and then stop too."""
    received = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        if number in _PASSED_ON:  # A terminal gives Ctrl-C to both processes.
            process.send_signal(number)

    with subprocess.Popen(command) as process:
        previous = {number: signal.signal(number, stop) for number in (*_PASSED_ON, signal.SIGINT)}
        process.wait()
    for number, handler in previous.items():
        signal.signal(number, handler)
    if received:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise SystemExit(128 + received[0])
