"""A region's lesions as the organisers' scorers find them, and which predicted ones belong to which true ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import cc3d
import numpy as np
from scipy import ndimage, sparse

from nnunetv2_umcf.brats.editions import REGIONS, Edition
from nnunetv2_umcf.evaluation.overlap import region_mask

_NEIGHBOURS = np.argwhere(ndimage.generate_binary_structure(3, 2)) - 1


@dataclass(frozen=True)
class Lesions:
    """The lesions of one region in one mask, numbered from 0."""

    inside: np.ndarray  # the region's voxels
    pieces: np.ndarray  # a map of the connected pieces of the dilated region, from 1
    lesion_of_piece: np.ndarray  # -1 for the background, and for a deleted piece

    @classmethod
    def of(cls, inside: np.ndarray, dilations: int) -> "Lesions":
        pieces, count = cc3d.connected_components(_dilate(inside, dilations), return_N=True)
        return cls(inside, pieces, np.arange(-1, count))

    @property
    def count(self) -> int:
        return int(self.lesion_of_piece.max()) + 1

    @cached_property
    def voxels(self) -> np.ndarray:
        """Flat indices."""
        return np.flatnonzero(self.inside)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.near(self.voxels), minlength=self.count)

    def near(self, voxels: np.ndarray) -> np.ndarray:
        """For each flat index, the lesion that reaches it when dilated, or -1."""
        return self.lesion_of_piece[self.pieces.take(voxels)]

    def without(self, deleted: np.ndarray) -> "Lesions":
        inside = self.inside.copy()
        inside.put(self.voxels[deleted[self.near(self.voxels)]], False)
        return replace(self._renumbered(np.where(deleted, -1, np.arange(self.count))), inside=inside)

    def joined_by(self, others: "Lesions") -> "Lesions":
        """Make one of all lesions that have the same first neighbour among `others`.

        As in the organisers' scripts, "first" follows the voxels' order, so the arrays must be (x, y, z) as stored,
        and uncut wherever a dilation reaches.
        """
        shape, first = self.inside.shape, np.arange(self.count) + others.count
        touching = np.flatnonzero(self.inside & _dilate(others.inside, 1))
        own, positions = self.near(touching), np.array(np.unravel_index(touching, shape))
        for step in _NEIGHBOURS:
            beside = np.ravel_multi_index(tuple(positions + step[:, None]), shape, mode="clip")
            hit = others.inside.take(beside)
            np.minimum.at(first, own[hit], others.near(beside[hit]))
        return self._renumbered(first)

    def _renumbered(self, group_of_lesion: np.ndarray) -> "Lesions":
        groups = np.append(group_of_lesion, -1)[self.lesion_of_piece]
        return Lesions(self.inside, self.pieces, np.unique(groups, return_inverse=True)[1] - 1)


def find_lesions(mask: np.ndarray, region: str, edition: Edition, voxel_mm3: float, *, predicted: bool) -> Lesions:
    """The lesions of `region` in an (x, y, z) mask that has the edition's labels."""
    scorer = edition.scorer

    def separate(name: str) -> Lesions:
        inside, rule = region_mask(mask, REGIONS[name].values(edition.labels)), scorer.rule_for(name)
        if not predicted:
            return Lesions.of(inside, rule.dilations)
        if scorer.deletes_in is None:
            return Lesions.of(inside, 0)
        grouped = Lesions.of(inside, rule.dilations)
        return grouped.without(grouped.sizes * (voxel_mm3 if scorer.deletes_in == "mm³" else 1) <= rule.size_limit)

    lesions = separate(region)
    for other in scorer.rule_for(region).joined_by:
        if lesions.count > 1:
            lesions = lesions.joined_by(separate(other))
    return lesions


@dataclass(frozen=True)
class Matching:
    """Each true lesion is scored against all predicted ones that reach it when it is dilated."""

    predicted: Lesions
    true: Lesions
    touches: sparse.csr_array  # (true, predicted)
    shared_voxels: np.ndarray  # (true,)
    counted: np.ndarray  # (true,): whether the lesion is large enough to be scored
    false_positives: int

    @classmethod
    def of(cls, predicted: Lesions, true: Lesions, region: str, edition: Edition, voxel_mm3: float) -> "Matching":
        reached = true.near(predicted.voxels)
        voxels, reached = predicted.voxels[reached >= 0], reached[reached >= 0]
        pairs = (reached, predicted.near(voxels))
        touches = sparse.csr_array((np.ones(voxels.size, bool), pairs), shape=(true.count, predicted.count))
        shared = np.bincount(reached[true.inside.take(voxels)], minlength=true.count)
        counted = true.sizes * voxel_mm3 > edition.scorer.rule_for(region).size_limit
        unmatched = predicted.count - np.unique(touches.indices).size
        return cls(predicted, true, touches, shared, counted, unmatched * edition.scorer.counts_false_positives)

    @property
    def lesion_dice(self) -> float:
        each = 2 * self.shared_voxels / (self.touches @ self.predicted.sizes + self.true.sizes)
        return self.mean(each[self.counted], worst=0, best=1)

    def matches_of(self, lesion: int) -> tuple[int, ...]:
        return tuple(self.touches.indices[self.touches.indptr[lesion] : self.touches.indptr[lesion + 1]].tolist())

    def mean(self, of_counted: np.ndarray, *, worst: float, best: float) -> float:
        """Average the counted lesions' scores with `worst` for each false positive; `best` if there is neither."""
        count = of_counted.size + self.false_positives
        return float((of_counted.sum() + worst * self.false_positives) / count if count else best)


def _dilate(mask: np.ndarray, iterations: int) -> np.ndarray:
    """Dilate with the 18-neighbour element, which is the union of a 3 x 3 square in each of the three planes."""
    for _ in range(iterations):
        along_x, along_y = _widen(mask, 0), _widen(mask, 1)
        mask = _widen(along_x, 1) | _widen(along_x | along_y, 2)
    return mask


def _widen(mask: np.ndarray, axis: int) -> np.ndarray:
    widened = mask.copy()
    source, target = mask.swapaxes(0, axis), widened.swapaxes(0, axis)
    target[1:] |= source[:-1]
    target[:-1] |= source[1:]
    return widened
