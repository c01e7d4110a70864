"""Keeps identifiers out of phrases.

`known_words` is the guard: a phrase holds only listed words and measurements. `mask_identifiers` runs first, while
letter case and punctuation still show which listed words are used as a name, such as those of "Mr White, 2 High Street".
"""

import re
from functools import lru_cache

from text_priors import terms
from text_priors.words import kind_of, may_be_a_name

MASK = "Someone"  # An unlisted word, so it holds a name's place in the sentence and never reaches a phrase.

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|(?:t?em|o)?ber)?\b"
_DATE_OR_CODE = re.compile(
    rf"\b(?:\d\d?(?:st|nd|rd|th)?(?: of |[ -]){_MONTH}|{_MONTH} (?:of )?\d+(?:st|nd|rd|th)?\b(?!\.\d| ?[cm]m)"
    r"|\d{1,3}[ -]?(?:years?|yrs?|months?|weeks?|days?|y)[ /-]?(?:old|o)\b"
    r"|no(?:\.? ?[:#] ?|\.? )(?=[a-z]{0,3}-?\d{4})"  # "No. 1234" denies nothing
    r"|[a-z]{1,2}\d[a-z\d]? \d(?![cm]m)[a-z]{2}\b)",  # a British postcode, which may look like a vertebra
    re.I,
)
# An e-mail address, a link, a file name, or a name as DICOM writes it.
_COMPUTER_NAME = re.compile(r"@|://|[_^](?<=\w.)\w|\.(?:(?<=www\.)|(?:com|org|net|edu|dcm|pdf)\b)")
_TOKEN = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?|\d+|[^\w\s]")
_TITLES = terms.word_set("dr drs doctor prof professor mr mrs ms miss mx sir nurse dear named called")
_LABELS = terms.word_set("name surname forename patient pt by radiologist physician consultant cc re address city")
_SITES = terms.word_set("""
    street st road rd lane avenue ave drive court square boulevard terrace hospital clinic infirmary institute university
    college trust practice department ward unit house associates county
""")
_SITES_IF_CAPITALISED = terms.word_set("Center Centre Way Place Close Imaging Radiology Medical Health Hill Park")
_ABOUT_A_PERSON = terms.word_set("has had presents presented underwent md aged who")
_LINKS = terms.word_set(", - / ( and or to")
_SIDE_OR_SEQUENCE = terms.word_set("left right l r lt rt t")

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
    r"|fracture|lines?|loop|tumor|grade|type|lymphoma|disease|angle|notch|hemorrhage|diverticulum|changes?|[1-4]\b|i+\b)"
)
_OF_SOMEONE = re.compile(r"(?:foram\w+|circle|vein|aqueduct|pouch|fossa|fissure|membrane) of $")


def mask_identifiers(line: str) -> str:
    """The line with `MASK` for each date and code, and for each listed word that is used as a name."""
    if _COMPUTER_NAME.search(line):
        line = " ".join(
            re.sub(r".*\w", MASK, word, count=1) if _COMPUTER_NAME.search(word) else word for word in line.split()
        )
    if re.search(r"\d", line):
        line = _DATE_OR_CODE.sub(MASK, line)
    tokens = list(_TOKEN.finditer(line))
    words = ["", "", *(token[0] for token in tokens), "", "", "", ""]
    names: set[int] = set()
    names_due = 0
    for at, word in enumerate(words[2:-4], start=2):
        if not names_due and _is_plain(word):
            continue
        lower = word.lower()
        if not word[0].isalpha():  # A name runs on through "Dr. A. White-Long" and "Name: White, Frank".
            abbreviated = word == "." and (len(words[at - 1]) == 1 or words[at - 1].lower() in _TITLES)
            names_due *= word in ",:-" or abbreviated
        elif lower in _TITLES or (lower in _LABELS and words[at + 1] in (":", "-")):
            names_due = 3
        elif lower in ("patient", "pt", "name"):
            names_due = 2
        elif lower in _SITES or word in _SITES_IF_CAPITALISED:
            names.update(_name_of_site(words, at))
        elif _is_name(words, at, names_due):
            names.add(at)
            words[at] = MASK if len(word) > 1 else word
            names_due = max(0, names_due - (len(word) > 1))
        else:
            names_due = 0 if kind_of(word) else max(0, names_due - (len(word) > 1))
    kept, end = [], 0
    for token in (tokens[at - 2] for at in sorted(names)):
        kept += [line[end : token.start()], MASK]
        end = token.end()
    return "".join([*kept, line[end:]])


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


