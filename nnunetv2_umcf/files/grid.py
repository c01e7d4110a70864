"""Where an image's voxels lie in the patient, in ITK's terms: LPS millimetres, sizes as (x, y, z)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import SimpleITK as sitk

from nnunetv2_umcf.frame import LPS_TO_RAS, affine

# In voxels. A header's float32 quaternion can move a far corner by several hundredths of a voxel.
ROUNDING = 0.1
_ANATOMICAL_AXIS = {"L": 0, "R": 0, "P": 1, "A": 1, "S": 2, "I": 2}


def _axis_moves(current: str, wanted: str) -> tuple[list[int], list[bool]]:
    """For each new axis, the old axis that it comes from, and whether it runs the other way."""
    held = [_ANATOMICAL_AXIS[letter] for letter in current]
    order = [held.index(_ANATOMICAL_AXIS[letter]) for letter in wanted]
    return order, [current[old] != letter for old, letter in zip(order, wanted, strict=True)]


def reorient(voxels: np.ndarray, current: str, wanted: str) -> np.ndarray:
    """A view of (z, y, x) `voxels` in another orientation, such as "RAS": the directions in which x, y and z grow."""
    order, flipped = _axis_moves(current, wanted)
    return np.flip(voxels.T.transpose(order), tuple(np.flatnonzero(flipped).tolist())).T


def bounding_box(*masks: np.ndarray) -> tuple[slice, ...]:
    """The smallest box around the non-zero voxels of 3D boolean or label masks; a single voxel if there are none."""
    outline = np.max([mask.max(axis=0) for mask in masks], axis=0)
    planes = np.max([mask.max(axis=(1, 2)) for mask in masks], axis=0)
    spans = [np.flatnonzero(line) for line in (planes, outline.max(axis=1), outline.max(axis=0))]
    return tuple(slice(span[0], span[-1] + 1) if span.size else slice(0, 1) for span in spans)


@dataclass(frozen=True)
class Grid:
    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]  # 3 x 3, row by row; each column is one image axis
    # A NIfTI header of only a file's qform and sform, where ITK would not write them back as nibabel reads them.
    forms: bytes | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, voxels: np.ndarray, properties: Mapping[str, Any]) -> "Grid":
        """The grid of (..., z, y, x) `voxels`, from the properties that nnU-Net's SimpleITK readers give."""
        geometry = properties["sitk_stuff"]
        return cls(voxels.shape[:-4:-1], geometry["spacing"], geometry["origin"], geometry["direction"])

    def as_properties(self, stored_as: str) -> dict[str, Any]:
        """The inverse of `of`, for voxels that their file held in the orientation `stored_as`."""
        geometry = {"spacing": self.spacing, "origin": self.origin, "direction": self.direction}
        return {"sitk_stuff": {**geometry, "original_orientation": stored_as}, "spacing": list(self.spacing[::-1])}

    @property
    def orientation(self) -> str:
        return sitk.DICOMOrientImageFilter_GetOrientationFromDirectionCosines(self.direction)

    @property
    def voxel_mm3(self) -> float:
        return float(np.prod(self.spacing))

    @property
    def ras_affine(self) -> np.ndarray:
        """From (x, y, z) indices to RAS millimetres, as nibabel gives it."""
        axes = np.reshape(self.direction, (3, 3)) * self.spacing
        return affine(LPS_TO_RAS @ axes, LPS_TO_RAS @ self.origin)

    def reoriented(self, wanted: str) -> "Grid":
        """The grid that goes with `reorient`."""
        order, flipped = _axis_moves(self.orientation, wanted)
        size, spacing = np.take(self.size, order), np.take(self.spacing, order)
        direction = np.reshape(self.direction, (3, 3))[:, order]
        origin = self.origin + (direction * spacing) @ np.where(flipped, size - 1, 0)
        direction = direction * np.where(flipped, -1, 1) + 0.0  # adding zero turns -0.0 into 0.0
        return Grid(_flat(size), _flat(spacing), _flat(origin), _flat(direction))

    def difference_from(self, other: "Grid") -> str | None:
        """In words, how this grid differs from `other` beyond orientation and rounding; None if it does not."""
        own = self.reoriented(other.orientation)
        if own.size != other.size:
            return f"size {_numbers(own.size)} against {_numbers(other.size)}"
        shifts = np.linalg.norm(own._corners() - other._corners(), axis=1)
        tolerance = ROUNDING * min(other.spacing)
        if shifts.max() <= tolerance:
            return None
        if np.abs(np.subtract(own.spacing, other.spacing) * other.size).max() > tolerance:
            return f"spacing {_numbers(own.spacing)} against {_numbers(other.spacing)}"
        if shifts[0] > tolerance:
            return f"origin {_numbers(own.origin)} against {_numbers(other.origin)}"
        return f"direction {_numbers(own.direction)} against {_numbers(other.direction)}"

    def _corners(self) -> np.ndarray:
        indices = np.array(list(product(*[(0, length) for length in self.size])))
        return self.origin + indices @ (np.reshape(self.direction, (3, 3)) * self.spacing).T


def _flat(values: np.ndarray) -> tuple:
    return tuple(values.ravel().tolist())


def _numbers(values: tuple[float, ...]) -> str:
    return "(" + ", ".join(f"{value:g}" for value in values) + ")"
