"""Reading the reports of a list of cases from a folder or a table. Only a table imports pandas."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from text_priors.access import guarded_path
from text_priors.errors import TextPriorError, name_some
from text_priors.files import read_text, tidy
from text_priors.names import CaseNames, is_only_an_ending, near_misses, without_ending
from text_priors.phrases import Phrase, phrases_by_case
from text_priors.source import ReportSource, Row

_NOT_A_REPORT = re.compile(r"readme|licen[sc]e|citation|changelog|requirements|notes?$|(md5|sha\d+)sums?", re.I)
_DOCUMENTS = (".docx", ".doc", ".pdf", ".rtf", ".odt")
_FOLDER_DEPTH = 3


@dataclass(frozen=True)
class Reports:
    """What was found for `cases` at `source`.

    Attributes:
        texts, phrases: By case. A case has a report if it has phrases.
        files: By case, the file that its report came from.
        unmatched: Names of reports that belong to no case.
        others: Names of reports whose images are in the folder, but were not asked for.
        unread: By case, a document in a format that is not read.
        dated: Cases with several rows, of which the earliest was taken.
        unproven: Cases whose stored report was set aside, because nothing shows whose images it was stored for.
    """

    cases: tuple[str, ...] = ()
    source: Path | None = None
    texts: dict[str, str] = field(default_factory=dict)
    phrases: dict[str, tuple[Phrase, ...]] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    unmatched: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    unread: dict[str, Path] = field(default_factory=dict)
    dated: tuple[str, ...] = ()
    unproven: tuple[str, ...] = ()

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(case for case in self.cases if case not in self.phrases)

    @property
    def looks_misnamed(self) -> bool:
        """Whether a text among the images seems meant for a case. A note such as todo.txt does not."""
        numbered = re.search(r"\d", "".join(self.unmatched))
        return not self.others and bool(numbered or near_misses(self.unmatched, self.cases))

    def require_a_match(self) -> None:
        if self.unmatched and not self.texts:
            raise TextPriorError(
                f"No report in {self.source} matches a case. Name each after its case, or move it away. With "
                f"--reports, --case-column and --id-map say whose each report is.\n{self.summary()}"
            )

    def of(self, cases: Collection[str]) -> "Reports":
        phrases = {case: own for case, own in self.phrases.items() if case in cases}
        return replace(self, cases=tuple(cases), texts={case: self.texts[case] for case in phrases}, phrases=phrases)

    def hints(self) -> list[str]:
        """What the user should know if a case seems to have got the wrong report or none."""
        misses = [f"{name} (for {case}?)" for name, case in near_misses(self.unmatched, self.missing).items()]
        return _lines(
            ("Near misses", misses),
            ("Not read (save as .txt)", [self.unread[case] for case in self.missing if case in self.unread]),
            ("The earliest of several rows was taken for", [case for case in self.dated if case in self.cases]),
        )

    def summary(self) -> str:
        lists = _lines(("Without a report", self.missing), ("Reports that match no case", self.unmatched))
        return "\n".join([f"{len(self.phrases)} of {len(self.cases)} cases have a report.", *lists, *self.hints()])


def read_reports(source: Path | str | ReportSource, case_ids: Sequence[str] | None = None) -> Reports:
    """Read a folder of `<case>.txt`, the TextBraTS layout, one table or one report.

    Without `case_ids`, each report names its own case. Reports of which none matches a case are an error.
    """
    source = source if isinstance(source, ReportSource) else ReportSource(Path(source))
    path = source.path
    if not path.exists():
        raise TextPriorError(f"There are no reports at {path}: it does not exist.")
    reports = _match(path, _rows(source), case_ids, _aliases(source))
    reports.require_a_match()
    return replace(reports, phrases=phrases_by_case(reports.texts)).of(dict.fromkeys(reports.cases))


def reports_beside(folder: Path | None, cases: Mapping[str, Sequence[Path]]) -> Reports:
    """The texts that lie with the cases' images, blank ones too, not yet cut into phrases."""
    if folder is None:
        return Reports(tuple(cases))
    places = {folder, *(folder / case for case in cases), *(file.parent for own in cases.values() for file in own)}
    entries = sorted(entry for place in {*map(Path.absolute, places)} if place.is_dir() for entry in place.iterdir())
    rows = _file_rows(filter(_is_report, entries), folder.absolute())
    reports = _match(folder, rows, cases)
    images = [entry.name for entry in entries if not _is_report(entry)] if reports.unmatched else []
    starts = {name[:end] for name in images for end, mark in enumerate(name) if mark in "_-."}
    others = tuple(name for name in reports.unmatched if name in starts)
    return replace(reports, others=others, unmatched=tuple(sorted({*reports.unmatched} - starts)))


