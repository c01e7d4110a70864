"""Left and right: which side a phrase names, and a report with the two exchanged."""

import re

from text_priors.lexicon import ACTS_ON, LESION
from text_priors.words import kind_of

SIDES = (None, "left", "right", "both")

_CANDIDATE = re.compile(r"\b(?=[lr])(?:(?:left|right)(?=(?:wards?)?\b)|[lr]t?\b)", re.I)
_NEXT_WORD = re.compile(r"\.?[ -]([a-z]+)", re.I)
_NO_SIDE = re.compile(r"left (?:in place|in situ|behind|untreated|intact|an?)\b|right (?:now|away|next to)\b", re.I)
_PAIRED = re.compile(r"\.? ?(?:[<>&/]|and|-?to-?) ?[lr]t?\b", re.I)
_BEFORE_A_LETTER = re.compile(r"(?:\bthe |\b[lr] ?[<>/] ?|\b[lr][ -]to[ -]|side: )$", re.I)
_MAY_NAME_A_SIDE = re.compile("left|right|bi|both|either|each")
_BOTH = re.compile(
    r"\b(?=[be])(?:bilateral\w*|bi-?(?:front|tempor|pariet|occipit|thalam|hemispher|bas|apic)\w+"
    r"|(?:either|each) (?:side|hemisphere)"
    r"|both (?:the |of the )?(?:\w+ ){0,3}(?:sides|hemispheres|lobes|ventricles|thalami|horns|ganglia|insulae|lungs"
    r"|kidneys|breasts|orbits|eyes|sinuses|arteries|nerves|glands|ovaries|hips|knees|regions)"
    r")\b"
)
_NOT_THE_FINDING = re.compile(
    r"\b(?=[cilrtu])(?:(?:compared|relative) (?:to|with)|in comparison (?:to|with)|unlike"
    r"|than (?:(?:in|on|that of) )?the) ?(?:the )?(?:left|right)\b|\b(?:left|right)[ -]handed\b"
)
_DIRECTION = re.compile(r"\b(?:left|right)[ -]to[ -](?:the )?(?=left|right)")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l", "lt": "rt", "rt": "lt"}


def spell_out_sides(text: str) -> str:
    """ "Rt. frontal" becomes "right frontal"."""
    parts, end = [], 0
    for found in _CANDIDATE.finditer(text):
        if len(found[0]) <= 2 and _is_side(found):
            side = "left" if found[0][0] in "lL" else "right"
            parts += [text[end : found.start()], side]
            following = _NEXT_WORD.match(text, found.end())
            runs_on = (
                following and following[0][0] == "." and (following[1].islower() or kind_of(following[1]) == "place")
            )
            end = found.end() + bool(runs_on)
    return "".join([*parts, text[end:]])


def side_of(phrase: str) -> str | None:
    """The side that a lower-case phrase names. A shift has the side that it goes to."""
    if not _MAY_NAME_A_SIDE.search(phrase):
        return None
    phrase = _NOT_THE_FINDING.sub("", phrase)
    own, *acted_on = ACTS_ON.split(phrase, maxsplit=1)
    if acted_on and LESION.search(own) and (side := side_of(own)):  # "left mass compressing the right ventricle"
        return side
    if re.search("shift|deviat|hernia|displac", phrase):
        phrase = _DIRECTION.sub("", phrase)
    named = {found[0] for found in _CANDIDATE.finditer(phrase) if len(found[0]) > 2 and _is_side(found)}
    both = _BOTH.search(phrase)
    # "Both the left frontal and parietal lobes" are on one side.
    if len(named) == 2 or (
        both and not (named and both[0].startswith("both") and both[0].endswith(("lobes", "regions")))
    ):
        return "both"
    return named.pop() if named else None


def swap_sides(report: str) -> str:
    """The report of the mirrored patient: left for right and Lt for Rt, in the same letter case."""

    def other(found: re.Match[str]) -> str:
        if not _is_side(found):
            return found[0]
        word = _OTHER[found[0].lower()]
        return word.upper() if found[0].isupper() else word.capitalize() if found[0][0].isupper() else word

    return _CANDIDATE.sub(other, report)


def _is_side(found: re.Match[str]) -> bool:
    """ "Was left" is a verb, a lone R or L is a side only beside a place, and RT after "post" is radiotherapy."""
    text, word = found.string, found[0]
    before, after = text[max(0, found.start() - 10) : found.start()].lower(), text[found.end() : found.end() + 1]
    following = _NEXT_WORD.match(text, found.end())
    placed = following is not None and (
        kind_of(following[1]) in ("place", "finding") or following[1].lower() in ("side", "sided", "upper", "lower")
    )
    if len(word) > 2:
        verb = word.lower() == "left" and before.endswith(("was ", "were ", "been ")) and not placed
        return not verb and not _NO_SIDE.match(text, found.start())
    if word in ("Lt", "lt", "LT", "Rt", "rt") or (before.endswith("(") and after == ")" and len(word) == 1):
        return True
    if _BEFORE_A_LETTER.search(before) and after not in ("/", "-"):
        return True
    other_meaning = before.endswith(("post ", "post-", "s/p ", "after ", "prior ")) and len(word) == 2
    return (placed or bool(_PAIRED.match(text, found.end()))) and not other_meaning and not before.endswith(("/", "."))
