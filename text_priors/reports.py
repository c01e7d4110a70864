"""Finding reports in a folder or a table, and matching their names to cases."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from text_priors.errors import TextPriorError, name_some
from text_priors.files import read_text, tidy
from text_priors.tables import TABLE_SUFFIXES, Pair, read_delimited, read_table

_NOT_A_REPORT = re.compile(r"readme|licen[sc]e|citation|changelog|requirements|notes?$|(md5|sha\d+)sums?", re.I)
_NAME_ENDING = re.compile(r"(?:[ _.-](?:flair_text|report|text|findings|txt|nii|gz))+$", re.I)
_PLACEHOLDER = re.compile(r"[\W_]*(?:#?n/?a|nan|null)?[\W_]*", re.I)
_FOLDER_DEPTH = 3


@dataclass(frozen=True)
class Reports:
    """What a folder or table holds for a list of cases.

    Attributes:
        texts: Case id to report; never an empty one.
        unmatched: Names of reports that belong to no case.
        missing: Cases without a report.
        near_misses: An unmatched name to the case without a report that it most resembles.
        empty: Cases that are named, but with an empty report.
    """

    texts: dict[str, str] = field(default_factory=dict)
    unmatched: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    near_misses: dict[str, str] = field(default_factory=dict)
    empty: tuple[str, ...] = ()

    def summary(self) -> str:
        lines = [f"{len(self.texts)} of {len(self.texts) + len(self.missing)} cases have a report."]
        if self.missing:
            lines.append(f"Without a report: {name_some(self.missing)}.")
        if self.unmatched:
            lines.append(f"Reports that match no case: {name_some(self.unmatched)}.")
        if self.near_misses:
            guesses = (f"{name} (for {case}?)" for name, case in self.near_misses.items())
            lines.append(f"Near misses: {name_some(guesses)}.")
        return "\n".join(lines)


def read_reports(path: Path, case_ids: Sequence[str] | None = None) -> Reports:
    """Read a folder of `<case>.txt`, the TextBraTS layout, one table or one report.

    A folder without reports is normal. Reports of which none matches one of `case_ids` are an error.
    """
    reports = match_reports(path, named_reports(Path(path)), case_ids)
    require_a_match(path, reports)
    return reports


def require_a_match(path: Path, reports: Reports) -> None:
    if reports.unmatched and not reports.texts and not reports.empty:
        raise TextPriorError(
            f"No report in {path} matches a case. Name each after its case, or move it away.\n{reports.summary()}"
        )


def named_reports(path: Path) -> list[Pair]:
    if path.is_dir():
        return [(_name_of(file, path), tidy(read_text(file))) for file in report_files(path)]
    if not path.exists():
        raise TextPriorError(f"There are no reports at {path}: it does not exist.")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_table(path)
    if path.suffix.lower() != ".txt":
        raise TextPriorError(
            f"Cannot read reports from {path}. Give a folder, or a .txt, {', '.join(TABLE_SUFFIXES)} file."
        )
    table = read_delimited(path)  # Excel saves tab-separated tables as .txt.
    return [(path.stem, tidy(read_text(path)))] if table is None else table


def report_files(folder: Path, depth: int = _FOLDER_DEPTH) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.suffix.lower() == ".txt":
            if not _NOT_A_REPORT.match(entry.stem):
                yield entry
        elif depth and entry.is_dir():
            yield from report_files(entry, depth - 1)


def _name_of(file: Path, root: Path) -> str:
    """`<case>/report.txt` is named by its folder."""
    return file.parent.name if file.parent != root and _NAME_ENDING.fullmatch(f"_{file.stem}") else file.stem


def match_reports(path: Path, pairs: Iterable[Pair], case_ids: Sequence[str] | None) -> Reports:
    exact = set(case_ids or ())
    loose: dict[str, list[str]] = {}
    for case in exact:
        loose.setdefault(_loose(case), []).append(case)
    texts: dict[str, str] = {}
    named, unmatched = set(), set()
    for name, text in pairs:
        text = "" if _PLACEHOLDER.fullmatch(text[:100]) and not any(map(str.isalnum, text[100:])) else text
        short = name if name in exact else _NAME_ENDING.sub("", name)
        candidates = [short] if case_ids is None or short in exact else loose.get(_loose(short), [])
        if len(candidates) != 1:
            unmatched |= {short} if text else set()
            continue
        case = candidates[0]
        named.add(case)
        if text and texts.setdefault(case, text).split() != text.split():
            raise TextPriorError(f"{path} holds two different reports for case {case}. Keep one, or merge them.")
    missing = sorted((exact or named) - texts.keys())
    return Reports(
        dict(sorted(texts.items())),
        tuple(sorted(unmatched)),
        tuple(missing),
        _near_misses(sorted(unmatched), missing),
        tuple(sorted(named - texts.keys())),
    )


def _loose(name: str) -> str:
    """Letter case does not count, nor the leading zeros that spreadsheets take off a number."""
    return name.lstrip("0") if name.isdigit() else name.casefold()


def _near_misses(names: Sequence[str], cases: Sequence[str]) -> dict[str, str]:
    """Cases are numbered, so a name with another number is another patient, however alike the two look."""

    def number(name: str) -> str:
        return max(reversed(re.findall(r"\d+", name)[-2:]), key=len, default="").lstrip("0")

    by_number: dict[str, list[str]] = {}
    for case in cases:
        by_number.setdefault(number(case), []).append(case)
    found = {}
    for name in names:
        last = re.findall(r"\d+", name)[-1:]
        alike = by_number.get(number(name)) or by_number.get("".join(last).lstrip("0"), [])
        if close := difflib.get_close_matches(name, alike[:200], 1, 0 if last else 0.8):
            found[name] = close[0]
    return found
