"""The demo's scores and picture."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from nnunetv2_umcf.evaluation.overlap import region_dice
from nnunetv2_umcf.files.cases import find_masks
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.grid import reorient
from nnunetv2_umcf.files.images import read_case, read_mask
from nnunetv2_umcf.inspection.planes import Plane, save_figure, through_tumour

CASES_SHOWN = 4


def score_and_draw(dataset: Path, predictions: Mapping[str, Path], picture: Path) -> dict[str, float]:
    """Draw the first test cases, and return each folder's mean Dice over all of them."""
    description, references = read_json(dataset / "dataset.json"), find_masks(dataset / "labelsTs")
    figure = Figure(figsize=(2.6 * CASES_SHOWN, 7.4), layout="constrained")
    figure.suptitle("Two alike lesions in each image: the report decides which one is segmented")
    columns = figure.subplots(1 + len(predictions), CASES_SHOWN).T
    scores: dict[str, list[float]] = {name: [] for name in predictions}
    for place, (case_id, path) in enumerate(references.items()):
        masks = {"reference": _in_ras(path), **{name: _in_ras(f / path.name) for name, f in predictions.items()}}
        for name in predictions:
            scores[name].append(float(np.mean([*region_dice(masks[name], masks["reference"], description).values()])))
        if place < CASES_SHOWN:
            (flair,), properties = read_case(case_id, [dataset / "imagesTs" / f"{case_id}_0003.nii.gz"])
            stored = properties["sitk_stuff"]["original_orientation"]
            for axes, (name, mask) in zip(columns[place], masks.items(), strict=True):
                plane = Plane(axes, "axial", through_tumour(masks["reference"]), properties["spacing"])
                plane.show_scan(flair)
                plane.show_mask(mask)
                detail = f"Dice {scores[name][-1]:.2f}" if name in scores else f"stored as {stored}"
                axes.set_title(f"{name} ({detail})", fontsize=9)
    save_figure(figure, picture)
    return {name: float(np.mean(values)) for name, values in scores.items()}


def _in_ras(path: Path) -> np.ndarray:
    mask, header = read_mask(path)
    return reorient(mask, header.grid.orientation, "RAS")
