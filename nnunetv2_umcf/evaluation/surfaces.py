"""HD95 and NSD as the BraTS scorers define them.

HD95 is area-weighted, and the larger of the two directions. Its surface elements, their areas and its percentile are
those of the surface-distance library. NSD counts border voxels. In place of a distance transform over the whole image,
both search for neighbours among the surface points, which gives the same distances.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from surface_distance import lookup_tables

NSD_TOLERANCES_MM = (0.5, 1.0)
_FEW_PAIRS = 30_000  # up to here, measuring every pair of points is quicker than a tree


@dataclass(frozen=True)
class Surface:
    points: np.ndarray  # (points, 3), in mm
    weights: np.ndarray  # (points,)
    voxels: np.ndarray  # (points,): the flat index of a voxel of the mask at each point

    @classmethod
    def of_elements(cls, mask: np.ndarray, spacing_mm: Sequence[float]) -> "Surface":
        """The voxel corners on a boolean mask's surface, weighted by the area there."""
        all_codes = _corner_codes(mask)
        indices = np.flatnonzero((all_codes != 0) & (all_codes != 255))
        corners, codes = np.array(np.unravel_index(indices, all_codes.shape)), all_codes.take(indices)
        voxels = np.ravel_multi_index(tuple(corners - _STEP_INSIDE[:, codes]), mask.shape)
        return cls(corners.T * spacing_mm, _area_by_code(tuple(spacing_mm))[codes], voxels)

    @classmethod
    def of_border(cls, mask: np.ndarray, spacing_mm: Sequence[float]) -> "Surface":
        """The voxels that have a face on a boolean mask's surface."""
        padded, interior = np.pad(mask, 1), mask.copy()
        for outer in (slice(2, None), slice(None, -2)):
            interior &= padded[outer, 1:-1, 1:-1] & padded[1:-1, outer, 1:-1] & padded[1:-1, 1:-1, outer]
        voxels = np.flatnonzero(mask ^ interior)
        return cls(np.stack(np.unravel_index(voxels, mask.shape), 1) * spacing_mm, np.ones(voxels.size), voxels)

    def __len__(self) -> int:
        return self.weights.size

    def part(self, chosen: np.ndarray) -> "Surface":
        return Surface(self.points[chosen], self.weights[chosen], self.voxels[chosen])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)

    def distances_from(self, points: np.ndarray, up_to_mm: float = np.inf) -> np.ndarray:
        """Each point's distance to this surface. One of `up_to_mm` or more may be given as infinite."""
        if len(points) * len(self) <= _FEW_PAIRS:
            return cdist(points, self.points).min(axis=1)
        return self._tree.query(points, distance_upper_bound=up_to_mm)[0]


def hd95(one: Surface, other: Surface) -> float:
    """The 95% Hausdorff distance in mm between two surfaces `of_elements`, neither of them empty."""
    return max(_percentile_95(one, other), _percentile_95(other, one))


def nsd(one: Surface, other: Surface) -> np.ndarray:
    """For each tolerance, the mean of the shares of two surfaces `of_border` that lie that near to the other."""
    reach, shares = 1.01 * max(NSD_TOLERANCES_MM), []
    for source, target in ((one, other), (other, one)):
        points = source.points
        if _dwarfs(source, target):
            anchor_distances, radius = _from_anchor(source, target)
            points = points[anchor_distances <= radius + reach]
        near = target.distances_from(points, reach)[:, None] <= NSD_TOLERANCES_MM
        shares.append(near.sum(axis=0) / len(source))
    return (shares[0] + shares[1]) / 2


def _percentile_95(source: Surface, target: Surface) -> float:
    points, areas, area_below, area_above = source.points, source.weights, 0.0, 0.0
    if _dwarfs(source, target):
        # The distance to one point of the target overstates the true one by at most the target's radius. So only
        # points that come within that radius of the rough percentile, found to 1 mm, can hold the true percentile.
        rough, radius = _from_anchor(source, target)
        whole_mm = np.searchsorted(np.bincount(rough.astype(int), areas).cumsum(), 0.95 * areas.sum())
        below, above = rough < whole_mm - radius - 1, rough > whole_mm + radius + 2
        area_below, area_above, undecided = areas @ below, areas @ above, ~(below | above)
        points, areas = points[undecided], areas[undecided]
    distances = target.distances_from(points)
    order = np.lexsort((areas, distances))  # the library's order, since rounding decides a share of exactly 95%
    shares = (area_below + areas[order].cumsum()) / (area_below + areas[order].sum() + area_above)
    return float(distances[order[min(int(shares.searchsorted(0.95)), order.size - 1)]])


def _dwarfs(source: Surface, target: Surface) -> bool:
    """As a blob over many lesions does. Measuring all of it for each of them would take most of the time."""
    return len(source) > max(4 * len(target), 1000)


def _from_anchor(source: Surface, target: Surface) -> tuple[np.ndarray, float]:
    """The distances of `source` from one point of `target`, and the furthest that `target` reaches from there."""
    anchor = target.points[[len(target) // 2]]
    return cdist(anchor, source.points)[0], cdist(anchor, target.points).max()


def _corner_codes(mask: np.ndarray) -> np.ndarray:
    """For each voxel corner, one bit for each of the eight voxels around it, in the library's order."""
    bits = np.pad(np.ascontiguousarray(mask), 1).view(np.uint8)
    bits = bits[:, :, :-1] * np.uint8(2) + bits[:, :, 1:]
    bits = bits[:, :-1] * np.uint8(4) + bits[:, 1:]
    return bits[:-1] * np.uint8(16) + bits[1:]


# For each code, how far back from the corner the voxel of its highest bit lies, along each axis.
_STEP_INSIDE = np.array(np.unravel_index([max(code.bit_length() - 1, 0) for code in range(256)], (2, 2, 2)))
_area_by_code = lru_cache(maxsize=8)(lookup_tables.create_table_neighbour_code_to_surface_area)
