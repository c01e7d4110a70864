"""A fold's folder over many runs: nothing in it is lost to a new run, and it agrees with the model's other folds."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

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

    def set_aside(self, keep: Path) -> Path | None:
        """Move an earlier run, all but the file `keep`, into a model folder of its own, and return that."""
        if not self.checkpoints:
            return None
        # Not named fold_*, which nnU-Net would take for a fold.
        model = self.path.parent / "previous" / datetime.now().strftime(f"%Y-%m-%d_%H-%M-%S_{self.path.name}")
        model.mkdir(parents=True)
        for shared in self.path.parent.glob("*.json"):
            shutil.copy(shared, model)
        # One rename, so that a kill cannot leave a part of the old run to be continued.
        moved = self.path.rename(model / self.path.name)
        self.path.mkdir()
        (moved / keep.name).rename(keep)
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
