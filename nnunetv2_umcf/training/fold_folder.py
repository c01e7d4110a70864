"""A fold's folder over many runs: nothing in it is lost to a new run, and it agrees with the model's other folds."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import distributed

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import Dataset, write_json
from nnunetv2_umcf.files.results import BEST, FINAL, LATEST
from nnunetv2_umcf.model.checkpoints import UnreadableCheckpoint, read_checkpoint
from nnunetv2_umcf.model.stock import Plan


@dataclass(frozen=True)
class FoldFolder:
    path: Path

    @property
    def checkpoints(self) -> list[Path]:
        return [self.path / name for name in (FINAL, LATEST, BEST) if (self.path / name).is_file()]

    def begun_with(self, name: str, *, resuming: bool) -> Mapping[str, Any] | None:
        """The stored configuration that this run must keep to: that of the other folds, or of the one it resumes."""
        model = self.path.parent
        kept = [fold for fold in model.glob("fold_*") if resuming or fold != self.path]
        begun = any(FoldFolder(fold).checkpoints for fold in kept) and (model / "plans.json").is_file()
        return Plan.of_model(model, name).keys if begun else None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps a second start of the same fold out. The system frees the lock of a process that is killed."""
        if distributed.is_initialized() and distributed.get_rank() > 0:
            yield  # the first rank holds it for all
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise UmcfError(
                f"Another process is training or validating {self.path}. Wait for it, stop it, or name another fold."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def set_aside(self, log_file: Path) -> Path | None:
        """Move an earlier run into a model folder of its own, and return that. This run's log and W&B files stay."""
        if not self.checkpoints:
            return None
        # Not named fold_*, which nnU-Net would take for a fold.
        model = self.path.parent / "previous" / datetime.now().strftime(f"%Y-%m-%d_%H-%M-%S_{self.path.name}")
        model.mkdir(parents=True)
        for shared in self.path.parent.glob("*.json"):
            shutil.copy(shared, model)
        (model / self.path.name).mkdir()
        # The furthest checkpoint goes last, so that after a kill --c finds no earlier one in its place.
        others = [entry for entry in self.path.iterdir() if entry not in self.checkpoints]
        for entry in (*others, *reversed(self.checkpoints)):
            if entry.name not in (log_file.name, "wandb"):
                entry.rename(model / self.path.name / entry.name)
        return model

    def describe_model(self, plan: Plan, dataset: Dataset) -> None:
        """Write the files that all folds share."""
        for draft in self.path.glob(".partial-*"):  # of a run that was killed while it saved
            shutil.rmtree(draft)
        write_json(plan.plans.plans, self.path.parent / "plans.json")
        write_json(plan.dataset_json, self.path.parent / "dataset.json")
        shutil.copy(dataset.preprocessed / "dataset_fingerprint.json", self.path.parent)

    def newest_checkpoint(self, log: Callable[[str], None]) -> Path:
        """The readable checkpoint that has come furthest."""
        steps = {}
        for path in self.checkpoints:
            try:
                steps[path] = read_checkpoint(path)["umcf_step"]
            except UnreadableCheckpoint:
                log(f"WARNING: {path} is damaged, and was passed over.")
        if not steps:
            raise UmcfError(f"Every checkpoint in {self.path} is damaged. Restore a backup, or train without --c.")
        log(f"Continuing after step {max(steps.values())}.")
        return max(steps, key=steps.__getitem__)
