"""A report as clinical phrases, each with a status and a side."""

import hashlib
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from text_priors.clauses import findings
from text_priors.errors import TextPriorError
from text_priors.files import tidy
from text_priors.sentences import sentences
from text_priors.sides import SIDES, side_of, spell_out_sides

STATUSES = ("present", "absent", "uncertain")
MAX_PHRASES = 256
MAX_REPORT_CHARACTERS = 30_000
# A word piece holds at least one character, so a phrase of this length fits the encoder's 256 tokens.
_PHRASE_CHARACTERS = 250
_OWN_PHRASE = re.compile(rf"^(\[ ?(?:{'|'.join(STATUSES)})\b[^\]\n]*\].*)$", re.I | re.M)


@dataclass(frozen=True)
class Phrase:
    """A finding with its place, such as "edema in the left frontal lobe". `text` leaves out "no" and "possible"."""

    text: str
    status: str
    side: str | None


def extract_phrases(report: str) -> list[Phrase]:
    """The distinct findings of an English report, in order. Only a blank report has none.

    A line such as `[absent, left] ring enhancement` is the user's own phrase, and is taken as it stands.
    """
    if len(report) > MAX_REPORT_CHARACTERS:
        raise TextPriorError(
            f"The report has {len(report):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}. "
            "Keep only the findings."
        )
    report = tidy(report)
    found: list[tuple[str, str, str | None]] = []
    for index, part in enumerate(_OWN_PHRASE.split(report)):
        found += [_own_phrase(part)] if index % 2 else _read(part)
    if report and not found:
        found = [
            (" ".join(report.lower().split()), "absent" if re.match(r"no(ne)?\b", report, re.I) else "present", None)
        ]
    phrases = dict.fromkeys(
        Phrase(part, status, side) for text, status, side in found for part in textwrap.wrap(text, _PHRASE_CHARACTERS)
    )
    if len(phrases) > MAX_PHRASES:
        raise TextPriorError(
            f"The report has {len(phrases)} phrases; the limit is {MAX_PHRASES}. Keep only the findings."
        )
    return list(phrases)


def phrases_by_case(texts: Mapping[str, str]) -> dict[str, tuple[Phrase, ...]]:
    """The phrases of each report that is not blank. An error names its case."""
    found = {}
    for case, text in texts.items():
        try:
            found[case] = tuple(extract_phrases(text))
        except TextPriorError as error:
            raise TextPriorError(f"Case {case}: {error}") from None
    return {case: phrases for case, phrases in found.items() if phrases}


@cache
def rules_digest() -> str:
    """A hash of the rules' own source, so that no change to them can leave a cache looking current."""
    names = ("clauses", "lexicon", "phrases", "sentences", "sides")
    return hashlib.sha256(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in names)).hexdigest()


def _read(text: str) -> Iterator[tuple[str, str, str | None]]:
    for sentence in sentences(text):
        yield from findings(sentence)


def _own_phrase(line: str) -> tuple[str, str, str | None]:
    tags, _, text = line[1:].partition("]")
    status, *sides = re.findall(r"\w+", tags.lower().replace("bilateral", "both"))
    if not text.strip() or len(sides) > 1 or not set(sides) <= set(SIDES):
        raise TextPriorError(
            f"Cannot read the line {line[:80]!r}. Write [status] or [status, side] and then the phrase; the side is "
            "left, right or both."
        )
    return text.strip(), status, sides[0] if sides else side_of(spell_out_sides(text).lower())
