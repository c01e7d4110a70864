"""Predictions as a zip that a BraTS portal accepts."""

import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from nnunetv2_umcf.brats.editions import Edition, check_case_ids, find_edition
from nnunetv2_umcf.brats.mask_folders import MaskFolder, open_predictions
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse, try_cases
from nnunetv2_umcf.files.cases import find_first_images
from nnunetv2_umcf.files.downloads import is_decathlon_file
from nnunetv2_umcf.files.names import SEQUENCES
from nnunetv2_umcf.files.volumes import read_header, write_volume
from text_priors.atomic import atomic_path
from text_priors.errors import name_some


@dataclass(frozen=True)
class Submission:
    predictions: MaskFolder
    empty_cases: list[str]
    off_atlas_cases: list[str]  # their input images are not of the size that the organisers publish


def submit(predictions: Path, images: Path, edition: str, output: Path, labels: str | None = None) -> Submission:
    """Write one mask for each case of `images`, in the edition's labels and on the image's grid, as a flat zip.

    The predictions are only read, and the zip is written only if no case has a fault.
    """
    facts = find_edition(edition)
    if output.suffix.lower() != ".zip":
        raise UmcfError(f"The submission is a zip file, so its name must end in .zip: {output} does not.")
    inputs = find_first_images(images)
    check_case_ids(facts, inputs)
    masks = open_predictions(predictions, facts, labels)

    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(output) as draft, TemporaryDirectory(dir=draft.parent) as staging:

        def stage(case_id: str) -> tuple[bool, bool]:
            image = read_header(inputs[case_id], len(SEQUENCES) if is_decathlon_file(inputs[case_id]) else 1)
            mask, _ = masks.read(case_id, image)
            write_volume(mask, image.grid, Path(staging, f"{case_id}.nii.gz"))
            return not mask.any(), bool(facts.atlas_sizes) and image.grid.size not in facts.atlas_sizes

        findings, faults = try_cases(stage, [case_id for case_id in inputs if case_id in masks.paths], "Packing")
        refuse(_name_faults(inputs, masks, images, facts) + faults)
        with ZipFile(draft, "w") as archive:
            for path in sorted(Path(staging).iterdir()):
                archive.write(path, path.name)
    return Submission(
        masks,
        empty_cases=[case_id for case_id, (empty, _) in findings.items() if empty],
        off_atlas_cases=[case_id for case_id, (_, off_atlas) in findings.items() if off_atlas],
    )


def _name_faults(inputs: dict[str, Path], masks: MaskFolder, images: Path, edition: Edition) -> list[str]:
    faults = []
    if missing := [case_id for case_id in inputs if case_id not in masks.paths]:
        faults.append(f"No prediction in {masks.folder} for {', '.join(missing)}. Predict these cases too.")
    if unknown := [case_id for case_id in masks.paths if case_id not in inputs]:
        faults.append(
            f"No image in {images} for {name_some(unknown)}, and one unknown case voids an upload. "
            "Check --images, or move these predictions away."
        )
    if misnamed := [case_id for case_id in inputs if not re.search(f"{edition.upload_pattern}$", case_id)]:
        faults.append(
            f"{name_some(misnamed)}: not named like the cases of {edition.title}, so the upload would be rejected. "
            "Check --edition, and keep the organisers' case names."
        )
    return faults
