"""HD95 as the BraTS 2023 scorer defines it: area-weighted, and the larger of the two directions.

The surface elements, their areas and the percentile are those of the surface-distance library. Its distance transform
over the whole box is replaced by a nearest-neighbour search among the surface points, which gives the same distances.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree
from surface_distance import compute_robust_hausdorff, lookup_tables

from nnunetv2_umcf.files.grid import bounding_box

PENALTY_MM = 374.0  # where exactly one mask is empty; the diagonal of the BraTS atlas, rounded up


def hd95(prediction: np.ndarray, reference: np.ndarray, spacing_mm: Sequence[float]) -> float:
    """The 95% Hausdorff distance in mm between two boolean masks, with `spacing_mm` in the order of their axes."""
    if np.array_equal(prediction, reference):
        return 0.0
    if not (prediction.any() and reference.any()):
        return PENALTY_MM
    box = bounding_box(prediction, reference)
    codes = {"pred": _corner_codes(prediction[box]), "gt": _corner_codes(reference[box])}
    on_surface = {side: (code != 0) & (code != 255) for side, code in codes.items()}
    indices = {side: np.flatnonzero(surface) for side, surface in on_surface.items()}
    points = {side: np.stack(np.unravel_index(i, codes[side].shape), 1) * spacing_mm for side, i in indices.items()}

    measured: dict[str, np.ndarray] = {}
    for side, other in (("pred", "gt"), ("gt", "pred")):
        apart = ~on_surface[other].take(indices[side])
        distances = np.zeros(apart.size)
        distances[apart] = KDTree(points[other], leafsize=32, balanced_tree=False).query(points[side][apart])[0]
        areas = _area_by_code(tuple(spacing_mm))[codes[side].take(indices[side])]
        order = np.lexsort((areas, distances))
        measured |= {f"distances_{side}_to_{other}": distances[order], f"surfel_areas_{side}": areas[order]}
    return float(compute_robust_hausdorff(measured, 95))


def _corner_codes(mask: np.ndarray) -> np.ndarray:
    """For each voxel corner, one bit for each of the eight voxels around it, in the library's order."""
    bits = np.pad(np.ascontiguousarray(mask), 1).view(np.uint8)
    bits = bits[:, :, :-1] * np.uint8(2) + bits[:, :, 1:]
    bits = bits[:, :-1] * np.uint8(4) + bits[:, 1:]
    return bits[:-1] * np.uint8(16) + bits[1:]


_area_by_code = lru_cache(maxsize=8)(lookup_tables.create_table_neighbour_code_to_surface_area)
