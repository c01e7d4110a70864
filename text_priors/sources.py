"""Where a cache's reports come from, and what that place holds now."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from text_priors.errors import TextPriorError
from text_priors.reports import Reports, match_reports, named_reports, report_files, require_a_match
from text_priors.tables import TABLE_SUFFIXES

_IMAGE_ENDINGS = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd")


def remember(path: Path, home: Path) -> str:
    """A path as the cache in the folder `home` stores it: relative if inside, so that the folder can move."""
    path, home = path.resolve(), home.resolve()
    return str(path.relative_to(home) if path.is_relative_to(home) else path)


def is_image_folder(path: Path, home: Path) -> bool:
    return path.is_dir() and (path.resolve() == home.resolve() or bool(_image_names(path)))


def looks_chosen(path: Path, home: Path) -> bool:
    """Whether `path` can only be the user's own table or folder of reports."""
    if path.is_dir():
        return not is_image_folder(path, home) and any(report_files(path))
    return path.exists() or path.suffix.lower() in TABLE_SUFFIXES


def current_reports(source: Path | None, case_ids: Sequence[str], cached: Collection[str], home: Path) -> Reports:
    """The reports at `source` for the cases asked for and those in the cache. A source that is not here has none."""
    cases = sorted({*case_ids, *cached})
    if source is None or not source.exists():
        return Reports(missing=tuple(cases))
    reports = match_reports(source, named_reports(source), cases)
    # When only some cases are asked for, the reports of the others are not strays.
    images = _image_names(home) + _image_names(source) if reports.unmatched else []
    others = {name[:end] for name in images for end, mark in enumerate(name) if mark in "_-."}
    # Nor is a text file beside the images, such as "todo.txt", whose name is nothing like a case's.
    unrelated = (
        is_image_folder(source, home) and not reports.near_misses and not re.search(r"\d", "".join(reports.unmatched))
    )
    if others.isdisjoint(reports.unmatched) and not unrelated:
        require_a_match(source, reports)
    return replace(reports, unmatched=tuple(name for name in reports.unmatched if name not in others))


def require_reports(source: Path, home: Path) -> None:
    if not source.exists():
        raise TextPriorError(f"There are no reports at {source}: it does not exist.")
    if source.is_dir() and not is_image_folder(source, home) and not any(report_files(source)):
        raise TextPriorError(f"{source} holds no <case>.txt. If the reports are in a table, give that file itself.")


def differing(images: Path, reports: Reports) -> list[str]:
    """Cases with a report beside their images that `reports` does not agree with."""
    if not reports.texts or not images.is_dir():
        return []
    beside = match_reports(images, named_reports(images), [*reports.texts, *reports.missing])
    return [case for case, text in beside.texts.items() if reports.texts.get(case) != text]


def _image_names(folder: Path) -> list[str]:
    return [file.name for file in folder.iterdir() if file.name.endswith(_IMAGE_ENDINGS)] if folder.is_dir() else []
