"""Small invented cohorts, written by nibabel, in which every volume and side is known by construction."""

import csv
import json

import nibabel as nib
import numpy as np

from nnunetv2_umcf.cli.main import main

# Arrays are (x, y, z) in RAS: x grows to the patient's right. The brain is off the middle of the picture.
SHAPE, SPACING = (60, 30, 20), (2.0, 3.0, 4.0)
BRAIN = np.s_[2:38, 3:27, 2:18]
LEFT, RIGHT = np.s_[6:14, 8:16, 5:11], np.s_[23:29, 14:22, 8:14]
VOXEL_ML = 0.024
LABELS = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [1, 3], "enhancing tumor": [3]}
CHANNELS = ["T1", "T1ce", "T2", "FLAIR"]


def tumour(*boxes, core=3):
    """Oedema, around a core that is one voxel smaller on every side."""
    mask = np.zeros(SHAPE, np.uint8)
    for box in boxes:
        mask[box] = 2
        mask[box][1:-1, 1:-1, 1:-1] = core
    return mask


def save(voxels, path, orientation="RAS"):
    image = nib.Nifti1Image(voxels, np.diag([*SPACING, 1]))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.as_reoriented(nib.orientations.ornt_transform(_axes("RAS"), _axes(orientation))).to_filename(path)


def _axes(orientation):
    return nib.orientations.axcodes2ornt(tuple(orientation))


class Folders:
    def __init__(self, root):
        self.images, self.masks, self.references, self.out = (root / n for n in ("images", "masks", "truth", "out"))
        self.masks.mkdir()
        self.notes = {}
        self.describe(LABELS, CHANNELS)

    def describe(self, labels, channels):
        self.channels = channels
        description = {"labels": labels, "channel_names": dict(enumerate(channels)), "file_ending": ".nii.gz"}
        (self.masks / "dataset.json").write_text(json.dumps(description))

    def add(self, name, mask, report=None, reference=None, orientation="RAS", air=0, **notes):
        """In every sequence, the brain is brighter where the mask is."""
        rng = np.random.default_rng(0)
        image = rng.integers(air + 1, size=SHAPE).astype(np.int16)
        image[BRAIN] = rng.integers(100, 110, image[BRAIN].shape)
        if mask is not None:
            image[mask > 0] = 300
            save(mask, self.masks / f"{name}.nii.gz", orientation)
        for number in range(len(self.channels)):
            save(image, self.images / f"{name}_{number:04d}.nii.gz", orientation)
        if report:
            (self.images / f"{name}.txt").write_text(report)
        if reference is not None:
            save(reference, self.references / f"{name}.nii.gz")
        if notes:
            self.notes[name] = notes
            (self.masks / "predictions.json").write_text(json.dumps({"format": 1, "cases": self.notes}))

    def run(self, *options):
        return main(["review", *map(str, [self.masks, "-i", self.images, "-o", self.out, *options])])

    def review(self, *options, exit_code=0):
        assert self.run(*options) == exit_code
        with (self.out / "cases.csv").open(encoding="utf-8") as file:
            return {row["case_id"]: row for row in csv.DictReader(file)}
