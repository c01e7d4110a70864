"""Left and right: which side a phrase names, and a report with the two exchanged."""

import re

from text_priors.lexicon import ANATOMY

SIDES = (None, "left", "right", "both")

_WORD = (
    r"(?<!was )(?<!were )(?<!been )left(?! (?:in place|in situ|behind|untreated|intact)\b)|left(?=[ -]"
    + ANATOMY
    + r"\b)"
    r"|right(?! (?:now|away|next to)\b)"
)
# A lone R or L is a side only beside a place, and RT after "post" is radiotherapy.
_PLACE = rf"\.?[ -](?:{ANATOMY}|lesion|mass|tumou?r)\b|\.? ?(?:[<>&/]|and|-?to-?) ?[lr]t?\b"
_SHORT = (
    rf"(?<!post[ -])(?<!s/p )(?<!after )(?<!prior )(?<![\w/.])[lr]t?(?={_PLACE})|(?-i:[Ll]t|LT|[Rr]t)"
    r"|(?:(?<=\bthe )|(?<=\b[lr][<>/])|(?<=\b[lr] [<>] )|(?<=\b[lr]-to-)|(?<=\b[lr] to )|(?<=side: ))[lr](?![/-])"
    r"|(?<=\()[lr](?=\))"
)
_SIDE = re.compile(rf"\b(?:(?:{_WORD})(?=(?:wards?)?\b)|(?P<short>{_SHORT})\b)", re.I)
_BOTH = re.compile(
    r"\b(?:bilateral\w*|bi-?(?:frontal|temporal|parietal|occipital|thalamic|hemispheric)"
    r"|(?:either|each) (?:side|hemisphere)"
    r"|both (?:the |of the )?(?:\w+ ){0,3}(?:sides|hemispheres|lobes|ventricles|thalami|horns|ganglia|insulae)"
    r")\b"
)
_NOT_THE_FINDING = re.compile(
    r"\b(?:(?:compared|relative) (?:to|with)|in comparison (?:to|with)|unlike|than (?:(?:in|on|that of) )?the) ?"
    r"(?:the )?(?:left|right)\b|\b(?:left|right)[ -]handed\b"
)
_DIRECTION = re.compile(r"\b(?:left|right)[ -]to[ -](?:the )?(?=left|right)")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l", "lt": "rt", "rt": "lt"}


def spell_out_sides(text: str) -> str:
    """ "Rt. frontal" becomes "right frontal"."""
    pattern = re.compile(rf"(?:{_SIDE.pattern})(?(short)(?:\.(?= (?:{ANATOMY}\b|(?-i:[a-z]))))?)", re.I)
    return pattern.sub(
        lambda found: {"l": "left", "r": "right"}[found[0][0].lower()] if found["short"] else found[0], text
    )


def side_of(phrase: str) -> str | None:
    """The side that a lower-case phrase names. A shift has the side that it goes to."""
    phrase = _NOT_THE_FINDING.sub("", phrase)
    if re.search("shift|deviat|hernia|displac", phrase):
        phrase = _DIRECTION.sub("", phrase)
    named = {found[0] for found in _SIDE.finditer(phrase) if not found["short"]}
    both = _BOTH.search(phrase)
    # "Both the left frontal and parietal lobes" are on one side.
    if len(named) == 2 or (both and not (named and both[0].startswith("both") and both[0].endswith("lobes"))):
        return "both"
    return named.pop() if named else None


def swap_sides(report: str) -> str:
    """The report of the mirrored patient: left for right and Lt for Rt, in the same letter case."""

    def other(found: re.Match[str]) -> str:
        word = _OTHER[found[0].lower()]
        return word.upper() if found[0].isupper() else word.capitalize() if found[0][0].isupper() else word

    return _SIDE.sub(other, report)
