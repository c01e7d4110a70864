"""Which case a report's name means."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from text_priors.errors import TextPriorError, name_some

_ENDING = re.compile(r"(?:[ _.-](?:flair_text|report|text|findings|txt|nii|gz))+$", re.I)


class CaseNames:
    """Each row of `aliases` lists the names of one case. Without `cases`, a case goes by the first of its names."""

    def __init__(self, cases: Collection[str] | None, aliases: Iterable[Sequence[str]] = ()) -> None:
        self._cases = None if cases is None else set(cases)
        self._spelt: dict[str, set[str]] = defaultdict(set)
        self._rows: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for case in cases or ():
            self._spelt[_loose(case)].add(case)
        for row in aliases:
            for name in row:
                self._rows[_loose(without_ending(name))].add(tuple(row))

    def case_named(self, name: str) -> str | None:
        rows = self._rows.get(_loose(without_ending(name)), set())
        mapped = {
            case for row in rows for alias in row[: 1 if self._cases is None else None] for case in self._own(alias)
        }
        if len(mapped) > 1 or (mapped and len(rows) > 1):
            raise TextPriorError(
                f"The --id-map does not say which one case {name} is ({name_some(sorted(mapped))}). Give each case "
                "one row, and each name to one case."
            )
        meant = mapped or self._own(name)
        return next(iter(meant)) if len(meant) == 1 else None

    def _own(self, name: str) -> set[str]:
        short = without_ending(name)
        if self._cases is None:
            return {short}
        return {name} & self._cases or {short} & self._cases or self._spelt.get(_loose(short), set())


def without_ending(name: str) -> str:
    return _ENDING.sub("", name)


def is_only_an_ending(name: str) -> bool:
    return not without_ending(f"_{name}")


def near_misses(names: Iterable[str], cases: Iterable[str]) -> dict[str, str]:
    """Names that differ from a case only in punctuation and zeros. Another word or number may be another patient."""

    def parts(name: str) -> tuple[str, ...]:
        return tuple(map(_loose, re.findall(r"\d+|[^\W\d_]+", name)))

    by_parts = {parts(case): case for case in cases}
    return {name: by_parts[parts(name)] for name in names if parts(name) in by_parts}


def _loose(name: str) -> str:
    """Letter case does not count, nor what spreadsheets do to a number: 007 becomes 7 or 7.0."""
    number = re.fullmatch(r"(\d+)(?:\.0)?", name)
    return number[1].lstrip("0") if number else name.casefold()
