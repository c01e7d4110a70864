"""What is measured of one mask."""

from dataclasses import dataclass
from itertools import product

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


def measure(mask: np.ndarray, grid: Grid, labels: Labels) -> Measures:
    """`mask` is (z, y, x) on `grid`."""
    mask = np.ascontiguousarray(mask[bounding_box(mask)])
    sizes = np.bincount(cc3d.connected_components(labels.tumour(mask)).ravel(order="K"))[1:]
    lesions_ml = sorted((sizes * grid.voxel_mm3 / 1000).tolist(), reverse=True)
    volumes = labels.volumes_ml(mask, grid.voxel_mm3)
    lengths = {
        region.name: _longest_diameter(_largest_piece(region_mask(mask, region.values)), grid.spacing[::-1])
        for region in labels.regions
        if volumes[region.name]
    }
    return Measures(volumes, lesions_ml, lengths)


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
