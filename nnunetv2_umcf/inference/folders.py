"""The output folder of a prediction: what may go there, what is there already, and the records beside the masks."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import read_json, write_json
from nnunetv2_umcf.files.images import is_whole

DATA_FOLDERS = ("imagesTr", "imagesTs", "labelsTr", "labelsTs", "gt_segmentations")


def refuse_to_overwrite(output: Path) -> None:
    """A prediction writes dataset.json, plans.json and <case> masks, which are names that nnU-Net's own data have."""
    output = output.resolve()
    of_dataset = (output / "dataset.json").exists() and any((output / name).is_dir() for name in DATA_FOLDERS)
    of_model = (output / "plans.json").exists() and any(output.glob("fold_*/checkpoint_*.pth"))
    in_dataset = output.name in DATA_FOLDERS and (output.parent / "dataset.json").exists()
    if of_dataset or of_model or in_dataset:
        raise UmcfError(
            f"The output folder {output} belongs to a dataset or a model, whose files a prediction "
            "would overwrite or mix with its own. Name a new folder."
        )


def is_finished(stem: Path, ending: str, with_probabilities: bool) -> bool:
    has_probabilities = zipfile.is_zipfile(f"{stem}.npz") and Path(f"{stem}.pkl").is_file()
    return is_whole(Path(f"{stem}{ending}")) and (has_probabilities or not with_probabilities)


def note_reports(folder: Path, had_report: Mapping[str, bool], part: int | None = None) -> str:
    """Write which cases had a report, keeping the entries of cases predicted earlier, and return a summary."""
    path = folder / ("reports_used.json" if part is None else f"reports_used_{part}.json")
    write_json({**(read_json(path) if path.exists() else {}), **had_report}, path)
    with_report = sum(had_report.values())
    return (
        f"{with_report} of {len(had_report)} cases have a report; {len(had_report) - with_report} get the generic "
        f"prior. {path} says which."
    )
