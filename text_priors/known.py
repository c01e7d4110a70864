"""The guard against leaks: a phrase holds listed words and measurements, and nothing else."""

import re

from text_priors import terms
from text_priors.words import kind_of

_NUMBER = r"\d{1,3}(?:[.,]\d{1,2})?"
_UNIT = rf"(?:(?:{'|'.join(terms.UNITS)})[23]?\b|%|o'clock)"
_LEVEL = r"(?:[cls][1-8]|[amv][1-4]|[td](?:1[0-2]|[1-9]))"
_PIECE = re.compile(
    rf"(?P<measure>(?<![\w./-])(?:[<>~] ?)?{_NUMBER}(?:(?: ?[cm]m)? ?(?:x|-|to|by|\*) ?{_NUMBER}){{0,3}}[ -]?{_UNIT}"
    rf"|(?<![\w-]){_LEVEL}(?:[-/](?:{_LEVEL}|\d\d?))?(?:wi?|c|ce|\*)?(?!\w|[-/.]?\d)"
    r"|\b(?:grade|type|segments?|rads|stage|level|zone)[ -](?:[0-6][abc]?|[78]|i)(?!\w|[-/.:]\d)"
    r"|\b(?:3rd|4th)(?= ventric)|(?<![\w./:-])[2-9](?= (?:\w+ )?(?:lesions|nodules|foci|masses|metastases)))"
    r"|(?P<word>[\w']+)|[^ ,:/-]"
)
_NAMED_AFTER_SOMEONE = re.compile(
    r"(?:'s)?(?:[ -]\w+'?s?)?[ -](?:cleft|cyst|pouch|cave|malformation|area|gyrus|spaces?|nodes?|degeneration|lesion"
    r"|fracture|lines?|loop|tumor|grade|type|lymphoma|disease|angle|notch|variant"
    r"|hemorrhage|diverticulum|changes?|[1-4]\b|i+\b)"
)
_OF_SOMEONE = re.compile(r"(?:foram\w+|circle|vein|aqueduct|pouch|fossa|fissure|membrane) of $")


def known_words(phrase: str) -> str:
    """A lower-case phrase with only its listed words, measurements, and eponyms that are part of a term."""
    if all(map(kind_of, phrase.replace(",", "").split())):
        return phrase

    def keep(piece: re.Match[str]) -> str:
        word = piece["word"] or ""
        if word.removesuffix("'s") in terms.EPONYMS:
            before = phrase[max(0, piece.start() - 15) : piece.start()]
            in_term = _OF_SOMEONE.search(before) or _NAMED_AFTER_SOMEONE.match(phrase, piece.end())
            return word if in_term else " "
        return piece[0] if piece["measure"] or kind_of(word) else " "

    return _PIECE.sub(keep, phrase)
