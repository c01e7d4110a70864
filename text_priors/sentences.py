"""A report as plain lower-case sentences about the image, with abbreviations spelt out and lists unfolded."""

import re
from collections.abc import Iterator

from text_priors import lexicon
from text_priors.identifiers import mask_identifiers
from text_priors.layout import mark_statements, one_line, plain_characters
from text_priors.sections import image_sections, image_statements
from text_priors.sides import spell_out_sides
from text_priors.words import american, kinds_in

_ABBREVIATIONS = {
    "vs": "versus",
    "w/o": "without",
    "w/": "with ",
    "r/o": "rule out",
    "rule-out": "rule out",
    "s/p": "after",
    "c/w": "consistent with",
    "s/o": "suggestive of",
    "e/o": "evidence of",
    "b/l": "bilateral",
    "bil": "bilateral",
    "bilat": "bilateral",
    "neg": "negative",
    "-ve": "negative",
    "+ve": "present",
    "poss": "possible",
    "prob": "probable",
    "susp": "suspected",
    "ddx": "differential",
    "d/d": "differential",
    "mls": "midline shift",
    "rul": "right upper lobe",
    "rml": "right middle lobe",
    "rll": "right lower lobe",
    "lul": "left upper lobe",
    "lll": "left lower lobe",
    "ant": "anterior",
    "sup": "superior",
    "inf": "inferior",
    "lat": "lateral",
    "wnl": "normal",
    "can't": "cannot",
    # These only lose their full stop.
    **{word: word for word in ("approx", "ca", "dr", "mr", "mrs", "prof", "st", "incl", "esp", "max", "e.g", "i.e")},
}
_ABBREVIATION = re.compile(
    rf"(?<![\w/])(?!\w{{7}})({'|'.join(map(re.escape, _ABBREVIATIONS))}|(?-i:SOL))(?:(?<=/)|\b(?!/)\.?)", re.I
)
_ANSWER = rf"(?:none|nil|yes|absent|present|negative|normal|not \w+|possible|{lexicon.GRADE})"
_FIELD = re.compile(
    rf" ?[-=] (?=(?:{_ANSWER}|no)(?:[.,;]|$| -)|(?-i:(?:{_ANSWER}|no) [A-Z])|(?:none|nil|yes|absent|present)\b"
    rf"|no (?:\w+ ){{1,2}}[-=] (?:yes|no(?! [a-z]+ [a-z])|absent|present|none)\b(?! (?-i:[a-z])))",
    re.I,
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"n't\b": " not",
        r"(?:normal|unremarkable)(?<!abnormal) (?:study|exam(?:ination)?|scan)\b": "no abnormality",
        r" [&+] ": " and ",
        r"\((?:-|negative)\)": " absent",
        r"\?(?<![\w)]\?) ?(?=\w)": "possible ",
        r"\(\?\)|\?": " uncertain.",
        r" (\w++)-free\b": r" free of \1",
        r"(diffusion|perfusion|r?cb[vf]) (?:is|was) not\b": r"no \1",
        r" ?:(?!\d) ?": " : ",
        rf"(: (?:{_ANSWER}|no(?= \w+ :))) (?!{lexicon.PREPOSITION}\b)(?=(?:[\w/-]+ ){{1,3}}:)": r"\1. ",
        rf" - (?=(?:which|and|or|with|is|are|lies|{lexicon.PREPOSITION}|likely|probably|possibly|consistent)\b)": ", ",
    }.items()
]
_SENTENCE_END = re.compile(r"(?=[-.!])([.!](?: |$)(?:- )*|(?<!\S)(?:- )+|(?<=[a-z]{2})\.(?=[a-z\d]))")


def sentences(report: str) -> Iterator[str]:
    line = mask_identifiers(one_line(plain_characters(report)))
    line = _ABBREVIATION.sub(lambda found: _ABBREVIATIONS.get(found[1].casefold(), "lesion"), line)
    line = re.sub(r"(?<=[\d ][cm]m)\.(?= [a-z(])", "", spell_out_sides(line))
    for kind, section in image_sections(mark_statements(_FIELD.sub(": ", line))):
        yield from image_statements(kind, _statements(section))


def _statements(section: str) -> list[str]:
    """Each item of a list repeats the words that introduce it, such as "no evidence of:"."""
    section = " ".join(map(american, section.split()))
    for pattern, replacement in _REWRITES:
        section = pattern.sub(replacement, section)
    parts = ["", *_SENTENCE_END.split(section), ""]
    statements: list[str] = []
    introduction = ""
    for before, part, after in zip(parts[:-1:2], map(str.strip, parts[1::2]), parts[2::2], strict=True):
        kinds, is_item = kinds_in(part), "-" in before
        introduction = introduction if is_item else ""
        only_a_place = not is_item and "place" in kinds and kinds <= {"place", "description"}
        if after.startswith("-") and (part.endswith((":", " of", " for")) or only_a_place):
            introduction = part[-100:]
        elif (
            before == "- "
            and statements
            and not introduction
            and kinds <= {"place", "description", "grammar"}
            and not lexicon.CUE.search(part)
        ):
            statements[-1] += f", {part}"  # "Shift - 4 mm to the right"
        elif part and not part.endswith(":"):
            statements.append(f"{introduction} {part}".strip())
    return statements
