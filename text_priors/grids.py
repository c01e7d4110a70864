"""A CSV file, a workbook or a JSON file as grids of text, indexed by row number, with the header among the rows."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from text_priors.errors import TextPriorError
from text_priors.files import check_size, read_text

WORKBOOKS, JSON_FILES = (".xlsx", ".xlsm"), (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *WORKBOOKS, *JSON_FILES)
HEADER_WITHIN_ROWS = 50
MAX_SHEET_COLUMNS = 500

RowTest = Callable[[Sequence[str]], bool]


def read_grids(path: Path, is_header: RowTest) -> list[pd.DataFrame]:
    """Each sheet that has a header, from that row on."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise TextPriorError(f"Cannot read {path}. Give a folder, or a {', '.join(SUFFIXES)} file.")
    read = _sheets if suffix in WORKBOOKS else _json_grids if suffix in JSON_FILES else _delimited
    grids = []
    for grid in read(path, is_header):
        grid = grid.map(_text)
        top = enumerate(grid.head(HEADER_WITHIN_ROWS).to_numpy().tolist())
        if (start := next((number for number, row in top if is_header(row)), None)) is not None:
            grids.append(grid.iloc[start:])
    return grids


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return "\n".join(map(_text, cell))
    if isinstance(cell, dict) or pd.isna(cell):
        return ""
    return str(cell).replace("_x000D_", "").strip()  # Excel's escape for a carriage return


def _delimited(path: Path, is_header: RowTest) -> Iterator[pd.DataFrame]:
    """The separator is the one that shows a header."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    for start, line in enumerate(lines[:HEADER_WITHIN_ROWS]):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            if is_header(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])):
                text = io.StringIO("\n" * start + "".join(lines[start:]))
                options = {"header": None, "dtype": str, "na_filter": False, "skip_blank_lines": False}
                try:
                    # The C engine would let an unclosed quote take in the next patient's report.
                    grid = pd.read_csv(
                        text, sep=separator, skiprows=start, skipinitialspace=True, engine="python", **options
                    )
                except (pd.errors.ParserError, csv.Error) as error:
                    raise TextPriorError(
                        f"Cannot read {path}: {error}. Put quotes around a report that holds the separator, close "
                        'each quote right before the separator, and double the quotes inside a report ("").'
                    ) from error
                yield grid.set_axis(grid.index + start + 1)
                return


def _sheets(path: Path, _: RowTest) -> Iterator[pd.DataFrame]:
    """Filled cells only: `pd.read_excel` would make every empty cell up to the last formatted one."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some writers state a smaller range than they fill.
            rows = {
                number: {column: str(cell) for column, cell in enumerate(row) if cell is not None}
                for number, row in enumerate(sheet.iter_rows(max_col=MAX_SHEET_COLUMNS, values_only=True), 1)
                if row.count(None) < len(row)
            }
            yield pd.DataFrame(list(rows.values()), index=list(rows)).sort_index(axis="columns")
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise TextPriorError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error


def _json_grids(path: Path, is_header: RowTest) -> Iterator[pd.DataFrame]:
    """A field inside another is the column `outer.inner`."""

    def unique(items: list[tuple[str, object]]) -> dict[str, object]:
        merged: dict[str, object] = {}
        for key, value in items:
            if merged.setdefault(key, value) != value:
                raise TextPriorError(f"{path} gives two different values for {key!r}. Keep one.")
        return merged

    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_int=str, parse_float=str)
    text, values, at = read_text(path), [], 0
    try:
        while start := re.compile(r"\S").search(text, at):  # JSON is one value, JSON Lines a run of them.
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
        table = pd.json_normalize(_records(values[0] if len(values) == 1 else values, is_header))
    except (json.JSONDecodeError, RecursionError) as error:
        raise TextPriorError(f"{path} is not valid JSON: {error}.") from error
    yield pd.DataFrame([list(table.columns), *table.to_numpy().tolist()])


def _records(value: object, is_header: RowTest) -> list[dict]:
    """From a list of records, one record, an object that wraps a list, or an object from case to report or record."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    if not isinstance(value, dict):
        return []
    if is_header(list(pd.json_normalize(value).columns)):
        return [value]
    if wrapped := [inner for key, inner in value.items() if key.lower() in ("reports", "cases", "data", "records")]:
        return [record for inner in wrapped for record in _records(inner, is_header)]
    return [
        {"case_id": name, **record}
        for name, inner in value.items()
        for record in _records(inner if isinstance(inner, list) else [inner], is_header) or [{"report": inner}]
    ]
