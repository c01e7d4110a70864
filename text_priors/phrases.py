"""A report as clinical phrases, each with a status and a side."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace

from text_priors.clauses import findings
from text_priors.errors import TextPriorError
from text_priors.files import tidy
from text_priors.language import is_english
from text_priors.lexicon import LOCATES, PART
from text_priors.sentences import sentences
from text_priors.sides import SIDES, side_of, spell_out_sides
from text_priors.words import kinds_in

STATUSES = ("present", "absent", "uncertain")
MAX_PHRASES = 256
MAX_REPORT_CHARACTERS = 30_000
# A word piece holds at least one character, so a phrase of this length fits the encoder's 256 tokens.
_PHRASE_CHARACTERS = 250
_OWN_PHRASE = re.compile(rf"^(\[ ?(?:{'|'.join(STATUSES)})\b[^\]\n]*\].*)$", re.I | re.M)
_PREFIX_DENIES = {
    "enhancing": "enhancement",
    "enhanced": "enhancement",
    "necrotic": "necrosis",
    "hemorrhagic": "hemorrhage",
    "calcified": "calcification",
    "cystic": "cyst",
}
_PREFIXED = re.compile(rf"\b(?:non[ -]?|un)({'|'.join(_PREFIX_DENIES)})\b,? ?")
_MEASURES = re.compile(r"(?:\w+ ){0,2}(?:measur|size|dimension|diameter).{0,40}\d ?[cm]m\b")
_PRONOUN = re.compile(r"\b(?:it|this|these|they|but|which) (?:is|are|has|have|was|were|no longer)\b")
_REFERS_BACK = re.compile(
    r"(?:(?:it|this|these|they|which|has|have|is|are|was|since|now|been|on|in|the|current|present)\b ?)*"
)


@dataclass(frozen=True)
class Phrase:
    """A finding with its place, such as "edema in the left frontal lobe". `text` leaves out "no" and "possible"."""

    text: str
    status: str
    side: str | None


def extract_phrases(report: str) -> list[Phrase]:
    """The distinct findings of an English report, in order. Text without a finding, such as "pending", has none.

    A line such as `[absent, left] ring enhancement` is the user's own phrase, and is taken as it stands.
    """
    if len(report) > MAX_REPORT_CHARACTERS:
        raise TextPriorError(
            f"The report has {len(report):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}. "
            "Keep only the findings."
        )
    parts = _OWN_PHRASE.split(tidy(report))
    if not is_english(" ".join(parts[::2])):
        raise TextPriorError(
            "The report does not seem to be in English, and the phrase rules read only English. Translate it, or give "
            "your own phrases: one a line, such as `[absent, left] necrosis`."
        )
    found: list[Phrase] = []
    for index, part in enumerate(parts):
        found += [_own_phrase(part, index // 2 + 1)] if index % 2 else _read(part)
    phrases = dict.fromkeys(part for phrase in found for part in _within_length(phrase))
    if len(phrases) > MAX_PHRASES:
        raise TextPriorError(
            f"The report has {len(phrases)} phrases; the limit is {MAX_PHRASES}. Keep only the findings."
        )
    return list(phrases)


def phrases_by_case(texts: Mapping[str, str]) -> dict[str, tuple[Phrase, ...]]:
    """The phrases of each report that holds a finding. An error names its case."""
    found = {}
    for case, text in texts.items():
        try:
            found[case] = tuple(extract_phrases(text))
        except TextPriorError as error:
            raise TextPriorError(f"Case {case}: {error}") from None
    return {case: phrases for case, phrases in found.items() if phrases}


def _read(text: str) -> list[Phrase]:
    found: list[Phrase] = []
    for sentence in sentences(text):
        may_refer_back = _PRONOUN.search(sentence)
        for words, status, side in findings(sentence):
            if _states_a_finding(words, side) or (found and _MEASURES.match(words)):
                found.append(Phrase(words, status, side))
            elif found and status == "absent" and may_refer_back and _REFERS_BACK.fullmatch(words):
                found[-1] = replace(found[-1], status="absent")  # "There was a cyst. It is gone."
    return _deny_prefixed(found)


def _states_a_finding(words: str, side: str | None) -> bool:
    kinds = kinds_in(words)
    return bool(kinds & {"finding", "sign"} or {"place", "state"} <= kinds or (side and LOCATES.search(words)))


def _within_length(phrase: Phrase) -> list[Phrase]:
    if len(phrase.text) <= _PHRASE_CHARACTERS:
        return [phrase]
    return [replace(phrase, text=text) for text in textwrap.wrap(phrase.text, _PHRASE_CHARACTERS)]


def _deny_prefixed(found: list[Phrase]) -> list[Phrase]:
    """A "non-enhancing mass" has no enhancement, unless the word names only a part or something does enhance."""
    stated = " ".join(_PREFIXED.sub("", phrase.text) for phrase in found if phrase.status == "present")
    deniable = {word for word in _PREFIX_DENIES if word[:5] not in stated}
    phrases = []
    for phrase in found:
        denied = [word for word in _PREFIXED.findall(phrase.text) if word in deniable]
        if denied and phrase.status != "absent" and not PART.search(phrase.text):
            phrases += [Phrase(_PREFIX_DENIES[word], "absent", phrase.side) for word in denied]
            phrase = replace(phrase, text=re.sub(r"(?: (?:is|are|and))* ?$", "", _PREFIXED.sub("", phrase.text)))
        if phrase.text:
            phrases.append(phrase)
    return phrases


def _own_phrase(line: str, number: int) -> Phrase:
    tags, _, text = line[1:].partition("]")
    status, *sides = re.findall(r"\w+", tags.lower().replace("bilateral", "both"))
    if not text.strip() or len(sides) > 1 or not set(sides) <= set(SIDES):
        # The line is not quoted, since it may name the patient.
        raise TextPriorError(
            f"Cannot read your own phrase number {number}. Write [status] or [status, side] and then the phrase; the "
            "side is left, right or both."
        )
    return Phrase(text.strip(), status, sides[0] if sides else side_of(spell_out_sides(text).lower()))
