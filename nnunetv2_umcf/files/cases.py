"""Which cases a folder holds: as images for nnU-Net, as BraTS case folders, or as masks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse
from nnunetv2_umcf.files.downloads import ALL_SEQUENCES, MASK, DownloadedCase, scan_download
from nnunetv2_umcf.files.names import (
    NIFTI_ENDINGS,
    SEQUENCES,
    endings_like,
    image_stem,
    published_spelling,
    require_folder,
    sequence_named,
)
from text_priors.errors import name_some

_VOLUME_ENDINGS = (*NIFTI_ENDINGS, ".nrrd", ".mha", ".gipl")
_CHANNEL_FILE = re.compile(r"(.+)_(\d{4})")
_MASK_SUFFIX = re.compile(r"[-_]seg$", re.IGNORECASE)
_FILES_TRIED_FOR_DICOM = 200
NO_FILE = Path("(absent)")  # in a case's files, in place of a sequence that it is allowed to lack


def given_files(files: Sequence[Path]) -> list[Path]:
    return [path for path in files if path != NO_FILE]


def case_ids(folder: Path) -> list[str]:
    """The cases of an nnU-Net image folder, sorted."""
    return sorted(channel_files(folder))


def channel_files(folder: Path, endings: tuple[str, ...] = _VOLUME_ENDINGS) -> dict[str, dict[int, list[Path]]]:
    """The files named <case>_<4 digits>, by case and channel number."""
    cases: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path, stem in _stems(folder, endings).items():
        if match := _CHANNEL_FILE.fullmatch(stem):
            cases[match[1]][int(match[2])].append(path)
    return dict(sorted(cases.items()))


def find_cases(folder: Path, channel_names: Sequence[str], file_ending: str = ".nii.gz") -> dict[str, list[Path]]:
    """Each case's files, in the order of `channel_names`, from nnU-Net's names or else from BraTS case folders."""
    cases, faults = try_find_cases(folder, channel_names, file_ending)
    refuse(faults)
    return cases


def try_find_cases(
    folder: Path, channel_names: Sequence[str], file_ending: str = ".nii.gz", *, may_lack: bool = False
) -> tuple[dict[str, list[Path]], list[str]]:
    """As `find_cases`, but return the faults too. A faulty case has no files. A folder of no cases is refused."""
    folder, endings = Path(folder), endings_like(file_ending)
    if numbered := channel_files(folder, endings):
        faults = {
            case_id: _channel_faults(case_id, files, channel_names, may_lack) for case_id, files in numbered.items()
        }
        cases = {
            case_id: [] if faults[case_id] else [files.get(n, [NO_FILE])[0] for n in range(len(channel_names))]
            for case_id, files in numbered.items()
        }
        return cases, [*chain(*faults.values()), *_stray_faults(folder, endings, set(numbered))]
    if downloaded := [case for case in scan_download(folder).values() if case.has_images]:
        return _as_channels(downloaded, channel_names, may_lack)
    refuse_dicom(folder)
    found = name_some((path.name for path in sorted(folder.iterdir())), limit=5) or "nothing"
    raise UmcfError(
        f"No cases in {folder} (it holds {found}). Name the images <case>_0000{file_ending} and so on, for "
        f"{', '.join(channel_names)}, or give a folder of BraTS case folders."
    )


def refuse_dicom(folder: Path) -> None:
    """For a folder in which no case was found. DICOM files often have no ending, so their mark is looked for."""
    for path in islice(filter(Path.is_file, Path(folder).rglob("*")), _FILES_TRIED_FOR_DICOM):
        with suppress(PermissionError), path.open("rb") as file:
            if path.suffix.lower() in (".dcm", ".ima") or file.read(132)[128:] == b"DICM":
                raise UmcfError(
                    f"{folder} holds DICOM files, such as {path.relative_to(folder)}. Convert them to NIfTI first, "
                    f"for example with: dcm2niix -z y -o OUTPUT {folder}. A BraTS model also needs them registered "
                    "and skull-stripped: see docs/scans.md."
                )


def find_masks(folder: Path) -> dict[str, Path]:
    """Each case's mask: the files <case>.nii.gz or <case>_seg.nii.gz in `folder`, or else those of a BraTS download."""
    downloaded = {case_id: case for case_id, case in scan_download(folder).items() if MASK in case.files}
    claimed = {path for case in downloaded.values() if case.has_images for path in chain(*case.files.values())}
    loose: dict[str, DownloadedCase] = {}
    for path, stem in _stems(folder, _VOLUME_ENDINGS).items():
        if path.absolute() not in claimed:
            case_id = published_spelling(_MASK_SUFFIX.sub("", stem))
            loose.setdefault(case_id, DownloadedCase(case_id)).files[MASK].append(path)
    cases = loose or downloaded
    if not cases:
        raise UmcfError(f"No masks in {folder}. Give a folder of <case>.nii.gz files, or a BraTS download with masks.")
    refuse([fault for case in cases.values() for fault in case.faults([MASK])])
    return {case_id: case.files[MASK][0] for case_id, case in sorted(cases.items())}


