"""Which cases of a download are for training and which for testing."""

import re
from dataclasses import dataclass
from pathlib import Path

from nnunetv2_umcf.brats.editions import Edition, check_case_ids
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.downloads import ALL_SEQUENCES, MASK, DownloadedCase, scan_download
from nnunetv2_umcf.files.names import SEQUENCES


@dataclass(frozen=True)
class SourceCase:
    case_id: str
    images: list[Path]
    mask: Path | None
    is_test: bool

    @property
    def files(self) -> list[Path]:
        return [*self.images, self.mask] if self.mask else self.images


def find_sources(source: Path, test: Path | None, edition: Edition) -> tuple[dict[str, SourceCase], list[str]]:
    """The complete cases of `source` and `test`, and the faults of the others.

    A case of `source` may lack its mask only where its path says "validation" or "test": it is then a test case.
    """
    if test is not None and test.resolve() == source.resolve():
        raise UmcfError(f"--test names the training folder {source} again. Give it other cases, or leave it out.")
    from_source = _scan(source, test, edition)
    from_test = _scan(test, source, edition) if test else {}
    if not any(MASK in case.files for case in from_source.values()):
        raise UmcfError(
            f"No case in {source} has a mask. Give the training download first, and cases without masks with --test."
        )

    image_roles = [ALL_SEQUENCES] if edition.stacked_sequences else list(SEQUENCES)
    source_ids = {case_id.lower() for case_id in from_source}
    cases, faults = {}, []
    for case in [*from_source.values(), *from_test.values()]:
        in_test = from_test.get(case.case_id) is case
        is_test = in_test or _is_filed_for_testing(case, source)
        has_mask = MASK in case.files or not is_test
        if in_test and case.case_id.lower() in source_ids:
            faults.append(f"Case {case.case_id} is in both {source} and {test}. Keep it in one.")
        elif case_faults := case.faults([*image_roles, MASK] if has_mask else image_roles):
            faults += case_faults
        else:
            mask = case.files[MASK][0] if has_mask else None
            cases[case.case_id] = SourceCase(case.case_id, case.paths(image_roles), mask, is_test)
    return cases, faults


def _scan(folder: Path, without: Path | None, edition: Edition) -> dict[str, DownloadedCase]:
    cases = scan_download(folder, without)
    if not cases:
        example = "imagesTr/BRATS_001.nii.gz" if edition.stacked_sequences else "<case>_t1.nii.gz or <case>-t1n.nii.gz"
        raise UmcfError(f"No BraTS cases in {folder}: no file is named like {example}. Unpack the download first.")
    check_case_ids(edition, cases)
    return cases


def _is_filed_for_testing(case: DownloadedCase, source: Path) -> bool:
    path = next(iter(case.files.values()))[0].relative_to(source.absolute())
    return MASK not in case.files and re.search(r"validation|test|imagesTs", str(path), re.IGNORECASE) is not None
