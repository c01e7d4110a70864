"""Checkpoints: read without running pickled code, and written so that a kill or a full disk spoils none."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nnunetv2_umcf.errors import UmcfError
from text_priors.atomic import atomic_path

# The training log in a checkpoint holds NumPy scalars, under the module name of NumPy 1 or of NumPy 2.
_SCALAR = np.float32(0).__reduce__()[0]
_NUMPY_TYPES: list[Any] = [
    (_SCALAR, "numpy.core.multiarray.scalar"),
    (_SCALAR, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float16", "float32", "float64", "int32", "int64")),
]


class UnreadableCheckpoint(UmcfError):
    pass


def read_checkpoint(path: Path, *, mapped: bool = True) -> dict[str, Any]:
    """A mapped checkpoint is read only where it is used, which spares the optimiser's state."""
    if not path.is_file():
        raise UmcfError(f"There is no checkpoint {path}. Has this fold finished training?")
    try:
        with torch.serialization.safe_globals(_NUMPY_TYPES):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise UnreadableCheckpoint(
            f"{path} is damaged, or holds objects other than weights and numbers. Copy it again, or use another "
            "checkpoint of this fold."
        ) from error


def read_folds(model: Path, folds: Sequence[int | str] | None, name: str) -> list[dict[str, Any]]:
    """Without `folds`, take all that have the checkpoint `name`."""
    if not (model / "plans.json").is_file():
        raise UmcfError(f"{model} has no plans.json. Name a model's folder: the one that holds fold_0.")
    paths = [model / f"fold_{fold}" / name for fold in folds] if folds else sorted(model.glob(f"fold_[0-9]*/{name}"))
    return [read_checkpoint(path) for path in paths or [model / "fold_all" / name]]


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    # Through memory, because torch reports a full disk as an obscure error of its zip writer.
    content = io.BytesIO()
    torch.save(checkpoint, content)
    try:
        with atomic_path(path) as draft:
            draft.write_bytes(content.getbuffer())
    except OSError as error:
        remedy = "The earlier checkpoints are whole. Make room, and continue with --c."
        raise UmcfError(f"Could not write {path}: {error.strerror}. {remedy}") from error
