"""The BraTS 2023 scores in plain steps on whole volumes: the reference for our values, and the peer for our speed."""

import warnings
from collections.abc import Sequence

import cc3d
import numpy as np
import surface_distance
from scipy import ndimage


def plain_scores(
    prediction: np.ndarray, reference: np.ndarray, spacing: Sequence[float], dilations: int = 3, limit_mm3: float = 50
) -> tuple[float, float, float, float]:
    """Dice, HD95, lesion-wise Dice and lesion-wise HD95 of one region's two boolean masks."""
    element = ndimage.generate_binary_structure(3, 2)
    dilated, lesion_count = cc3d.connected_components(
        ndimage.binary_dilation(reference, element, dilations), return_N=True
    )
    components, component_count = cc3d.connected_components(prediction, return_N=True)
    per_lesion, matched = [], set()
    for number in range(1, lesion_count + 1):
        lesion = reference & (dilated == number)
        touching = set(np.unique(components[ndimage.binary_dilation(lesion, element, dilations)])) - {0}
        matched |= touching
        if lesion.sum() * np.prod(spacing) > limit_mm3:
            per_lesion.append(dice_and_hd95(np.isin(components, list(touching)), lesion, spacing))
    per_lesion += [(0.0, 374.0)] * (component_count - len(matched))
    lesion_dice, lesion_hd95 = np.mean(per_lesion, axis=0) if per_lesion else (1.0, 0.0)
    return (*dice_and_hd95(prediction, reference, spacing), lesion_dice, lesion_hd95)


def dice_and_hd95(prediction: np.ndarray, reference: np.ndarray, spacing: Sequence[float]) -> tuple[float, float]:
    if not (prediction.any() and reference.any()):
        return (0.0, 374.0) if prediction.any() or reference.any() else (1.0, 0.0)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        distances = surface_distance.compute_surface_distances(reference, prediction, spacing)
    dice = 2 * (prediction & reference).sum() / (prediction.sum() + reference.sum())
    return dice, surface_distance.compute_robust_hausdorff(distances, 95)
