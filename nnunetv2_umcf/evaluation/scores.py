"""All scores of one case."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np

from nnunetv2_umcf.brats.editions import Edition
from nnunetv2_umcf.evaluation.lesions import Lesions, Matching, find_lesions
from nnunetv2_umcf.evaluation.overlap import Overlap, region_mask
from nnunetv2_umcf.evaluation.surfaces import NSD_TOLERANCES_MM, Surface, hd95, nsd
from nnunetv2_umcf.files.grid import Grid, bounding_box


class Scores(NamedTuple):
    dice: float
    iou: float
    volume_similarity: float
    hd95: float
    lesion_dice: float
    lesion_hd95: float
    lesion_nsd_05: float = nan  # where the edition's scorer has no NSD
    lesion_nsd_10: float = nan


NSD_METRICS = tuple(f"lesion_nsd_{tolerance}" for tolerance in NSD_TOLERANCES_MM)
METRICS = (*Scores._fields[: -len(NSD_METRICS)], *NSD_METRICS)
CaseScores = dict[str, Scores]  # by region


def metrics_of(edition: Edition) -> list[str]:
    return [metric for metric in METRICS if edition.scorer.has_nsd or metric not in NSD_METRICS]


def worst_scores(edition: Edition, grid: Grid) -> CaseScores:
    penalty = edition.scorer.penalty_for(grid.size)
    surface_dice = [0.0 if edition.scorer.has_nsd else nan] * len(NSD_METRICS)
    return dict.fromkeys(edition.region_values, Scores(0.0, 0.0, 0.0, penalty, 0.0, penalty, *surface_dice))


def crop_together(prediction: np.ndarray, reference: np.ndarray, edition: Edition) -> tuple[np.ndarray, np.ndarray]:
    """Cut two (z, y, x) masks down to what either holds, and put them in the organisers' axis order, (x, y, z).

    No score changes: dilated lesions that meet outside this box also meet inside it. Only `Lesions.joined_by` needs
    room for the whole dilation.
    """
    margin = max((rule.dilations for rule in edition.scorer.other_rules.values()), default=0)
    box = tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in bounding_box(prediction, reference))
    return np.ascontiguousarray(prediction[box].T), np.ascontiguousarray(reference[box].T)


def score_case(prediction: np.ndarray, reference: np.ndarray, grid: Grid, edition: Edition) -> CaseScores:
    """Score two (z, y, x) masks on `grid`, both in the edition's labels."""
    prediction, reference = crop_together(prediction, reference, edition)
    scores: CaseScores = {}
    measured: dict[bytes, Scores] = {}  # regions are often alike, as TC and ET are without necrosis
    for region, values in edition.region_values.items():
        own, other = prediction, reference
        if not edition.scorer.other_rules:  # no region depends on another
            box = bounding_box(region_mask(own, values), region_mask(other, values))
            own, other = np.ascontiguousarray(own[box]), np.ascontiguousarray(other[box])
        predicted = find_lesions(own, region, edition, grid.voxel_mm3, predicted=True)
        true = find_lesions(other, region, edition, grid.voxel_mm3, predicted=False)
        matching, whole = Matching.of(predicted, true, region, edition, grid.voxel_mm3), region_mask(own, values)
        if (key := _digest(matching, whole)) not in measured:
            measured[key] = _measure(matching, whole, grid, edition)
        scores[region] = measured[key]
    return scores


def _digest(matching: Matching, whole: np.ndarray) -> bytes:
    """Of all that a region's scores depend on."""
    parts = [whole.shape, np.packbits(whole), matching.counted, matching.touches.indptr, matching.touches.indices]
    for lesions in (matching.predicted, matching.true):
        parts += [lesions.voxels, lesions.near(lesions.voxels)]
    return hashlib.sha1(pickle.dumps(parts)).digest()


def _measure(matching: Matching, whole: np.ndarray, grid: Grid, edition: Edition) -> Scores:
    """`whole` is the predicted region, with what the scorer deletes."""
    true, penalty = matching.true, edition.scorer.penalty_for(grid.size)
    overlap = Overlap.of(whole, true.inside)
    surface, true_surface = (Surface.of_elements(mask, grid.spacing) for mask in (whole, true.inside))
    distance = penalty if surface or true_surface else 0.0
    if surface and true_surface:
        distance = hd95(surface, true_surface)

    distances = []
    for own, other in _lesion_surfaces(matching, surface, true_surface):
        if not own:
            distances.append(penalty)
        elif (len(own), len(other)) == (len(surface), len(true_surface)):  # as in most cases: no need to measure again
            distances.append(distance)
        else:
            distances.append(hd95(own, other))
    surface_dice = _lesion_nsd(matching, grid) if edition.scorer.has_nsd else []
    lesion_hd95 = matching.mean(np.array(distances), worst=penalty, best=0)
    whole_scores = overlap.dice, overlap.iou, overlap.volume_similarity, distance
    return Scores(*whole_scores, matching.lesion_dice, lesion_hd95, *surface_dice)


def _lesion_nsd(matching: Matching, grid: Grid) -> list[float]:
    borders = (Surface.of_border(lesions.inside, grid.spacing) for lesions in (matching.predicted, matching.true))
    each = np.zeros((matching.counted.sum(), len(NSD_METRICS)))
    for row, (own, other) in zip(each, _lesion_surfaces(matching, *borders), strict=True):
        if own:
            row[:] = nsd(own, other)
    return [matching.mean(column, worst=0, best=1) for column in each.T]


def _lesion_surfaces(matching: Matching, predicted: Surface, true: Surface) -> Iterator[tuple[Surface, Surface]]:
    """For each counted lesion, the surface of its matches and its own. Lesions with the same matches come in a row."""
    of_matches = lru_cache(maxsize=1)(_surface_picker(predicted, matching.predicted))
    of_true = _surface_picker(true, matching.true)
    for lesion in sorted(np.flatnonzero(matching.counted).tolist(), key=matching.matches_of):
        yield of_matches(matching.matches_of(lesion)), of_true((lesion,))


def _surface_picker(surface: Surface, lesions: Lesions) -> Callable[[tuple[int, ...]], Surface]:
    """Lesions do not touch, so the surface of some of them is a part of the whole region's."""
    owners = lesions.near(surface.voxels)
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(lesions.count + 1))
    return lambda chosen: surface.part(np.concatenate([order[:0], *(order[starts[n] : starts[n + 1]] for n in chosen)]))
