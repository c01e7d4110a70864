"""Twin-lesion phantoms: two alike lesions, one in each hemisphere, and only the one that the report names is labelled.

No image tells the two apart, so a network that ignores its text cannot score above a Dice of about two thirds. These
reports are made from the labels, which would leak the answer in any real dataset.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.volumes import write_volume

# In LPS, as BraTS 2020 is: x grows to the patient's left. Larger than the demo's 32³ patch along every axis.
GRID = Grid((48, 42, 38), (4.0, 4.0, 4.0), (-94.0, -82.0, -74.0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
# BraTS 2020's oedema, enhancing rim and necrosis, and their share of the radius.
SHELLS = ((2, 1.0), (4, 0.75), (1, 0.4))
SEQUENCES = ("t1", "t1ce", "t2", "flair")
SIGNAL = {0: (100, 100, 100, 100), 2: (85, 85, 160, 180), 4: (80, 200, 130, 150), 1: (55, 55, 200, 110)}
REPORTS = (
    "The lesion is in the {side} hemisphere, with ring enhancement and central necrosis.",
    "Ring-enhancing mass in the {side} frontal lobe. No midline shift.",
    "There is a tumour in the {side} parietal lobe, with surrounding oedema.",
)


def draw_phantom(rng: np.random.Generator, side: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the sequences (4, z, y, x) and the labels (z, y, x) of the lesion on `side`."""
    shape = np.array(GRID.size[::-1])
    offsets = np.moveaxis(np.indices(tuple(shape)), 0, -1) - (shape - 1) / 2
    brain = np.linalg.norm(offsets / (shape / 2 - 1), axis=-1) <= 1
    lesions, height = {}, rng.uniform(-6, 6)  # one axial plane shows both
    for name, towards in (("left", 1), ("right", -1)):
        centre = [height, rng.uniform(-6, 6), towards * rng.uniform(9.5, 12.5)]
        distance = np.linalg.norm((offsets - centre) / rng.uniform(5.5, 7.5, 3), axis=-1)
        lesions[name] = np.zeros(brain.shape, np.uint8)
        for label, radius in SHELLS:
            lesions[name][(distance <= radius) & brain] = label
    tissue = lesions["left"] + lesions["right"]
    image = np.select([tissue == label for label in SIGNAL], [np.reshape(s, (4, 1, 1, 1)) for s in SIGNAL.values()])
    return (np.maximum(image + rng.normal(0, 8, image.shape), 1) * brain).astype(np.int16), lesions[side]


def write_phantoms(folder: Path, reports: Path, numbers: Sequence[int], orientations: Sequence[str] = ("LPS",)) -> None:
    """Write cases in BraTS 2020's layout, in each of `orientations` by turns. The number alone decides a case."""
    reports.mkdir(parents=True, exist_ok=True)
    for place, number in enumerate(numbers):
        rng, case_id = np.random.default_rng(number), f"BraTS20_Training_{number:03d}"
        side, orientation = ("left", "right")[number % 2], orientations[place % len(orientations)]
        image, labels = draw_phantom(rng, side)
        (folder / case_id).mkdir(parents=True, exist_ok=True)
        for suffix, voxels in zip((*SEQUENCES, "seg"), (*image, labels), strict=True):
            path = folder / case_id / f"{case_id}_{suffix}.nii.gz"
            write_volume(reorient(voxels, GRID.orientation, orientation), GRID.reoriented(orientation), path)
        wording = REPORTS[number % len(REPORTS)]  # six cases in a row pair each wording with each side
        (reports / f"{case_id}.txt").write_text(wording.format(side=side), encoding="utf-8")
