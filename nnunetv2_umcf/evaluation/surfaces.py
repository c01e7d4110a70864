"""HD95 and NSD as the BraTS scorers define them.

HD95 is area-weighted, and the larger of the two directions. Its surface elements, their areas and its percentile are
those of the surface-distance library. NSD counts border voxels. In place of a distance transform over the whole image,
both search for neighbours among the surface points, which gives the same distances.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from surface_distance import lookup_tables

NSD_TOLERANCES_MM = (0.5, 1.0)
# Up to here, measuring every pair of points is quicker than a tree.
_FEW_POINTS, _FEW_PAIRS = 250, 2_000_000
_PATCH_POINTS = 64
_BINS_PER_MM = 8


@dataclass(frozen=True)
class Surface:
    points: np.ndarray  # (points, 3), in mm
    weights: np.ndarray  # (points,)
    voxels: np.ndarray  # (points,): the flat index of a voxel of the mask at each point
    places: np.ndarray  # (points,): a number that equal points of two surfaces share

    @classmethod
    def of_elements(cls, mask: np.ndarray, spacing_mm: Sequence[float]) -> "Surface":
        """The voxel corners on a boolean mask's surface, weighted by the area there."""
        all_codes = _corner_codes(mask)
        indices = np.flatnonzero((all_codes != 0) & (all_codes != 255))
        corners, codes = np.array(np.unravel_index(indices, all_codes.shape)), all_codes.take(indices)
        voxels = np.ravel_multi_index(tuple(corners - _STEP_INSIDE[:, codes]), mask.shape)
        return cls(corners.T * spacing_mm, _area_by_code(tuple(spacing_mm))[codes], voxels, indices)

    @classmethod
    def of_border(cls, mask: np.ndarray, spacing_mm: Sequence[float]) -> "Surface":
        """The voxels that have a face on a boolean mask's surface."""
        padded, interior = np.pad(mask, 1), mask.copy()
        for outer in (slice(2, None), slice(None, -2)):
            interior &= padded[outer, 1:-1, 1:-1] & padded[1:-1, outer, 1:-1] & padded[1:-1, 1:-1, outer]
        voxels = np.flatnonzero(mask ^ interior)
        points = np.stack(np.unravel_index(voxels, mask.shape), 1) * spacing_mm
        return cls(points, np.ones(voxels.size), voxels, voxels)

    def __len__(self) -> int:
        return self.weights.size

    def part(self, chosen: np.ndarray) -> "Surface":
        return Surface(self.points[chosen], self.weights[chosen], self.voxels[chosen], self.places[chosen])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)

    @cached_property
    def patches(self) -> "_Patches":
        padding = -len(self) % _PATCH_POINTS
        order = self._tree.indices  # in which neighbours follow one another
        points = self.points[np.pad(order, (0, padding), "edge")].reshape(-1, _PATCH_POINTS, 3)
        weights = np.pad(self.weights[order], (0, padding)).reshape(-1, _PATCH_POINTS)
        centres = (points.min(axis=1) + points.max(axis=1)) / 2
        radii = np.linalg.norm(points - centres[:, None], axis=2).max(axis=1)
        return _Patches(points, weights, weights.sum(axis=1), centres, radii)

    def distances_from(self, points: np.ndarray, up_to_mm: float = np.inf) -> np.ndarray:
        """Each point's distance to this surface. One of `up_to_mm` or more may be given as infinite."""
        if len(self) <= _FEW_POINTS and len(points) * len(self) <= _FEW_PAIRS:
            return np.sqrt(cdist(self.points, points, "sqeuclidean").min(axis=0))
        return self._tree.query(points, distance_upper_bound=up_to_mm)[0]


class _Patches(NamedTuple):
    """A large surface in small pieces, so that most of it can be ruled out by the piece."""

    points: np.ndarray  # (patches, points, 3)
    weights: np.ndarray  # (patches, points)
    totals: np.ndarray
    centres: np.ndarray
    radii: np.ndarray


def hd95(one: Surface, other: Surface) -> float:
    """The 95% Hausdorff distance in mm between two surfaces `of_elements`, neither of them empty."""
    return max(_percentile_95(one, other), _percentile_95(other, one))


