"""nnU-Net's fingerprint of the phantoms. Its own extractor draws 10⁸ samples however small the cases are, for 40 s."""

from pathlib import Path

import numpy as np

from nnunetv2_umcf.demo.phantoms import GRID, draw_phantom
from nnunetv2_umcf.files.datasets import write_json
from nnunetv2_umcf.files.grid import bounding_box


def write_fingerprint(folder: Path, cases: int) -> None:
    """All phantoms have one grid and one brain. Intensity statistics are left empty: only CT is normalised by them."""
    image, _ = draw_phantom(np.random.default_rng(0), "left")
    brain = image[0][bounding_box(image[0] != 0)]
    fingerprint = {
        "spacings": [GRID.spacing[::-1]] * cases,
        "shapes_after_crop": [brain.shape] * cases,
        "median_relative_size_after_cropping": brain.size / image[0].size,
        "foreground_intensity_properties_per_channel": {str(channel): {} for channel in range(len(image))},
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_json(fingerprint, folder / "dataset_fingerprint.json")