def copy_report(reports: Reports, case: str, folder: Path) -> None:
    """Write the case's report, if it has one, as `folder/<case>.txt`, no more readable than its source."""
    if case in reports.texts:
        with guarded_path(folder / f"{case}.txt", [reports.files[case]]) as draft:
            draft.write_text(reports.texts[case], encoding="utf-8")


def report_files(folder: Path, depth: int = _FOLDER_DEPTH) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if _is_report(entry):
            yield entry
        elif depth and entry.is_dir() and not entry.name.startswith((".", "__MACOSX")):
            yield from report_files(entry, depth - 1)


def _rows(source: ReportSource) -> list[Row]:
    if not source.path.is_dir():
        from text_priors.tables import read_table

        return read_table(source)
    if source.names_columns:
        raise TextPriorError(f"{source} is a folder, so it has no columns. Give the table itself.")
    return _file_rows(report_files(source.path), source.path)


def _aliases(source: ReportSource) -> list[list[str]]:
    if source.id_map is None:
        return []
    from text_priors.tables import read_id_map

    return read_id_map(source.id_map)


def _is_report(file: Path) -> bool:
    named_so = not file.name.startswith(".") and not _NOT_A_REPORT.match(file.stem)
    return named_so and file.suffix.lower() in (".txt", *_DOCUMENTS)


def _file_rows(files: Iterable[Path], root: Path) -> list[Row]:
    """`<case>/report.txt` is named by its folder."""
    return [
        Row(
            file.parent.name if file.parent != root and is_only_an_ending(file.stem) else file.stem,
            None if file.suffix.lower() in _DOCUMENTS else read_text(file),
            file,
        )
        for file in files
    ]


def _match(
    source: Path, rows: Iterable[Row], case_ids: Collection[str] | None, aliases: Iterable[Sequence[str]] = ()
) -> Reports:
    names = CaseNames(case_ids, aliases)
    by_case, unread, unmatched = defaultdict(list), {}, set()
    for row in rows:
        case = names.case_named(row.name)
        if case is None:
            unmatched |= {without_ending(row.name)} if row.text and row.text.strip() else set()
        elif row.text is None:
            unread[case] = row.file
        else:
            by_case[case].append(row._replace(text=tidy(row.text)))
    taken = {case: _one_row(case, own) for case, own in sorted(by_case.items())}
    return Reports(
        tuple(sorted({*taken, *unread} if case_ids is None else case_ids)),
        source,
        {case: row.text or "" for case, row in taken.items()},
        files={case: row.file for case, row in taken.items()},
        unmatched=tuple(sorted(unmatched)),
        unread=unread,
        dated=tuple(case for case in taken if len({row.date for row in by_case[case]}) > 1),
    )


def _one_row(case: str, rows: list[Row]) -> Row:
    if len({row.date for row in rows}) > 1:
        from text_priors.tables import earliest

        rows = earliest(case, rows)
    distinct = list({" ".join((row.text or "").split()): row for row in rows}.values())
    if len(distinct) > 1:
        distinct = [row for row in distinct if phrases_by_case({case: row.text or ""})] or distinct[:1]
    if len(distinct) > 1:
        raise TextPriorError(
            f"Case {case} has {len(distinct)} different reports in {name_some({row.file: 0 for row in distinct})}. "
            "Keep one. In a table, --case-column can name a column that tells the scans apart, or --date-column "
            "takes the earliest row."
        )
    return distinct[0]


def _lines(*lists: tuple[str, Sequence[object]]) -> list[str]:
    return [f"{title}: {name_some(names)}." for title, names in lists if names]
