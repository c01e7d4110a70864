"""A report as one line of plain characters, with a full stop after each statement and " - " before each list item.

Lines may have been wrapped anywhere, so a line break alone ends nothing. The words on both sides of a gap decide.
"""

import re

from text_priors import lexicon
from text_priors.words import WORD, american, kind_of, kinds_in

_CHARACTERS = str.maketrans(
    dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("•·▪●◦■□○►▶➢➤✓‣⁃|\uf0b7\uf0a7", " - ")
    | dict.fromkeys('"«»‹›„“”″', "")
    | {"…": "...", "`": "'", "´": "'", "′": "'", "×": "x", "œ": "oe", "Œ": "Oe", "³": "3", "²": "2"}
    | {"[": "(", "]": ")", "：": ":", "，": ", ", "。": ". ", "；": "; ", "（": "(", "）": ")"}
)
# Where it can, a pattern starts with its mark and looks back from there, which is several times as fast.
_MARKS = [
    (re.compile(pattern, re.M), replacement)
    for pattern, replacement in {
        # Markdown's headings
        r"#(?<![^\n]#)#*+ ([^\n:]{1,60})$": r"\1:",
        r"\*\*(?![^*]{0,40}(?i:left|right|no\s|oma|\d))([\w\s/&,-]{1,40})\*\*(?=\s+[A-Z-])": r"\1:",
        # Quotes, emphasis and rules
        r"'(?:(?<!\w')|(?!\w))": "",
        r"[*_=#](?:[*_=#]+|(?<=#)(?=\s))": "",
        # A form's answer after a question mark or a row of dots
        r"(?:\?|\.(?<!\.\.)\.++)\s?(?=(?i:yes|absent|present|none|nil)\b(?!\s+[a-z])|(?i:no)(?:[.,;]|\Z))": ": ",
        # Ellipses and repeated marks
        r"\.(?:\s?\.)+": ". ",
        r"\?(?:\s?\?)+": "?",
        r":-+": ":",
        # Words and ranges that a line break or blanks have cut
        r"-(?<=\w-)(?:\n?-++\n?(?=\w)|\n(?!(?:and|or|to)\s))": "-",
        r"/\s(?<=\w/\s)": "/",
        r"(\d)\s+-\s+(?=\d[\d.]{0,5}\s?[cm]m\b(?!\s+[a-z]+\s+[a-z]))": r"\1-",
        # Bullets and long dashes
        r"[-*>](?:(?<=-)-+|(?<!\S.)(?<![^\n]>)(?!ve\b)(?=\s?[^\W\d]))": " - ",
        # A missing blank, except in a link
        r"[.:;,](?<=[^\W\d]{2}.)(?=[^\W\d]{2})(?!(?:com|org|net|edu|dcm|pdf)\b)": r"\g<0> ",
    }.items()
]
_HYPHEN = re.compile(r"(?<![^\W\d])([^\W\d]++)-(?=([^\W\d]+))")
_HEADING_IN_CAPITALS = re.compile(
    r"(?<![^.] )(?<!\S)(?![A-Z /&,-]{0,50}\b(?:LEFT|RIGHT|NO|IS|ARE|\w+OMA)\b)"
    r"[A-Z][A-Z /&,-]{4,50}[A-Z](?= [A-Z][a-z]| A [\d.x ]{0,20}[a-z])"
)
_ITEM_NUMBER = re.compile(r"\(?(?:\d\d?|[a-h]|i{1,3})\)|\d\d?\.")
_LABEL = re.compile(r"[^\W\d][\w/&, -]{0,40}:")
_ANSWER = r"none|nil|yes|absent|present|negative|normal|seen|identified|noted|unremarkable"
_OPENER = re.compile(rf"no|there|the|an?|{lexicon.GRADE}")
_DANGLING = re.compile(
    rf"{lexicon.PREPOSITION}|the|an?|and|or|nor|with|without|for|is|are|was|were|not|no|be|any|as|than|shows?|versus|vs"
    r"|possibl[ey]|probabl[ey]|likely|suspected|exclude|out|represents?|suggest\w*|includes?|.*[/&]\w?|"
)
# Nouns that do not describe the next noun, as "tumor" does in "tumor necrosis".
_LAST_WORD = re.compile(
    rf"{_ANSWER}|edema|enhancement|hemorrhage|bleed|hydrocephalus|shift|effect|herniation|infarct(?:ion)?|calcification"
    rf"|restriction|effusion|collection|\w+(?:osis|itis)|lesions|masses|metastases|nodules|changes|{lexicon.SYMPTOM}"
)
_DESCRIBED = re.compile(r"signals?|foc(?:us|i)|lesions?|components?|artifacts?|effects?|cavity|abnormalit\w+")


def plain_characters(text: str) -> str:
    """Text without quotes and emphasis, and with one form of dash, bullet and ellipsis."""
    text = text.translate(_CHARACTERS)
    for pattern, replacement in _MARKS:
        text = pattern.sub(replacement, text)
    return _HYPHEN.sub(_hyphen_or_dash, text) if "-" in text else text


