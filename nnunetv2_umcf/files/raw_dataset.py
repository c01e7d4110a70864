"""The images of an nnU-Net dataset, and the faults in them that nnU-Net's preprocessing takes in silence."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.cases import channel_files, find_cases
from nnunetv2_umcf.files.datasets import Dataset, channel_names, read_json, reorients
from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.images import clean_sequences, read_headers, read_mask, require_itk_reads
from nnunetv2_umcf.files.label_scheme import check_label_scheme, require_declared
from nnunetv2_umcf.files.volumes import read_voxels


def raw_cases(dataset: Dataset, folder_name: str) -> dict[str, list[Path]]:
    """The cases in imagesTr or imagesTs; none if the folder is not on this machine, or has no images."""
    folder = dataset.raw / folder_name
    if not (folder.is_dir() and channel_files(folder)):
        return {}
    description = read_json(dataset.raw / "dataset.json")
    return find_cases(folder, channel_names(description), description["file_ending"])


def check_training_cases(
    dataset: Dataset, look: Callable[[str, np.ndarray, Grid], None] | None = None, *, may_lack: bool = False
) -> int:
    """Read every training image and mask to its end, refuse all faults at once, and return the number of cases.

    `look` is given each sound case's id, its (channels, z, y, x) image in RAS, and the grid of that. With
    `may_lack`, a sequence may be 0 everywhere.
    """
    cases = raw_cases(dataset, "imagesTr")
    description = read_json(dataset.raw / "dataset.json") if cases else {}
    reader = description.get("overwrite_image_reader_writer", "")
    if cases:
        check_label_scheme(description)

    def check(case_id: str) -> None:
        mask = dataset.raw / "labelsTr" / f"{case_id}{description['file_ending']}"
        headers = read_headers([*cases[case_id], mask])
        if reader.startswith("SimpleITK"):
            require_itk_reads(headers)
        if not reorients(reader) and len({header.grid.orientation for header in headers}) > 1:
            stored = ", ".join(f"{header.path.name} as {header.grid.orientation}" for header in headers)
            raise UmcfError(
                f'nnU-Net has stacked {stored}. Add "overwrite_image_reader_writer": "SimpleITKIOWithReorient" to '
                "dataset.json."
            )
        sequences = [reorient(np.array(read_voxels(h), np.float32), h.grid.orientation, "RAS") for h in headers[:-1]]
        if clean_sequences(sequences, cases[case_id], may_lack=may_lack):
            raise UmcfError("its background is NaN, which nnU-Net's preprocessing spreads everywhere. Set it to 0.")
        require_declared(read_mask(mask)[0], description, mask)
        if look:
            look(case_id, np.stack(sequences), headers[0].grid.reoriented("RAS"))

    try:
        return len(map_cases(check, cases, "Checking the training cases"))
    except UmcfError as error:
        raise UmcfError(f"{error}\nThen run nnUNetv2_plan_and_preprocess again.") from None