def find_first_images(folder: Path) -> dict[str, Path]:
    """One image of each case, to give its grid, from an nnU-Net image folder or a BraTS download."""
    if numbered := channel_files(folder):
        return {published_spelling(case_id): files[min(files)][0] for case_id, files in numbered.items()}
    images = {
        case_id: next(case.files[role][0] for role in (*SEQUENCES, ALL_SEQUENCES) if role in case.files)
        for case_id, case in scan_download(folder).items()
        if case.has_images
    }
    if not images:
        raise UmcfError(f"No images in {folder}. Give the folder that was segmented, or the BraTS download.")
    return images


def _stems(folder: Path, endings: tuple[str, ...]) -> dict[Path, str]:
    require_folder(Path(folder))
    paths = [path for path in sorted(Path(folder).iterdir()) if not path.is_dir()]
    return {path: stem for path in paths if (stem := image_stem(path, endings))}


def _channel_faults(
    case_id: str, files: dict[int, list[Path]], channel_names: Sequence[str], may_lack: bool
) -> list[str]:
    faults = [
        f"Case {case_id}: channel {number} is stored twice, as {' and '.join(map(str, paths))}. Keep one."
        for number, paths in files.items()
        if len(paths) > 1
    ]
    missing = [f"{case_id}_{n:04d} ({name})" for n, name in enumerate(channel_names) if n not in files]
    extra = [paths[0].name for number, paths in files.items() if number >= len(channel_names)]
    if extra or (missing and not may_lack):
        causes = [f"{verb} {', '.join(names)}" for verb, names in [("lacks", missing), ("has extra", extra)] if names]
        expected = ", ".join(f"_{number:04d} {name}" for number, name in enumerate(channel_names))
        faults.append(f"Case {case_id} {' and '.join(causes)}. The model needs exactly {expected}.")
    return faults


def _stray_faults(folder: Path, endings: tuple[str, ...], known: set[str]) -> list[str]:
    """Images of further cases, which would otherwise go unsegmented without a word."""
    strays = [
        path.name
        for path, stem in _stems(folder, endings).items()
        if not (_CHANNEL_FILE.fullmatch(stem) or _MASK_SUFFIX.search(stem) or stem in known)
        and not any(stem.startswith(f"{case_id}_") for case_id in known)
    ]
    advice = "not named <case>_0000 and so on, as the other images are. Rename or move"
    return [f"In {folder}, {name_some(strays)}: {advice} them."] if strays else []


def _as_channels(
    cases: list[DownloadedCase], channel_names: Sequence[str], may_lack: bool
) -> tuple[dict[str, list[Path]], list[str]]:
    roles = [role for name in channel_names if (role := sequence_named(name))]
    if len(roles) < len(channel_names):
        raise UmcfError(
            f"The model's channels ({', '.join(channel_names)}) are not all BraTS sequences, so BraTS case folders "
            "cannot be matched to them. Name the images <case>_0000 and so on, in that order."
        )
    found: dict[str, list[Path]] = {}
    faults = []
    for case in cases:
        given = [role for role in roles if role in case.files or not may_lack] or roles
        faults += case.faults(given)
        paths = {} if case.faults(given) else dict(zip(given, case.paths(given), strict=True))
        found[case.case_id] = [paths.get(role, NO_FILE) for role in roles] if paths else []
    return found, faults
