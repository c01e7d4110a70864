"""Reading the split that a paper or a dataset publishes."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from nnunetv2_umcf.brats.splits import Splits, split_by_patient
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.downloads import case_and_role
from nnunetv2_umcf.files.names import image_stem

_PARTS = {"train": r"train(ing)?", "val": r"val(id|idation)?|dev", "test": r"test(ing)?|he?[ao]?ld.?out"}
_NAME_FIELDS = ("case_id", "case", "id", "label", "image", "name")
_FORMS = (
    "Give nnU-Net's splits_final.json; a JSON object with lists under train, val and test; a MONAI data list with "
    "folds, as TextBraTS's Train.json; or a table of case names, each with train, val, test or a fold's number."
)
_Parts = dict[str, list[str]]  # by "train", "val", "test", or the number of the fold that validates on them


@dataclass(frozen=True)
class PublishedSplit:
    folds: Splits
    absent: list[str]  # listed for training or validation, but not among the cases


def read_published_split(path: Path, case_ids: Collection[str], pattern: str | None) -> PublishedSplit:
    """The folds that `path` makes of `case_ids`. If it names no validation cases, its training cases get five folds."""
    known = {case_id.lower(): case_id for case_id in case_ids}
    absent: set[str] = set()
    try:
        listed = _json_folds(read_json(path)) if path.suffix.lower() == ".json" else _folds(_table_parts(path, known))
    except (AttributeError, KeyError, TypeError, IndexError, StopIteration):
        listed = []
    if not (listed and all(fold["train"] for fold in listed)):
        raise UmcfError(f"{path} does not say which cases to train on. {_FORMS}")

    def present(names: list[str]) -> list[str]:
        found = {name: next((known[key] for key in _spellings(name) if key in known), None) for name in names}
        absent.update(name for name, case_id in found.items() if case_id is None)
        return sorted({case_id for case_id in found.values() if case_id})

    folds = [{side: present(fold[side]) for side in ("train", "val")} for fold in listed]
    for number, (fold, names) in enumerate(zip(folds, listed, strict=True)):
        if empty := [side for side in fold if names[side] and not fold[side]]:
            raise UmcfError(
                f"No case with a mask is among those that {path} lists as {empty[0]} of fold {number}, such as "
                f"{names[empty[0]][0]}. Check that the split belongs to this download."
            )
        if both := sorted(set(present(names.get("test", []))) & {*fold["train"], *fold["val"]}):
            raise UmcfError(f"{path} lists {both[0]} for testing and also for training or validation. Correct it.")
    if not any(fold["val"] for fold in folds):
        folds = split_by_patient(folds[0]["train"], pattern)
    return PublishedSplit(folds, sorted(absent))


def _json_folds(content: list[dict[str, object]] | dict[str, object]) -> Splits:
    folds = []
    for group in content if isinstance(content, list) else [content]:
        parts = defaultdict(list)
        for key, entries in group.items():
            if (part := _part_named(key)) and isinstance(entries, list):
                for entry in entries:
                    numbered = part == "train" and isinstance(entry, dict) and "fold" in entry
                    parts[str(entry["fold"]) if numbered else part].append(_name_in(entry))
        folds += _folds(parts)
    return folds


def _table_parts(path: Path, known: Collection[str]) -> _Parts:
    from text_priors.grids import read_grids  # pandas is slow to import

    def is_entry(row: Sequence[str]) -> bool:
        """The table is read from the first such row, which leaves out any title and header."""
        names_a_case = any(key in known for cell in row for key in _spellings(cell))
        return len(row) > 1 and (names_a_case or (sum(map(bool, row)) > 1 and any(map(_part_or_fold, row))))

    parts = defaultdict(list)
    for grid in read_grids(path, is_entry):
        filled = grid != ""
        rows = grid.loc[filled.any(axis="columns"), filled.any()]
        if rows.shape[1] != 2:
            raise UmcfError(f"{path} has {rows.shape[1]} columns. Keep only the case's name and its part or fold.")
        if not any(map(_part_or_fold, rows.iloc[:, 1])):
            rows = rows.iloc[:, ::-1]
        for number, name, cell in rows.itertuples():
            if not (name and (part := _part_or_fold(cell))):
                raise UmcfError(f"Row {number} of {path} has {cell!r} beside {name!r}. {_FORMS}")
            parts[part].append(name)
    return parts


def _part_or_fold(cell: str) -> str | None:
    return str(int(match[1])) if (match := re.fullmatch(r"(-1|\d{1,2})(\.0*)?", cell)) else _part_named(cell)


def _folds(parts: _Parts) -> Splits:
    named = {part: parts.get(part, []) for part in _PARTS}
    numbers = sorted(filter(str.isdigit, parts), key=int)
    always = named["train"] + parts.get("-1", [])  # MONAI's number for cases that no fold validates on
    return [
        {**named, "train": always + [name for n in numbers if n != number for name in parts[n]], "val": parts[number]}
        for number in numbers
    ] or [named]


def _part_named(word: str) -> str | None:
    return next((part for part, names in _PARTS.items() if re.fullmatch(names, word.strip(), re.IGNORECASE)), None)


def _name_in(entry: object) -> str:
    if isinstance(entry, dict):
        return _name_in(next(entry[field] for field in _NAME_FIELDS if field in entry))
    return _name_in(entry[0]) if isinstance(entry, list) else str(entry)


def _spellings(name: str) -> list[str]:
    """What a list's entry may mean: it is a case's name, or the path of one of its files."""
    path = Path(*PureWindowsPath(name).parts)  # which takes either kind of slash
    stem = image_stem(path) or path.name
    found = case_and_role(stem, path.parent)
    return [stem.lower(), *([found[0].lower()] if found else [])]
