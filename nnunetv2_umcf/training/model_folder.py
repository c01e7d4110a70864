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
from nnunetv2_umcf.inference.model_record import require_same


def checkpoints_of(fold: Path) -> list[Path]:
    return [fold / name for name in (FINAL, LATEST, BEST) if (fold / name).is_file()]


def require_like_other_folds(fold: Path, name: str, configuration: Mapping[str, Any]) -> None:
    """This fold is about to overwrite the plans.json that the others are built from."""
    plans_file = fold.parent / "plans.json"
    others = [other.name for other in sorted(fold.parent.glob("fold_*")) if other != fold and checkpoints_of(other)]
    if others and plans_file.is_file():
        stored = PlansManager(read_json(plans_file)).get_configuration(name).configuration
        remedy = "Restore those settings, or train under a new configuration name (umcf configure)."
        require_same(stored, configuration, f"{fold.parent} ({', '.join(others)})", remedy)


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