def _name_of_site(words: list[str], at: int) -> range:
    """The places of the words that make up "2 High Street" or "Brain and Spine Centre"."""
    start = at
    while start > max(2, at - 4):
        word = words[start - 1]
        alike = word.istitle() and words[at].istitle() or may_be_a_name(word) or word in ("and", "&")
        if (
            not alike
            or word == "No"
            or (kind_of(word) == "finding" and word not in ("Tumor", "Tumour", "Cancer", "Stroke", "Stone"))
        ):
            break
        start -= 1
    return range(start, at + (start < at))


def _is_name(words: list[str], at: int, names_due: int) -> bool:
    """Whether a word that `known_words` would keep is a name here. `names_due` counts down from 3 after a title."""
    before, word, after = words[at - 1 : at + 2]
    kind = kind_of(word)
    if word.lower().removesuffix("'s") in terms.EPONYMS:
        return names_due > 0 or _is_stranger(before) and before.lower() not in terms.EPONYMS
    if len(word) == 1:  # an initial, which would be read as a side
        return (
            word.isupper()
            and names_due > 0
            and (after == "." or _is_stranger(after) or may_be_a_name(after) and after.istitle())
        )
    if not kind:
        return False
    title = words[at - 2] if before == "." else before
    if title.lower() in _TITLES and title not in ("MR", "MS", "mr", "ms", "called"):
        return kind != "grammar" or word.istitle()
    beside_a_name = names_due > 1 or _is_stranger(before) or _is_stranger(after)
    if not may_be_a_name(word):  # "Iris" is a place, and not listed as a name.
        return word.istitle() and beside_a_name and kind not in ("finding", "grammar") and not _leads_on(words, at)
    if _first_plain_word(words, at).lower() in _ABOUT_A_PERSON and not _is_listed(before):
        return beside_a_name or (kind != "finding" and before.lower() not in ("the", "this", "a"))
    if kind == "finding":
        return (names_due > 1 or word.istitle() and beside_a_name) and not _leads_on(words, at)
    if word.islower():
        return names_due > 0 and kind != "grammar" and not _leads_on(words, at)
    if names_due > 1:
        return not (word.lower() in _SIDE_OR_SEQUENCE and _leads_on(words, at))
    return not (_leads_on(words, at) or _follows_on(words, at))


@lru_cache(maxsize=1 << 14)
def _is_plain(word: str) -> bool:
    """Whether the word is no name, and announces none, wherever it stands."""
    return word.islower() and kind_of(word) is not None and not may_be_a_name(word) and word not in _LABELS


def _is_stranger(word: str) -> bool:
    return word[:1].isupper() and len(word) > 1 and not kind_of(word)


def _is_listed(word: str) -> bool:
    return kind_of(word) not in (None, "grammar")


def _first_plain_word(words: list[str], at: int) -> str:
    """The next word that is no link and cannot be one more name."""
    for word in words[at + 1 : at + 6]:
        plain = not may_be_a_name(word) or kind_of(word) == "finding" or word.lower() in _SIDE_OR_SEQUENCE
        abbreviation = word.isupper() and not words[at].isupper() and word != "MD"
        if (
            word.lower() not in _LINKS
            and not (abbreviation and not kind_of(word) and len(word) > 1)
            and (plain or word.islower() and not words[at].islower())
        ):
            return word
    return ""


def _leads_on(words: list[str], at: int) -> bool:
    """Whether what follows goes on as a finding does: "White matter", "Small, round cyst", "Mass in", "May be"."""
    word, after, further = words[at : at + 3]
    if word.istitle() and after.istitle() and may_be_a_name(after) and further.islower():
        return word.lower() in _SIDE_OR_SEQUENCE or kind_of(after) in ("finding", "place")  # but not "Frank Long"
    if kind_of(after) == "grammar" and kind_of(word) in ("finding", "sign", "grammar"):
        return True
    plain = _first_plain_word(words, at)
    return _is_listed(plain) or plain.lower() in _SIDE_OR_SEQUENCE or (after.isdigit() and len(after) < 3)


def _follows_on(words: list[str], at: int) -> bool:
    """Whether the word ends what came before, or is a label: "CHEST WALL", "IS SMALL", "Edema: Mild", "Brain:"."""
    earlier, before, _, after = words[at - 2 : at + 2]
    if _is_stranger(after) and after.istitle():
        return False
    if before in (":", "-", "(", ","):
        return _is_listed(earlier) and (before != "," or not earlier.islower())
    linked = before.lower() in ("is", "are", "the") or (before.isupper() and before in ("ON", "TO", "AND", "OF"))
    return linked or (_is_listed(before) and not before.islower()) or (after == ":" and not _is_stranger(before))
