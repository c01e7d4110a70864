"""The lesion-wise scores of BraTS 2023."""

from collections.abc import Sequence
from dataclasses import dataclass

import cc3d
import numpy as np
from scipy.ndimage import find_objects

from nnunetv2_umcf.brats.editions import LesionRule
from nnunetv2_umcf.evaluation.surfaces import PENALTY_MM, hd95


@dataclass(frozen=True)
class Matching:
    """One region's reference lesions and predicted components. Maps number them from 1, tables from 0."""

    lesions: np.ndarray  # map
    components: np.ndarray  # map
    lesion_voxels: np.ndarray  # (lesions,)
    component_voxels: np.ndarray  # (components,)
    shared_voxels: np.ndarray  # (lesions, components)
    touches: np.ndarray  # (lesions, components): whether the component reaches the dilated lesion
    counted: np.ndarray  # (lesions,): whether the lesion is large enough to be scored

    @classmethod
    def of(cls, prediction: np.ndarray, reference: np.ndarray, voxel_mm3: float, rule: LesionRule) -> "Matching":
        surroundings, lesion_count = cc3d.connected_components(_dilate(reference, rule.dilations), return_N=True)
        components, component_count = cc3d.connected_components(prediction, return_N=True)
        lesions = surroundings * reference
        predicted = components[prediction]

        def voxels_in(lesion_map: np.ndarray) -> np.ndarray:
            shape = (lesion_count + 1, component_count + 1)
            pairs = np.ravel_multi_index((lesion_map[prediction], predicted), shape)
            return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)[1:, 1:]

        lesion_voxels = np.bincount(lesions[reference])[1:]
        counted = lesion_voxels * voxel_mm3 > rule.ignored_up_to_mm3
        sizes = np.bincount(predicted)[1:]
        return cls(lesions, components, lesion_voxels, sizes, voxels_in(lesions), voxels_in(surroundings) > 0, counted)

    @property
    def is_false_positive(self) -> np.ndarray:
        return self.touches.sum(axis=0) == 0

    def dice(self, kept: np.ndarray) -> np.ndarray:
        """The whole region's Dice if only the components in `kept`, (..., components), were predicted."""
        total = kept @ self.component_voxels + self.lesion_voxels.sum()
        return np.where(total > 0, 2 * (kept @ self.shared_voxels.sum(axis=0)) / np.maximum(total, 1), 1.0)

    def lesion_dice(self, kept: np.ndarray) -> np.ndarray:
        """The lesion-wise Dice if only the components in `kept`, (..., components), were predicted."""
        shared = kept @ self.shared_voxels[self.counted].T
        predicted = kept @ (self.touches[self.counted] * self.component_voxels).T
        total = (2 * shared / (predicted + self.lesion_voxels[self.counted])).sum(axis=-1)
        count = self.counted.sum() + (kept & self.is_false_positive).sum(axis=-1)
        return np.where(count > 0, total / np.maximum(count, 1), 1.0)

    def lesion_hd95(self, spacing_mm: Sequence[float], whole_hd95: float) -> float:
        """`whole_hd95` is the region's own, which spares measuring again where the region is one matched lesion."""
        if self.counted.tolist() == [True] and self.touches.all():
            return whole_hd95
        distances = [PENALTY_MM] * int(self.is_false_positive.sum())
        lesion_boxes, component_boxes = find_objects(self.lesions), find_objects(self.components)
        for lesion in np.flatnonzero(self.counted):
            boxes = [lesion_boxes[lesion], *(component_boxes[index] for index in np.flatnonzero(self.touches[lesion]))]
            box = tuple(
                slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*boxes, strict=True)
            )
            matched = np.append(False, self.touches[lesion])[self.components[box]]
            distances.append(hd95(matched, self.lesions[box] == lesion + 1, spacing_mm))
        return float(np.mean(distances)) if distances else 0.0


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
