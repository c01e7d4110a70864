"""Cases in a BraTS download, however it is nested and spelt."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nnunetv2_umcf.files.names import image_stem, published_spelling, require_folder, sequence_named

MASK = "mask"
ALL_SEQUENCES = "4D image"
_MASK_SUFFIXES = ("seg", "gtv")
# What a browser or a second packing leaves, as in x.nii.gz.gz and x.nii (1).gz.
_ODD_ENDING = re.compile(
    r"([^.].*?)\.nii(?!\.gz$)(\.(nii|gz|zip|tar|bz2|xz|part|crdownload)| ?\(\d+\))+", re.IGNORECASE
)
_DECATHLON_CASE = re.compile(r"brats_\d{3}", re.IGNORECASE)


@dataclass
class DownloadedCase:
    """All files that claim each role: a sequence, `MASK`, or the Decathlon's `ALL_SEQUENCES`."""

    case_id: str
    files: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    @property
    def has_images(self) -> bool:
        return any(role != MASK for role in self.files)

    @property
    def first_file(self) -> Path:
        return next(iter(self.files.values()))[0]

    def paths(self, roles: Iterable[str]) -> list[Path]:
        return [self.files[role][0] for role in roles]

    def faults(self, roles: Iterable[str]) -> list[str]:
        """What keeps this case from having exactly one file for each of `roles`."""
        folder = self.first_file.parent
        faults = []
        for role in roles:
            if role not in self.files:
                faults.append(f"Case {self.case_id}: no {role} in {folder}. Add the file, or move the case away.")
            elif len(self.files[role]) > 1:
                copies = " and ".join(map(str, self.files[role]))
                faults.append(f"Case {self.case_id}: its {role} is stored twice, as {copies}. Keep one.")
            elif odd := _ODD_ENDING.fullmatch((path := self.files[role][0]).name):
                faults.append(
                    f"Case {self.case_id}: {path} ends in {path.name[odd.end(1) :]}, not in .nii.gz or .nii. "
                    "Unpack it if it was packed twice, download it again if it is unfinished, or else rename it."
                )
        return faults


def scan_download(folder: Path, without: Path | None = None) -> dict[str, DownloadedCase]:
    """Group the NIfTI files under `folder` by case, leaving out the folder `without`."""
    require_folder(folder)
    cases: dict[str, DownloadedCase] = {}
    for directory, stems in _nifti_files(folder, without):
        roles = {path: case_and_role(stem, directory) for path, stem in stems.items()}
        here = {}
        for path, found in roles.items():
            if found:
                case_id, role = found
                key = case_id.lower()
                spelling = directory.name if directory.name.lower() == key else case_id
                here[key] = cases.setdefault(key, DownloadedCase(published_spelling(spelling)))
                here[key].files[role].append(path)
        # BraTS20_Training_355 has its mask as W39_1998.09.19_Segm.nii.
        if len(here) == 1 and MASK not in (case := next(iter(here.values()))).files:
            for path, stem in stems.items():
                if roles[path] is None and stem.lower().endswith(("segm", "segmentation")):
                    case.files[MASK].append(path)
    for case in cases.values():
        for role, paths in case.files.items():  # an oddly ended file counts only where it is all there is
            case.files[role] = [path for path in paths if not _ODD_ENDING.fullmatch(path.name)] or paths
    return {case.case_id: case for case in sorted(cases.values(), key=lambda case: case.case_id)}


def is_decathlon_file(path: Path) -> bool:
    return _DECATHLON_CASE.fullmatch(image_stem(path) or "") is not None


def case_and_role(stem: str, directory: Path) -> tuple[str, str] | None:
    """Whose file this is, and what it holds."""
    if _DECATHLON_CASE.fullmatch(stem):
        return stem, MASK if directory.name.lower().startswith("labels") else ALL_SEQUENCES
    # The longest suffix that names a role wins, so that x_t2_flair is the FLAIR of x.
    for start in [0, *(separator.end() for separator in re.finditer(r"[-_]", stem))]:
        role = MASK if stem[start:].lower() in _MASK_SUFFIXES else sequence_named(stem[start:])
        if role:
            return stem[:start].rstrip("-_") or directory.name, role
    return None


def _nifti_files(folder: Path, without: Path | None) -> Iterator[tuple[Path, dict[Path, str]]]:
    """Each visible folder under `folder`, once even if links lead to it again, with its NIfTI files' stems."""

    def stop(error: OSError) -> None:
        raise error

    seen = {without.resolve()} if without else set()
    for name, subfolders, files in os.walk(folder.absolute(), onerror=stop, followlinks=True):
        directory = Path(name)
        if directory.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(directory.resolve())
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith(".") and sub != "__MACOSX")
        yield directory, {directory / file: stem for file in sorted(files) if (stem := _stem(file))}


def _stem(name: str) -> str | None:
    return odd[1] if (odd := _ODD_ENDING.fullmatch(name)) else image_stem(Path(name))