def nsd(one: Surface, other: Surface) -> np.ndarray:
    """For each tolerance, the mean of the shares of two surfaces `of_border` that lie that near to the other."""
    reach, shares = 1.01 * max(NSD_TOLERANCES_MM), []
    for source, target in ((one, other), (other, one)):
        points = source.points
        if _dwarfs(source, target):
            (centre, radius, _), patches = _ball(target), source.patches
            chosen = cdist(centre, patches.centres)[0] <= patches.radii + radius + reach
            points = patches.points[chosen][patches.weights[chosen] > 0]
        near = target.distances_from(points, reach)[:, None] <= NSD_TOLERANCES_MM
        shares.append(near.sum(axis=0) / len(source))
    return (shares[0] + shares[1]) / 2


def _percentile_95(source: Surface, target: Surface) -> float:
    areas, area_below, area_above = source.weights, 0.0, 0.0
    if _dwarfs(source, target):
        points, areas, area_below, area_above = _around_percentile(source.patches, target)
        distances = target.distances_from(points)
    elif _dwarfs(target, source):
        distances = target.distances_from(source.points)
    else:
        # A good prediction shares many points with its reference.
        distances, apart = np.zeros(len(source)), ~np.isin(source.places, target.places, kind="table")
        distances[apart] = target.distances_from(source.points[apart])
    order = np.lexsort((areas, distances))  # the library's order, since rounding decides a share of exactly 95%
    shares = (area_below + areas[order].cumsum()) / (area_below + areas[order].sum() + area_above)
    return float(distances[order[min(int(shares.searchsorted(0.95)), order.size - 1)]])


def _around_percentile(patches: _Patches, target: Surface) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The points that may lie at the 95th percentile, their areas, and the areas that are surely nearer and further.

    A distance is at least that to the target's centre less its radius, and at most the root mean square of those to
    all its points. That settles most patches, and then most of the other patches' points.
    """
    (centre, radius, variance), total = _ball(target), patches.totals.sum()

    def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        squares = cdist(centre, points, "sqeuclidean")[0]
        return np.sqrt(squares) - radius, np.sqrt(squares + variance)

    least, most = bounds(patches.centres)
    chosen, nearer = _undecided(least - patches.radii, most + patches.radii, patches.totals, 0.95 * total)
    points, areas = patches.points[chosen].reshape(-1, 3), patches.weights[chosen].ravel()
    chosen, also_nearer = _undecided(*bounds(points), areas, 0.95 * total - nearer)
    points, areas, nearer = points.take(chosen, axis=0), areas[chosen], nearer + also_nearer
    return points, areas, nearer, total - nearer - areas.sum()


def _undecided(least: np.ndarray, most: np.ndarray, areas: np.ndarray, wanted: float) -> tuple[np.ndarray, float]:
    """Which items, given bounds on their distances, may lie where `wanted` area is reached; and the area before."""
    least, most = np.maximum(least, 0) * _BINS_PER_MM, most * _BINS_PER_MM
    low, high = (np.bincount(bins.astype(int), areas).cumsum().searchsorted(wanted) for bins in (least, most))
    below = most < low
    return np.flatnonzero(~below & (least <= high + 1)), float(areas[below].sum())


def _dwarfs(source: Surface, target: Surface) -> bool:
    """As a blob over many lesions does. Measuring all of it for each of them would take most of the time."""
    return len(source) > max(4 * len(target), 1000)


def _ball(surface: Surface) -> tuple[np.ndarray, float, float]:
    """The mean of a surface's points, as (1, 3), their furthest distance from it, and their mean squared one."""
    centre = surface.points.mean(axis=0, keepdims=True)
    squares = cdist(centre, surface.points, "sqeuclidean")
    return centre, float(np.sqrt(squares.max())), float(squares.mean())


def _corner_codes(mask: np.ndarray) -> np.ndarray:
    """For each voxel corner, one bit for each of the eight voxels around it, in the library's order."""
    bits = np.pad(np.ascontiguousarray(mask), 1).view(np.uint8)
    bits = bits[:, :, :-1] * np.uint8(2) + bits[:, :, 1:]
    bits = bits[:, :-1] * np.uint8(4) + bits[:, 1:]
    return bits[:-1] * np.uint8(16) + bits[1:]


# For each code, how far back from the corner the voxel of its highest bit lies, along each axis.
_STEP_INSIDE = np.array(np.unravel_index([max(code.bit_length() - 1, 0) for code in range(256)], (2, 2, 2)))
_area_by_code = lru_cache(maxsize=8)(lookup_tables.create_table_neighbour_code_to_surface_area)
