"""Where the user's reports are and how to read them, and one report as it stands there."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class ReportSource:
    """A folder, a table or one report, with the command line's options of the same names."""

    path: Path
    case_column: str | None = None
    report_columns: tuple[str, ...] = ()
    date_column: str | None = None
    id_map: Path | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def names_columns(self) -> bool:
        return bool(self.case_column or self.report_columns or self.date_column)


class Row(NamedTuple):
    name: str
    text: str | None  # None for a document that is not read
    file: Path
    date: str = ""
