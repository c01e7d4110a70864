"""A folder of masks, together with what their values mean."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import NECROSIS, OEDEMA, THREE_LABELS, Edition, Scheme, check_case_ids
from nnunetv2_umcf.brats.labels import describe, label_choices, relabel, scheme_of, stated_scheme
from nnunetv2_umcf.brats.swaps import looks_swapped
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse
from nnunetv2_umcf.files.cases import find_masks
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.downloads import MASK, scan_download
from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.files.results import VALIDATION, VALIDATION_WITHOUT_REPORTS
from nnunetv2_umcf.files.volumes import Header

# Folders of masks that nnU-Net describes in a dataset.json further up, and how far up.
_DESCRIBED_ABOVE = {r"labelsT[rs]|gt_segmentations|postprocessed": 1, f"{VALIDATION}|{VALIDATION_WITHOUT_REPORTS}": 2}


@dataclass(frozen=True)
class MaskFolder:
    folder: Path
    paths: dict[str, Path]
    edition: Edition
    scheme: Scheme
    known_from: str  # how we know the scheme, in words
    option: str  # the option with which a user can state it

    def read(self, case_id: str, like: Header | None = None) -> tuple[np.ndarray, Header]:
        """A case's mask in the edition's labels; with `like`, on that image's grid."""
        mask, header = read_mask(self.paths[case_id], like)
        remedy = f"That is {self.known_from}. Check --edition, or state the labels with {self.option}."
        relabel(mask, self.scheme, self.edition.labels, header.path, remedy)
        return mask, header

    def refuse_swapped(self) -> None:
        """Refuse masks in which, as far as a sample shows, necrosis and oedema have each other's values."""
        if {self.scheme.get(1), self.scheme.get(2)} == {NECROSIS, OEDEMA} and looks_swapped(self.paths, self.scheme):
            swapped = {**self.scheme, 1: self.scheme[2], 2: self.scheme[1]}
            raise UmcfError(
                f"Read as {describe(self.scheme)} ({self.known_from}), the masks in {self.folder} have necrosis all "
                "around the oedema. Labels 1 and 2 are probably swapped, as nnU-Net's own BraTS script does. "
                f"State which holds: {label_choices(self.edition, self.option, swapped)}."
            )

    def summary(self) -> str:
        return f"{self.folder} ({describe(self.scheme)}; {self.known_from})"


def open_predictions(folder: Path, edition: Edition, labels: str | None = None) -> MaskFolder:
    """`labels` is as in `stated_scheme`; without it, the folder's dataset.json or else the edition decides."""
    return _open(folder, find_masks(folder), edition, labels, "--labels")


def open_references(folder: Path, edition: Edition, labels: str | None = None) -> MaskFolder:
    """As `open_predictions`, but a BraTS download counts before any loose masks beside it."""
    option = "--reference-labels"
    downloaded = {name: case for name, case in scan_download(folder).items() if case.has_images and MASK in case.files}
    if not downloaded or labels:
        return _open(folder, find_masks(folder), edition, labels, option)
    refuse([fault for case in downloaded.values() for fault in case.faults([MASK])])
    check_case_ids(edition, downloaded)
    paths = {case_id: case.files[MASK][0] for case_id, case in downloaded.items()}
    masks = MaskFolder(folder, paths, edition, edition.labels, f"as {edition.title} publishes them", option)
    masks.refuse_swapped()
    return masks


def dataset_json_of(folder: Path) -> Path | None:
    """The dataset.json that describes the masks in `folder`."""
    candidates = [folder]
    for named in (folder.absolute(), folder.resolve()):
        heights = [height for pattern, height in _DESCRIBED_ABOVE.items() if re.fullmatch(pattern, named.name)]
        candidates += [parent for height in heights for parent in named.parents[height - 1 : height]]
    return next((path for place in candidates if (path := place / "dataset.json").is_file()), None)


def _open(folder: Path, paths: dict[str, Path], edition: Edition, labels: str | None, option: str) -> MaskFolder:
    if labels:
        scheme = stated_scheme(labels, edition, option)
        return MaskFolder(folder, paths, edition, scheme, f"as {option} {labels} says", option)
    description = dataset_json_of(folder)
    if description is None:
        # Masks of 2020 and 2021 are often relabelled as in 2023 under their old names. If not, label 4 shows it.
        relabelled = edition.labels == THREE_LABELS
        check_case_ids(edition, [case_id for case_id in paths if not (relabelled and case_id.startswith("BraTS20"))])
        scheme, known_from = edition.labels, f"as in {edition.title}, since there is no dataset.json"
    elif found := scheme_of(read_json(description)):
        scheme, known_from = found, f"as {description} says"
    else:
        choices = label_choices(edition, option)
        raise UmcfError(f"The label names in {description} do not tell which tissue is which. State it: {choices}.")
    masks = MaskFolder(folder, paths, edition, scheme, known_from, option)
    # Masks can have lost their dataset.json, or have been converted beside it. The values 1, 2, 3 do not show that.
    if description is None or scheme.get(1) != edition.labels[1]:
        masks.refuse_swapped()
    return masks
