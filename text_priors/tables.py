"""One table of reports (CSV, TSV, xlsx, JSON, JSON Lines) as (name, report) pairs."""

import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from text_priors.errors import TextPriorError
from text_priors.files import check_size, read_text, tidy
from text_priors.phrases import STATUSES

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson")
HEADER_WITHIN_ROWS = 50
# Matched against a column's name in lower case, letters and digits only. An earlier pattern outranks a later one.
_ID = "(?:id|identifier|name|no|number|code)?"
CASE_COLUMNS = (
    f"case{_ID}",
    rf"(?:brats\d*(?:subject)?|subject|patient|study|exam|scan|image|sample|file){_ID}|id",
    "name",
)
REPORT_COLUMNS = (
    "(?:radiology|mri|clinical|free|full|flair)?(?:reports?(?:text|body)?|text)|findings?|impressions?|phrases?",
    "description|conclusion|caption|content|narrative|notes?",
)

Row = Sequence[Any]
Pair = tuple[str, str]


def read_table(path: Path) -> list[Pair]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _from_workbook(path)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _from_json(path)
    pairs = read_delimited(path)
    if pairs is None:
        raise _no_header(path)
    return pairs


def read_delimited(path: Path) -> list[Pair] | None:
    """The pairs under the first separator that shows a header, or None if none does."""
    text = read_text(path)
    for separator in ",;\t|":
        top = [next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []) for line in _top(text)]
        start = _header_index(top)
        if start is None:
            continue
        lines = io.StringIO(text, newline=None).readlines()[start:]
        # Blanks after a closing quote are harmless, but strict mode, which catches unclosed quotes, refuses them.
        lines = [re.sub(rf'" +(?=[{separator}]|$)', '"', line) if line.count('"') % 2 == 0 else line for line in lines]
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return _from_rows(path, list(reader), start + 1)
        except csv.Error as error:
            raise TextPriorError(
                f"{path}, line {start + reader.line_num}: {error}. Check that each quote before it is closed, and that "
                'quotes inside a report are doubled ("").'
            ) from error
    return None


def _top(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text, maxsplit=HEADER_WITHIN_ROWS)[:HEADER_WITHIN_ROWS]


def _from_workbook(path: Path) -> list[Pair]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state a smaller range than they fill.
        sheets = {sheet.title: list(sheet.values) for sheet in book.worksheets}
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise TextPriorError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error
    starts = {title: start for title, rows in sheets.items() if (start := _header_index(rows)) is not None}
    if not starts:
        raise _no_header(path)
    return [
        pair
        for title, start in starts.items()
        for pair in _from_rows(f"{path}, sheet {title}", sheets[title][start:], start + 1)
    ]


def _from_json(path: Path) -> list[Pair]:
    def unique(items: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in items:
            if merged.setdefault(key, value) != value:
                raise TextPriorError(f"{path} gives two different values for {key!r}. Keep one.")
        return merged

    text, decoder, values, at = read_text(path), json.JSONDecoder(object_pairs_hook=unique), [], 0
    try:
        while start := re.compile(r"\S").search(text, at):  # JSON is one value, JSON Lines a run of them.
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except (json.JSONDecodeError, RecursionError) as error:
        raise TextPriorError(f"{path} is not valid JSON: {error}.") from error
    records = [record for value in values for record in _records(path, value)]
    header = list(dict.fromkeys(key for record in records for key in record))
    if _header_index([header]) is None:
        raise _no_header(path)
    return _from_rows(path, [header, *([record.get(key) for key in header] for record in records)], 0)


def _records(path: Path, value: Any) -> Iterator[dict[str, Any]]:
    """Records from a record, a list of them, an object that wraps such a list, or an object keyed by case."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        yield from value
    elif not isinstance(value, dict):
        raise _no_header(path)
    elif _columns(list(value), CASE_COLUMNS[:2]):
        yield value
    elif wrapped := [inner for key, inner in value.items() if re.fullmatch("reports|cases|data|records", _key(key))]:
        for inner in wrapped:
            yield from _records(path, inner)
    else:
        for name, inner in value.items():
            listed = isinstance(inner, list) and any(isinstance(item, dict) for item in inner)
            for item in inner if listed else [inner]:
                yield {"case_id": name, **(item if isinstance(item, dict) else {"report": item})}


def _from_rows(where: Path | str, rows: Sequence[Row], header_number: int) -> list[Pair]:
    header = rows[0]
    case, report = (_one_column(where, header, patterns) for patterns in (CASE_COLUMNS, REPORT_COLUMNS))
    width = max(index for index, name in enumerate(header) if _key(name)) + 1
    body = []
    for number, row in enumerate(rows[1:], header_number + 1):
        cells = [_cell(value) for value in row] + [""] * (width - len(row))
        if any(cells[width:]):
            raise TextPriorError(
                f"{where}, row {number} has more cells than the header. Put quotes around a report that holds the "
                "separator, or name the extra column."
            )
        if cells[report] and isinstance(row[report], dict):
            raise TextPriorError(f"{where}: the report of {cells[case]} is an object. Give it as one text.")
        if cells[report] and not cells[case]:
            raise TextPriorError(f"{where}, row {number} has a report but no case. Fill in {header[case]!r}.")
        if cells[case] and _key(cells[case]) != _key(header[case]):
            body.append(cells)
    status, side = _columns(header, ["status"]), _columns(header, ["side"])
    if not status or not any(cells[status[0]].lower() in STATUSES for cells in body):
        return [(cells[case], cells[report]) for cells in body]
    # A row a phrase, as `umcf phrases` prints them.
    lines = defaultdict(list)
    for cells in body:
        tags = [cells[status[0]] or "present", *(cells[index] for index in side if cells[index])]
        lines[cells[case]].append(f"[{', '.join(tags).lower()}] {' '.join(cells[report].split())}")
    return [(name, "\n".join(own)) for name, own in lines.items()]


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_cell, value))
    if isinstance(value, float):
        value = None if value != value else f"{value:.15g}"
    return "" if value is None else tidy(str(value).replace("_x000D_", ""))  # Excel's escape for a carriage return


def _key(name: Any) -> str:
    return re.sub(r"[^a-z0-9]", "", _cell(name).lower())


def _columns(header: Row, patterns: Sequence[str]) -> list[int]:
    keys = [_key(name) for name in header]
    ranks = ([index for index, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, ranks), [])


def _one_column(where: Path | str, header: Row, patterns: Sequence[str]) -> int:
    found = _columns(header, patterns)
    if len(found) > 1:
        names = " and ".join(repr(header[index]) for index in found)
        role = "name the case" if patterns is CASE_COLUMNS else "hold the report"
        raise TextPriorError(f"{where} is ambiguous: the columns {names} could each {role}. Rename or merge them.")
    return found[0]


def _header_index(rows: Sequence[Row]) -> int | None:
    top = enumerate(rows[:HEADER_WITHIN_ROWS])
    return next((index for index, row in top if _columns(row, CASE_COLUMNS) and _columns(row, REPORT_COLUMNS)), None)


def _no_header(path: Path) -> TextPriorError:
    return TextPriorError(
        f"{path} has no column for the case (such as case_id, subject or id) beside one for the report (such as "
        "report, text or findings). Add a header that names case_id and report."
    )
