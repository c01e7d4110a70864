"""Reference masks, read in the labels of the predictions that they are set against."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import EDITIONS, find_edition
from nnunetv2_umcf.brats.labels import relabel, scheme_of
from nnunetv2_umcf.brats.mask_folders import MaskFolder, dataset_json_of, open_references
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.cases import find_masks
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.files.names import published_spelling
from nnunetv2_umcf.files.volumes import Header
from nnunetv2_umcf.inspection.regions import Labels
from text_priors.errors import name_some


@dataclass(frozen=True)
class ReferenceSource:
    """A folder, with the command line's --edition and --reference-labels."""

    folder: Path
    edition: str | None = None
    labels: str | None = None

    @staticmethod
    def beside(images: Path) -> Path:
        """labelsTs for imagesTs, and otherwise the folder of the images itself."""
        folder = images.absolute()  # "." has no name
        labels = folder.parent / folder.name.replace("images", "labels")
        return labels if labels.is_dir() else images


class References:
    def __init__(self, source: ReferenceSource, labels: Labels) -> None:
        self.folder, self.labels = source.folder, labels
        edition = find_edition(source.edition) if source.edition else labels.edition
        self.brats: MaskFolder | None = None
        if edition and labels.scheme and not labels.ignored:
            self.brats = open_references(source.folder, edition, source.labels)
        self.paths = self.brats.paths if self.brats else find_masks(source.folder)
        if labels.scheme and not self.brats and (source.labels or self._may_number_otherwise()):
            raise UmcfError(
                f"The masks in {source.folder} may number the tissues otherwise than the predictions do. "
                "State their BraTS edition, as in --edition 2023."
            )

    def __contains__(self, case_id: str) -> bool:
        return published_spelling(case_id) in self.paths

    def require(self, case_ids: Iterable[str]) -> None:
        if missing := [case_id for case_id in case_ids if case_id not in self]:
            raise UmcfError(f"{self.folder} has no mask for {name_some(missing)}. Name the folder that has them.")

    def read(self, case_id: str, like: Header) -> np.ndarray:
        """On the grid of `like`, in its orientation."""
        case_id = published_spelling(case_id)
        if self.brats and self.labels.scheme:
            mask, _ = self.brats.read(case_id, like)
            relabel(mask, self.brats.edition.labels, self.labels.scheme, self.paths[case_id])
        else:
            mask, _ = read_mask(self.paths[case_id], like)
            self.labels.require_known(mask, self.paths[case_id])
        return mask

    def _may_number_otherwise(self) -> bool:
        """nnU-Net's own BraTS script exchanges the labels 1 and 2 of the download."""
        if description := dataset_json_of(self.folder):
            return scheme_of(read_json(description)) != self.labels.scheme
        return any(edition.publishes(case_id) for edition in EDITIONS.values() for case_id in self.paths)
