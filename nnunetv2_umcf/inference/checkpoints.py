"""Reading nnU-Net checkpoints without running pickled code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nnunetv2_umcf.errors import UmcfError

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
