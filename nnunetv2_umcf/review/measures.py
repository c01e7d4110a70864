"""What is measured of one mask."""

from dataclasses import dataclass
from itertools import product
from statistics import fmean

import cc3d
import numpy as np

from nnunetv2_umcf.evaluation.overlap import region_mask
from nnunetv2_umcf.files.grid import Grid, bounding_box
from nnunetv2_umcf.inspection.regions import Labels

# One of these lies within 9° of any line, so the longest extent along them is at most 1.2% short.
_STEPS = np.array([step for step in product(range(-4, 5), repeat=3) if step > (0, 0, 0) and np.gcd.reduce(step) == 1])
_DIRECTIONS = (_STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Measures:
    volumes_ml: dict[str, float]  # by region
    lesions_ml: list[float]  # of the tumour's connected pieces, largest first
    lengths_mm: dict[str, float]  # by region that is not empty: the longest diameter of its largest piece
    surface_per_mm: float  # area over volume, as a mean over those regions

    @property
    def scattered_share(self) -> float:
        """Of the tumour's volume, outside its largest lesion."""
        return 1 - self.lesions_ml[0] / sum(self.lesions_ml) if self.lesions_ml else 0.0


def measure(mask: np.ndarray, grid: Grid, labels: Labels) -> Measures:
    """`mask` is (z, y, x) on `grid`."""
    mask = np.ascontiguousarray(mask[bounding_box(mask)])
    sizes = np.bincount(cc3d.connected_components(labels.tumour(mask)).ravel(order="K"))[1:]
    lesions_ml = sorted((sizes * grid.voxel_mm3 / 1000).tolist(), reverse=True)
    volumes = labels.volumes_ml(mask, grid.voxel_mm3)
    found = {region.name: region_mask(mask, region.values) for region in labels.regions if volumes[region.name]}
    spacing = grid.spacing[::-1]
    lengths = {name: _longest_diameter(_largest_piece(inside), spacing) for name, inside in found.items()}
    surfaces = [_surface_per_mm(inside, spacing) for inside in found.values()]
    return Measures(volumes, lesions_ml, lengths, fmean(surfaces or [0]))


def _surface_per_mm(inside: np.ndarray, spacing: tuple[float, ...]) -> float:
    """The area is that of the voxels' outer faces."""
    padded = np.pad(inside, 1)
    faces = sum(np.count_nonzero(np.diff(padded, axis=axis)) / mm for axis, mm in enumerate(spacing))
    return float(faces / np.count_nonzero(inside))


def _largest_piece(inside: np.ndarray) -> np.ndarray:
    pieces = cc3d.connected_components(inside)
    return pieces == 1 + np.bincount(pieces[inside])[1:].argmax()


def _longest_diameter(inside: np.ndarray, spacing: tuple[float, ...]) -> float:
    """Between the outer edges of the two voxels that lie furthest apart."""
    z, y = np.nonzero(inside.any(2))
    rows = inside[z, y]
    first, last = rows.argmax(1), inside.shape[2] - 1 - rows[:, ::-1].argmax(1)  # only a row's ends can be furthest
    points = np.concatenate([np.column_stack([z, y, x]) for x in (first, last)]) * spacing
    return float(np.ptp(points.astype(np.float32) @ _DIRECTIONS.T, axis=0).max() + min(spacing))
