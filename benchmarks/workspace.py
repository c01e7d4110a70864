"""A folder with nnU-Net's three places in it, and ways to run and time commands there."""

import multiprocessing
import os
import shlex
import subprocess
import sysconfig
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from nnunetv2_umcf.files.datasets import PREPROCESSED, RAW, RESULTS, find_dataset, read_json, write_json

STOCK = "nnUNetTrainer_equalSteps"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak over the command and its workers, with shared pages counted once


class Workspace:
    """Points this process, and all that it starts, at `root`."""

    def __init__(self, root: Path) -> None:
        self.root, self.log = root.resolve(), root.resolve() / "commands.log"
        for name in (RAW, PREPROCESSED, RESULTS):
            (self.root / name).mkdir(parents=True, exist_ok=True)
            os.environ[name] = str(self.root / name)
        os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]

    def start(self, command: str, *paths: object) -> psutil.Popen:
        """Each {} in `command` stands for one of `paths`."""
        line = command.format(*(shlex.quote(str(path)) for path in paths))
        with self.log.open("a") as log:
            print(f"$ {line}", file=log, flush=True)
            return psutil.Popen(shlex.split(line), stdout=log, stderr=subprocess.STDOUT, start_new_session=True)

    def run(self, command: str, *paths: object) -> Cost:
        print("$", command.format(*paths), flush=True)
        started, process, peak = time.perf_counter(), self.start(command, *paths), 0
        while True:
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.5):
                    raise SystemExit(f"That command failed. See {self.log}.")
                return Cost(time.perf_counter() - started, peak / 1e9)
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True))))

    def apart(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function in a new process, so that no contender inherits another's heap, threads or imports."""
        print(f"{function.__name__}{arguments}", flush=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_logged, self.log, function, *arguments).result()

    def prepare(self, number: int, cases: Path, edition: str, encoder: str, **sources: Path | None) -> None:
        """Convert, plan, preprocess and encode, unless that was finished before. `sources` are reports and test."""
        done = self.root / f"dataset{number}.done"
        if not done.exists():
            given = {name: path for name, path in sources.items() if path}
            options = "".join(f" --{name} {{}}" for name in given)
            self.run(f"umcf convert {{}} --edition {edition} --dataset {number}{options}", cases, *given.values())
            self.run(f"nnUNetv2_plan_and_preprocess -d {number} -c 3d_fullres -np 2 -npfp 2")
            self.run(f"umcf priors {number} --encoder {{}}", encoder)
            done.touch()

    def model(self, number: int, configuration: str, trainer: str) -> Path:
        return self.root / RESULTS / find_dataset(number).name / f"{trainer}__nnUNetPlans__{configuration}"

    def remembered(self, name: str, measure: Callable[[], Any], *, again: bool = False) -> Any:
        """A JSON result that is kept, so that a stopped run goes on where it was."""
        path = self.root / "measured" / f"{name}.json"
        if again or not path.exists():
            result = measure()
            path.parent.mkdir(exist_ok=True)
            write_json(result, path)
        return read_json(path)


def _logged(log: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    with log.open("a", buffering=1) as file, redirect_stdout(file):
        return function(*arguments)
