"""All scores of one case."""

from typing import NamedTuple

import numpy as np

from nnunetv2_umcf.brats.editions import Edition
from nnunetv2_umcf.evaluation.lesions import Matching
from nnunetv2_umcf.evaluation.overlap import Overlap, region_mask
from nnunetv2_umcf.evaluation.surfaces import PENALTY_MM, hd95
from nnunetv2_umcf.files.grid import Grid, bounding_box


class Scores(NamedTuple):
    dice: float
    iou: float
    volume_similarity: float
    hd95: float
    lesion_dice: float
    lesion_hd95: float


METRICS = Scores._fields
WORST = Scores(0.0, 0.0, 0.0, PENALTY_MM, 0.0, PENALTY_MM)
CaseScores = dict[str, Scores]  # by region


def crop_together(prediction: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut two (z, y, x) masks down to what either holds, and put them in the organisers' axis order, (x, y, z).

    No score changes: dilated lesions that meet outside this box also meet inside it.
    """
    box = bounding_box(prediction, reference)
    return np.ascontiguousarray(prediction[box].T), np.ascontiguousarray(reference[box].T)


def score_case(prediction: np.ndarray, reference: np.ndarray, grid: Grid, edition: Edition) -> CaseScores:
    """Score two (z, y, x) masks on `grid`, both in the edition's labels."""
    prediction, reference = crop_together(prediction, reference)
    scores = {}
    for name, values in edition.region_values.items():
        predicted, true = region_mask(prediction, values), region_mask(reference, values)
        box = bounding_box(predicted, true)
        predicted, true = np.ascontiguousarray(predicted[box]), np.ascontiguousarray(true[box])
        overlap, distance = Overlap.of(predicted, true), hd95(predicted, true, grid.spacing)
        matching = Matching.of(predicted, true, grid.voxel_mm3, edition.lesion_rule)
        scores[name] = Scores(
            overlap.dice,
            overlap.iou,
            overlap.volume_similarity,
            distance,
            float(matching.lesion_dice(np.ones_like(matching.component_voxels, bool))),
            matching.lesion_hd95(grid.spacing, distance),
        )
    return scores


def convention(edition: Edition) -> str:
    """The definitions behind the scores, in words."""
    rule = edition.lesion_rule
    text = (
        "Convention: the BraTS 2023 scorer's. HD95 is area-weighted, in mm. A region that is empty in both masks "
        f"scores 1 and 0 mm; empty in one, 0 and {PENALTY_MM:g} mm. Lesion-wise scores use {rule.dilations} "
        f"dilation(s) and ignore reference lesions up to {rule.ignored_up_to_mm3:g} mm³."
    )
    if edition.uses_2023_scorer:
        return text
    return f"{text} {edition.title} used another scorer: its official HD95 and lesion-wise scores are not these."
