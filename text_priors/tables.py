"""The columns of a table of reports, and the rows of a table of names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from text_priors.errors import TextPriorError, name_some
from text_priors.files import read_text
from text_priors.grids import read_grids
from text_priors.phrases import STATUSES
from text_priors.source import ReportSource, Row

# Without an option, the first pattern that fits a column's name, in lower case and without punctuation, decides.
_ID = "(?:id|identifier|name|no|number|code)?"
_CASE = (f"case{_ID}", rf"(?:brats\d*(?:subject)?|subject|patient|study|exam|scan|image|sample|file){_ID}|id")
_FINDINGS = ("(?:radiology|mri)?(?:reports?(?:text)?|text)|findings?|phrases?", "description")
_CONCLUSION = "impressions?|conclusions?"
_NOTES = "notes?"
_NO_NAME = ("", "n/a", "#n/a", "na", "nan", "none", "null", "-")


def read_table(source: ReportSource) -> list[Row]:
    """The rows of a table. A .txt file without a header is one report."""
    path = source.path
    if grids := read_grids(path, partial(_is_header, source)):
        return [row for grid in grids for row in _rows(source, grid)]
    if path.suffix.lower() == ".txt" and not source.names_columns:
        return [Row(path.stem, read_text(path), path)]
    asked = [name for name in (source.case_column, *source.report_columns) if name]
    raise TextPriorError(
        f"{path} has no header with a column for the case and one for the report"
        f"{f' ({name_some(map(repr, asked))})' if asked else ''}. Name them with --case-column and --report-column, "
        "or call them case_id and report. If a patient has several rows, add --date-column."
    )


def read_id_map(path: Path) -> list[list[str]]:
    """The names in each row. A column that mostly repeats itself, such as a site's number, holds no names."""
    rows = []
    for grid in read_grids(path, lambda row: sum(map(bool, row)) > 1):
        grid = grid.mask(grid.map(str.casefold).isin(_NO_NAME))
        names = grid.loc[:, 2 * grid.nunique() > grid.count()]
        rows += [[name for name in row if isinstance(name, str)] for row in names.to_numpy().tolist()]
    if not any(len(row) > 1 for row in rows):
        raise TextPriorError(f"The --id-map {path} has no row with two names of its own. Give each case one row.")
    return [row for row in rows if row]


def earliest(case: str, rows: Sequence[Row]) -> list[Row]:
    """The rows with the earliest date. 03/04/2021 is accepted only where both of its readings pick the same rows."""
    dates = pd.Series([row.date for row in rows])
    read = partial(pd.to_datetime, dates, errors="coerce", utc=True)
    iso = read(format="ISO8601")
    first, second = (iso.fillna(read(format="mixed", dayfirst=day_first)) for day_first in (True, False))
    if first.isna().any() or not (first == first.min()).equals(second == second.min()):
        raise TextPriorError(
            f"{rows[0].file}: the dates of case {case} are missing, unreadable, or do not show whether the day or "
            "the month comes first. Write them as 2021-03-04."
        )
    return [row for row, date in zip(rows, first, strict=True) if date == first.min()]


def _rows(source: ReportSource, grid: pd.DataFrame) -> list[Row]:
    path, header = source.path, grid.iloc[0].tolist()
    case = _one(path, header, _case_columns(source, header), "--case-column")
    parts = [_one(path, header, columns, "--report-column") for columns in _report_columns(source, header)]
    date = _one(path, header, _named(header, source.date_column), "--date-column") if source.date_column else None
    body = {number: row for number, *row in grid.itertuples() if row[case] != header[case]}
    for number, row in body.items():
        if not row[case] and any(row[part] for part in parts):
            raise TextPriorError(f"{path}, row {number} has a report but no case. Fill in {header[case]!r}.")
    filled = [row for row in body.values() if row[case]]
    if not source.report_columns and (own := _own_phrases(path, header, filled, case)):
        return own
    # A blank line, so that the findings' last sentence does not run on into the conclusion.
    return [
        Row(row[case], "\n\n".join(row[part] for part in parts).strip(), path, "" if date is None else row[date])
        for row in filled
    ]


def _one(path: Path, header: list[str], columns: list[int], option: str) -> int:
    if len(columns) != 1:
        names = " or ".join(repr(header[column]) for column in columns) or f"none of {name_some(header, 30)}"
        raise TextPriorError(f"{path}: the column for {option} could be {names}. Name one with {option}.")
    return columns[0]


def _own_phrases(path: Path, header: list[str], rows: list[list[str]], case: int) -> list[Row]:
    """A row a phrase, as `umcf phrases` prints them. A status such as "final" belongs to a table of reports."""
    text, status, side = (_matching(header, name) for name in ("text|phrases?", "status", "side"))
    statuses = {row[status[0]].lower() for row in rows} - {""} if text and status else set()
    if not (statuses & {"present", "absent"} or (side and statuses == {"uncertain"})):
        return []
    if unknown := statuses - set(STATUSES):
        raise TextPriorError(
            f"{path}: a phrase's status is {', '.join(STATUSES)}, not {name_some(sorted(unknown))}. Correct it, or "
            "name the column with --report-column if it holds whole reports."
        )
    lines = defaultdict(list)
    for row in rows:
        tags = [row[status[0]] or "present", *(row[column] for column in side if row[column])]
        lines[row[case]].append(f"[{', '.join(tags).lower()}] {' '.join(row[text[0]].split())}")
    return [Row(name, "\n".join(own), path) for name, own in lines.items()]


def _is_header(source: ReportSource, row: Sequence[str]) -> bool:
    parts = _report_columns(source, row)
    return bool(_case_columns(source, row) and parts and all(parts))


def _case_columns(source: ReportSource, header: Sequence[str]) -> list[int]:
    return _named(header, source.case_column) if source.case_column else _matching(header, *_CASE)


def _report_columns(source: ReportSource, header: Sequence[str]) -> list[list[int]]:
    """For each part of the report, the columns that could hold it."""
    if source.report_columns:
        return [_named(header, name) for name in source.report_columns]
    parts = [_matching(header, *_FINDINGS), *([column] for column in _matching(header, _CONCLUSION))]
    return [part for part in parts if part] or [_matching(header, _NOTES)]


def _named(header: Sequence[str], name: str) -> list[int]:
    return [column for column, own in enumerate(header) if own == name] or _matching(header, _key(name) or "(?!)")


def _matching(header: Sequence[str], *patterns: str) -> list[int]:
    keys = list(map(_key, header))
    ranks = ([column for column, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, ranks), [])


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
