"""A mask on the input's grid, and nnU-Net's .npz and .pkl, each written atomically."""

import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.images import write_mask
from text_priors.atomic import atomic_path


class Segmented(NamedTuple):
    mask: np.ndarray  # (z, y, x)
    probabilities: np.ndarray | None  # (outputs, z, y, x)
    properties: dict[str, Any]

    def reoriented(self, wanted: str) -> "Segmented":
        (mask,), properties = reorient_case(self.mask[None], self.properties, wanted)
        if self.probabilities is None:
            return Segmented(mask, None, properties)
        return Segmented(mask, reorient_case(self.probabilities, self.properties, wanted)[0], properties)


def reorient_case(channels: np.ndarray, properties: Mapping[str, Any], wanted: str) -> tuple[np.ndarray, dict]:
    """Bring (channels, z, y, x) and their properties to another orientation. The file's own is remembered."""
    grid = Grid.of(channels, properties)
    stored_as = properties["sitk_stuff"].get("original_orientation", grid.orientation)
    moved = np.stack([reorient(channel, grid.orientation, wanted) for channel in channels])
    return moved, {**properties, **grid.reoriented(wanted).as_properties(stored_as)}


def save(result: Segmented, stem: Path, ending: str, write: Callable[..., None] = write_mask) -> None:
    """The mask comes last, so a whole mask means a finished case."""
    if result.probabilities is not None:
        with atomic_path(Path(f"{stem}.npz")) as draft:
            np.savez_compressed(draft, probabilities=result.probabilities)
        with atomic_path(Path(f"{stem}.pkl")) as draft:
            draft.write_bytes(pickle.dumps(result.properties))
    write(result.mask, Path(f"{stem}{ending}"), result.properties)