def one_line(text: str) -> str:
    """Undo the wrapping. Where capitals cannot show the start of a statement, a line break may."""
    cased = bool(re.search("[A-Z][a-z]", text))
    joined: list[str] = []
    for paragraph in re.split(r"\n\s*\n", text):
        lines = [line for line in map(str.split, paragraph.splitlines()) if line]
        width = max((len(" ".join(line)) for line in lines), default=0)
        prose = bool(re.search(r"[^\W\d]{3}\.(?!\S)", paragraph))
        for number, line in enumerate(lines):
            ahead = [word for later in lines[number : number + 8] for word in later[:8]][:8]
            if not joined or (cased and line[0].islower() and (prose or not number)):
                ends = False
            elif not number:
                ends = not _DANGLING.fullmatch(_bare(joined[-1])) and not _is_answer(ahead)
            else:
                # In a list without full stops, a line that had room for the next word was not wrapped.
                above = " ".join(lines[number - 1]).lower()
                listed = len(above) + len(line[0]) < width and not prose and not (cased and line[0].islower())
                listed = listed and _is_noun(joined[-1]) and "finding" in kinds_in(above)
                ends = (listed or _is_last_word(joined[-1])) and _opens_a_finding(ahead)
            if ends and joined[-1][-1] not in ".:;,-":
                joined[-1] += "."
            joined += line
    return " ".join(joined)


def mark_statements(line: str) -> str:
    """Add the full stops that capitals imply ("No necrosis Mass in ..."), and turn item numbers into dashes."""
    words = ["", "", *_HEADING_IN_CAPITALS.sub(r"\g<0>:", line).split()]
    for at in range(2, len(words)):
        word, before = words[at], words[at - 1]
        following = words[at + 1] if at + 1 < len(words) else ""
        if _ITEM_NUMBER.fullmatch(word) and not re.fullmatch(r"grade|type|segment|stage|level|.*rads", before.lower()):
            if not _DANGLING.fullmatch(following.lower()) or _OPENER.fullmatch(following.lower()):
                words[at] = "-"
        elif word[0].isupper() and (before[-1:].isalnum() or before.endswith((")", "%"))) and _starts(words, at):
            words[at - 1] += "."
    return " ".join(words[2:])


def _starts(words: list[str], at: int) -> bool:
    """Whether a word with a capital starts a statement, although no mark stands before it."""
    earlier, before, word = words[at - 2 : at + 1]
    ahead, last, first = words[at : at + 8], _bare(before), _bare(word)
    dangles = _DANGLING.fullmatch(last)
    if before == "no" and earlier.endswith(":") and word.istitle():
        return True
    if (label := _LABEL.match(" ".join(ahead))) and last not in ("left", "right") and " - " not in label[0]:
        if earlier.endswith(":") and (not dangles or last == "no" and word.istitle()):
            return True
        if not before[0].isupper() and not dangles and "," not in label[0]:
            return True
    if not word[:2].istitle() or word[1:2].isdigit() or dangles or _is_answer(ahead):
        return False
    if word != "A" and _OPENER.fullmatch(first):
        return not before.istitle() or first in ("no", "there") or _is_noun(before)
    if before[0].isupper():
        return _is_last_word(before) and _opens_a_finding(ahead)
    if not kind_of(first) or first in ("effect", "lesion", "lobe"):  # a name, or the end of "mass Effect"
        return first == "lesion" and _is_last_word(before)
    predicate = re.fullmatch(r"is|are|appears?|on|the|.*:", earlier) and kind_of(first) != "place"
    return bool(_is_noun(before) or predicate or not kind_of(last) or kind_of(last) == "state" and _is_noun(earlier))


def _hyphen_or_dash(found: re.Match[str]) -> str:
    """ "ring-enhancing" keeps its hyphen, "enhance-ment" loses it, and in "edema-no shift" it is a dash."""
    left, right = found[1], found[2]
    if re.fullmatch(rf"no|not|there|the|an?|which|likely|possibl[ey]|probabl[ey]|{_ANSWER}", right.lower()):
        return found[0] if left.lower() in ("near", "and", "non") else f"{left} - "
    if _is_noun(left) and left.lower() != right.lower():
        adjective = right.endswith(("ed", "ing")) or right.lower() in ("like", "free", "effect")
        opens = _OPENER.fullmatch(right.lower()) or _is_last_word(left) and kind_of(right) and not adjective
        if opens or kind_of(left) == "place" and kind_of(right) == "finding" and not adjective:
            return f"{left} - "
    return left if not (kind_of(left) and kind_of(right)) and kind_of(left + right) and len(left) > 2 else found[0]


def _bare(word: str) -> str:
    return american(word.strip("().,:;?"))


def _is_answer(words: list[str]) -> bool:
    """Whether the words answer a form's question, which stands before them."""
    return bool(re.match(r"(?i:absent|present|none|nil|yes|not seen|no(?=\.|$))\b(?! [a-z]| OF)", " ".join(words)))


def _is_last_word(word: str) -> bool:
    return bool(_LAST_WORD.fullmatch(_bare(word)))


def _is_noun(word: str) -> bool:
    """Whether a statement can end with the word."""
    last = _bare(word).rpartition("-")[2]
    if _is_last_word(last) or re.fullmatch(
        r"[\d.x]*[cm]m|regions?|areas?|side|size|signal|\w+(?:ening|elling)|bilaterally", last
    ):
        return True
    adjective = lexicon.ADJECTIVE_END.search(last) or last.endswith(("ed", "ing", "midline", "white", "ary"))
    return kind_of(last) in ("finding", "sign", "place") and not adjective


def _opens_a_finding(words: list[str]) -> bool:
    """Whether the words reach a finding or a label's colon with nothing but its adjectives on the way."""
    if _OPENER.fullmatch(first := _bare(words[0])):
        return True
    if (
        _is_answer(words)
        or _DESCRIBED.fullmatch(first)
        or first.endswith("ing")
        and first not in ("swelling", "thickening")
    ):
        return False
    for word in words:
        kinds = [kind_of(part) for part in WORD.findall(word) if len(part) > 1]
        if "grammar" in kinds or word in ("&", "/", "+"):
            return False
        if "finding" in kinds or word.endswith(":"):
            return True
        if word.endswith((".", ";")) or (word.endswith(",") and (_is_noun(word) or not lexicon.AFFIRMING.match(first))):
            return False
    return False
