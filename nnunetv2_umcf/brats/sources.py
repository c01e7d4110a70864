"""Which cases of a download are for training and which for testing."""

import re
from dataclasses import dataclass
from pathlib import Path

from nnunetv2_umcf.brats.editions import Edition
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.cases import NO_FILE, given_files
from nnunetv2_umcf.files.downloads import ALL_SEQUENCES, MASK, DownloadedCase, scan_download

_TESTING = re.compile(r"(tests?|testing|val|valid|validation)(data|set|cases)?", re.IGNORECASE)
_HELD_OUT = re.compile(r"h[eo]ld.?out|(images|labels)Ts", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True)
class SourceCase:
    case_id: str
    images: list[Path]  # NO_FILE for a sequence that it is allowed to lack
    mask: Path | None
    is_test: bool
    in_source: bool  # as opposed to the folder of --test

    @property
    def files(self) -> list[Path]:
        return given_files([*self.images, self.mask or NO_FILE])


def find_sources(
    source: Path, test: Path | None, edition: Edition, passed_over: list[Path] | None = None, may_lack: bool = False
) -> tuple[dict[str, SourceCase], list[str]]:
    """The complete cases of `source` and `test`, and the faults of the others. Stray files go to `passed_over`.

    A case of `source` is a test case where its path says so, and only then may it lack its mask.
    """
    if test is not None and test.resolve() == source.resolve():
        raise UmcfError(f"--test names the training folder {source} again. Give it other cases, or leave it out.")
    image_roles = [ALL_SEQUENCES] if edition.stacked_sequences else list(edition.sequences)
    strays = [] if passed_over is None else passed_over
    from_source = _scan(source, test, edition, image_roles, strays)
    from_test = _scan(test, source, edition, image_roles, strays) if test else {}
    if not any(MASK in case.files for case in from_source.values()):
        raise UmcfError(
            f"No case in {source} has a mask. Give the training download first, and cases without masks with --test."
        )

    source_ids = {case_id.lower() for case_id in from_source}
    cases, faults = {}, []
    for case in [*from_source.values(), *from_test.values()]:
        in_test = from_test.get(case.case_id) is case
        is_test = in_test or _is_filed_for_testing(case, source)
        has_mask = MASK in case.files or not is_test
        needed = [role for role in image_roles if role in case.files or not may_lack] or image_roles
        if in_test and case.case_id.lower() in source_ids:
            faults.append(f"Case {case.case_id} is in both {source} and {test}. Keep it in one.")
        elif case_faults := case.faults([*needed, MASK] if has_mask else needed):
            faults += case_faults
        else:
            mask = case.files[MASK][0] if has_mask else None
            images = [case.files.get(role, [NO_FILE])[0] for role in image_roles]
            cases[case.case_id] = SourceCase(case.case_id, images, mask, is_test, not in_test)
    return cases, faults


def _scan(
    folder: Path, without: Path | None, edition: Edition, image_roles: list[str], passed_over: list[Path]
) -> dict[str, DownloadedCase]:
    cases = scan_download(folder, without)
    if not cases:
        example = "imagesTr/BRATS_001.nii.gz" if edition.stacked_sequences else "<case>_t1.nii.gz or <case>-t1n.nii.gz"
        raise UmcfError(f"No BraTS cases in {folder}: no file is named like {example}. Unpack the download first.")
    # One image alone can be a template, even where an edition needs no more.
    whole = [case for case in cases.values() if case.files.keys() >= set(image_roles) and len(case.files) > 1]
    forms = {_form(case.case_id) for case in whole}
    case_folders = {case.first_file.parent for case in whole if case.first_file.parent.name == case.case_id}

    def is_stray(case: DownloadedCase) -> bool:
        """A working file such as atlas_seg.nii.gz, and not what is left of a case."""
        unlike = bool(forms) and _form(case.case_id) not in forms and not edition.publishes(case.case_id)
        within_a_case = not case_folders.isdisjoint(case.first_file.parents)
        return unlike and (len(case.files) == 1 or within_a_case)

    for case in list(filter(is_stray, cases.values())):
        passed_over += [path for paths in cases.pop(case.case_id).files.values() for path in paths]
    return cases


def _form(case_id: str) -> str:
    return re.sub(r"\d+", "0", case_id.lower())


def _is_filed_for_testing(case: DownloadedCase, source: Path) -> bool:
    names = case.first_file.relative_to(source.absolute()).parts
    if MASK not in case.files:
        return any(map(_says_testing, names))
    # With a mask, the innermost folder that speaks of either decides, and train_val is for training.
    for name in reversed([name for name in names[:-1] if name.lower() != case.case_id.lower()]):
        if "train" in name.lower() or _says_testing(name):
            return "train" not in name.lower()
    return False


def _says_testing(name: str) -> bool:
    """By whole words, as in ValidationData and test_set, but not latest."""
    words = _WORD.findall(name)
    return any(map(_TESTING.fullmatch, words)) or _HELD_OUT.search(name) is not None
