"""What file names and channel names say."""

import re
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError

NIFTI_ENDINGS = (".nii.gz", ".nii")

# In the order of a converted dataset's channels.
SEQUENCE_SPELLINGS = {
    "T1": ("t1", "t1n", "t1w", "t1native", "t1pre"),
    "T1ce": ("t1ce", "t1c", "t1gd", "t1wce", "t1wgd", "t1post", "t1contrast", "ct1"),
    "T2": ("t2", "t2w"),
    "FLAIR": ("flair", "t2f", "t2flair", "t2wflair", "fla"),
}
SEQUENCES = tuple(SEQUENCE_SPELLINGS)


def sequence_named(name: str) -> str | None:
    """Which of `SEQUENCES` a channel name or a file suffix means, if any."""
    plain = re.sub(r"[^a-z0-9]", "", name.lower())
    return next((sequence for sequence, spellings in SEQUENCE_SPELLINGS.items() if plain in spellings), None)


def endings_like(file_ending: str) -> tuple[str, ...]:
    """The endings to accept where a dataset names `file_ending`."""
    return NIFTI_ENDINGS if file_ending.lower() in NIFTI_ENDINGS else (file_ending.lower(),)


def image_stem(path: Path, endings: tuple[str, ...] = NIFTI_ENDINGS) -> str | None:
    """The name without its ending, in any letter case. None for other files, and for hidden ones such as `._x`."""
    if path.name.startswith("."):
        return None
    return next((path.name[: -len(ending)] for ending in endings if path.name.lower().endswith(ending)), None)


def published_spelling(case_id: str) -> str:
    """A BraTS id in the organisers' letter case. Other names stay as they are."""
    if re.fullmatch(r"brats_\d{3}", case_id, re.IGNORECASE):
        return case_id.upper()
    if re.fullmatch(r"brats(20_[a-z]+|2021)_\d+", case_id, re.IGNORECASE):
        return "BraTS" + case_id[5:].title()
    if re.fullmatch(r"brats(-[a-z]{2,3})+-\d+-\d+", case_id, re.IGNORECASE):
        return "BraTS" + case_id[5:].upper()
    if re.fullmatch(r"brats-goat-\d+", case_id, re.IGNORECASE):
        return "BraTS-GoAT" + case_id[10:]
    return case_id


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        remedy = "Name a folder; unpack an archive first." if folder.exists() else "Check the path."
        raise UmcfError(f"{folder} is not a folder. {remedy}")
