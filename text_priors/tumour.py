"""What a report's phrases state about the tumour itself, to check a mask against. None means "not stated"."""

import re
from collections.abc import Iterable, Iterator

from text_priors.lexicon import ACTS_ON, PART
from text_priors.phrases import Phrase
from text_priors.sides import side_of
from text_priors.words import american, first_finding

_TUMOUR = re.compile(
    r"(?<!of the )(?<!around the )(?<!by the )\b(?:mass(?:es)?(?![ -]effect)|tumors?|lesions?|neoplas\w+|metasta\w+|gbm"
    r"|(?!hemat|hygr|cavern|ather|lip|ser)\w{3,}omas?)\b"
)
_TUMOUR_SIGN = re.compile(r"enhanc|necro|edema|nodul")
_TUMOUR_PLACE = re.compile(r"^(?:locat|site|side|laterality|centered|epicenter|situated|lies|aris)")
_ELSEWHERE = re.compile(r"shift|mastoid|maxillary|paranasal|scalp|incidental|non-?specific|ischemi|infarct|lacun")

_ENHANCES = re.compile(r"(?<!non)(?<!non-)(?<!non )(?<!un)enhanc|(?:contrast|gadolinium) uptake")
_OTHER_TISSUE = re.compile(r"mening|\bpial|dural|ependymal\b|mucos|vascular|vessel|sinus|choroid|\bnormal|physiolog")
_ONE_KIND = re.compile(r"\b(?:ring|rim|nodular|peripheral|central|solid|new|other|additional|further|else|increas)")

_NUMBER = r"\d+(?:[.,]\d+)?"
_UNIT = r"(?:[cm]m|centimeters?|millimeters?)"
_SIZE = re.compile(rf"(?<![\w.,])(?:{_NUMBER}(?: ?{_UNIT})? ?(?:x|by|\*|-) ?){{0,2}}{_NUMBER}[ -]?{_UNIT}\b(?! ?x)")
_LENGTH = re.compile(rf"({_NUMBER})(?=[^cm]*([cm]))")  # In "3 x 2 cm" the unit comes last.
_EARLIER_SIZE = re.compile(r"\b(?:previous(?:ly)?|prior|was|from|versus|compared \w+)(?: measur\w+| approx\w*)* $")
_DISTANCE = re.compile(r" (?:from|away|above|below|beyond|across|thick|\w+ to|(?:of )?(?:\S+ ){0,2}(?:shift|rim))\b")


def tumour_side(phrases: Iterable[Phrase]) -> str | None:
    """ "left", "right" or "both". The side of a shift, a mastoid or another finding does not count.

    Where no phrase gives the tumour itself a side, its enhancement, necrosis and oedema decide.
    """
    sided = [phrase for phrase in _candidates(phrases) if phrase.side]
    for words, status in (
        (_TUMOUR, "present"),
        (_TUMOUR, "uncertain"),
        (_TUMOUR_PLACE, "present"),
        (_TUMOUR_SIGN, "present"),
    ):
        if sides := {phrase.side for phrase in sided if phrase.status == status and words.search(phrase.text)}:
            return sides.pop() if len(sides) == 1 else "both"
    return None


def tumour_enhancement(phrases: Iterable[Phrase]) -> str | None:
    """ "present" if any of the tumour enhances, "absent" if all enhancement is denied. "No new enhancement" is None."""
    statuses = set()
    for phrase in _candidates(phrases):
        other_tissue = _OTHER_TISSUE.search(phrase.text) and not _TUMOUR.search(phrase.text)
        partly_denied = phrase.status == "absent" and (_ONE_KIND.search(phrase.text) or PART.search(phrase.text))
        if _ENHANCES.search(phrase.text) and not (other_tissue or partly_denied):
            statuses.add(phrase.status)
    if "present" in statuses:
        return "present"
    return "absent" if statuses == {"absent"} else None


def tumour_size_mm(phrases: Iterable[Phrase]) -> float | None:
    """The largest length given for a tumour. Earlier sizes, distances, areas and volumes do not count."""
    lengths: list[float] = []
    subject = ""
    for phrase in phrases:
        text = _own_words(phrase)
        if phrase.status == "absent":
            continue
        if first_finding(text):  # "It measures 3 cm" speaks of the finding before it.
            subject = text
        if _TUMOUR.search(subject) and not _ELSEWHERE.search(subject):
            lengths += _lengths_mm(text)
    return max(lengths, default=None)


def _own_words(phrase: Phrase) -> str:
    """The phrase without its effect or its cause: the "mass" of "mass compressing the left ventricle"."""
    text = " ".join(map(american, phrase.text.split()))
    return ACTS_ON.split(text)[0].partition(" due to ")[0]


def _candidates(phrases: Iterable[Phrase]) -> Iterator[Phrase]:
    """The phrases that may be about the tumour, without what it acts on."""
    for phrase in phrases:
        text = _own_words(phrase)
        borrowed = side_of(phrase.text.lower()) and not side_of(text)
        if not _ELSEWHERE.search(text):
            yield Phrase(text, phrase.status, None if borrowed else phrase.side)


def _lengths_mm(text: str) -> Iterator[float]:
    for size in _SIZE.finditer(text):
        if not _EARLIER_SIZE.search(text[: size.start()]) and not _DISTANCE.match(text, size.end()):
            for number, unit in _LENGTH.findall(size[0]):
                yield round(float(number.replace(",", ".")) * (10 if unit == "c" else 1), 2)
