"""A model's folder over many runs: nothing in it is lost to a new run, and all its folds agree."""

import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.results import BEST, FINAL, LATEST
from nnunetv2_umcf.inference.checkpoints import UnreadableCheckpoint, read_checkpoint


def checkpoints_of(fold: Path) -> list[Path]:
    return [fold / name for name in (FINAL, LATEST, BEST) if (fold / name).is_file()]


def begun_with(fold: Path, name: str, *, resuming: bool) -> Mapping[str, Any] | None:
    """The stored configuration that this run must keep to: that of the other folds, or of the one that it resumes."""
    plans_file = fold.parent / "plans.json"
    kept = [other for other in fold.parent.glob("fold_*") if checkpoints_of(other) and (resuming or other != fold)]
    if not (kept and plans_file.is_file()):
        return None
    return PlansManager(read_json(plans_file)).get_configuration(name).configuration


def set_aside(fold: Path, keep: Path) -> Path | None:
    """Move an earlier run of a fold, all but the file `keep`, into a model folder of its own, and return that."""
    if not checkpoints_of(fold):
        return None
    # Not named fold_*, which nnU-Net would take for a fold.
    model = fold.parent / "previous" / datetime.now().strftime(f"%Y-%m-%d_%H-%M-%S_{fold.name}")
    model.mkdir(parents=True)
    for shared in fold.parent.glob("*.json"):
        shutil.copy(shared, model)
    # One rename, so that a kill cannot leave a part of the old run to be continued.
    moved = fold.rename(model / fold.name)
    fold.mkdir()
    (moved / keep.name).rename(keep)
    return model


def newest_whole_checkpoint(fold: Path) -> tuple[dict[str, Any], list[Path]]:
    """The checkpoint that has come furthest, and the damaged ones that were passed over."""
    steps, damaged = {}, []
    for path in checkpoints_of(fold):
        try:
            steps[path] = read_checkpoint(path)["umcf_step"]
        except UnreadableCheckpoint:
            damaged.append(path)
    if not steps:
        raise UmcfError(f"Every checkpoint in {fold} is damaged. Restore one from a backup, or train without --c.")
    return read_checkpoint(max(steps, key=steps.__getitem__), mapped=False), damaged
