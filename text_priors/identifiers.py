"""Masks the identifiers that look like a finding's words, as in "Mr White, 2 High Street, 3 May".

`known.py` later removes all unlisted words and numbers. This runs first, while letter case and punctuation still show
which listed words are used as a name.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from text_priors.terms import EPONYMS, word_set
from text_priors.words import kind_of, may_be_a_name

MASK = "Someone"  # An unlisted word, so it holds a name's place in the sentence and never reaches a phrase.

_LONGEST_RUN = 12
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|(?:t?em|o)?ber)?\b"
_AGE = re.compile(
    r"\b(?:\d{1,3}[ -]?(?:years?|yrs?|months?|weeks?|days?|y)[ /-]?(?:old|o)(?: [mf])?|\d\d ?[mf])\b",
    re.I,
)
_DATE_OR_CODE = re.compile(
    rf"\b(?:\d\d?(?:st|nd|rd|th)?(?: of |[ -]){_MONTH}|{_MONTH} (?:of )?\d+(?:st|nd|rd|th)?\b(?!\.\d| ?[cm]m)"
    r"|no(?:\.? ?[:#] ?|\.? )(?=[a-z]{0,3}-?\d{4})"  # "No. 1234" denies nothing
    r"|height:? \d{3} ?cm"
    r"|[a-z]{1,2}\d[a-z\d]? \d(?![cm]m)[a-z]{2}\b)",  # a British postcode, which may look like a vertebra
    re.I,
)
# An e-mail address, a link, a file name, or a name as DICOM writes it.
_COMPUTER_NAME = re.compile(
    r"(?<!\S)(?=\S*?(?:@|://|\w[_^]\w|www\.|\.(?:com|org|net|edu|dcm|pdf)\b))\S*\w",
)
_TOKEN = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?|\d+|[^\w\s]")
_MARGIN = ["", ""]  # Every word has two neighbours on each side.
_TITLES = word_set("dr drs doctor prof professor mr mrs ms miss mx sir nurse dear named")
_ALSO_MEDICAL = word_set("MR MS mr ms")
_NAME_LABELS = word_set("name surname forename")
_LABELS = _NAME_LABELS | word_set("patient pt by radiologist physician consultant cc re address city")
_SITES = word_set("""
    street st road rd lane avenue ave drive court square boulevard terrace hospital clinic infirmary institute
    university college trust practice department ward unit house associates county team service board
    Center Centre Way Place Close Imaging Radiology Medical Health Hill Park
""")
_IN_NAMES_OF_SITES = word_set("tumor tumour cancer stroke and &")
_AFTER_A_PERSON = word_set("has had presents presented underwent md aged who reports reported says notes agrees")
_VERBS = word_set("shows showed demonstrates demonstrated reveals revealed appears confirms confirmed found")
_AFTER_A_FINDING = word_set("in within of at on be not")
_BEFORE_A_WORD = word_set("is are the a an this no")
_LINKS = word_set(", - / ( and or to")
_SIDES = word_set("left right l r lt rt")
# After one of these, "white", "high" or "small" is a word even beside a name.
_DESCRIBED = word_set("matter vessel bowel grade effect")


def mask_identifiers(line: str) -> str:
    """The line with `MASK` for each date and code, and for each listed word that is used as a name."""
    line = _AGE.sub("patient", _DATE_OR_CODE.sub(MASK, _COMPUTER_NAME.sub(MASK, line)))
    tokens = list(_TOKEN.finditer(line))
    words = [*_MARGIN, *(token[0] for token in tokens), *_MARGIN]
    names = {*_names_of_sites(words), *(at for run in _runs(words) for at in run if _is_name(words, run, at))}
    kept, end = [], 0
    for at in sorted(names):
        token = tokens[at - len(_MARGIN)]
        kept += [line[end : token.start()], MASK]
        end = token.end()
    return "".join([*kept, line[end:]])


def _names_of_sites(words: list[str]) -> Iterator[int]:
    """The places of the words that make up "2 High Street" or "Brain and Spine Centre"."""
    for site, ending in enumerate(words):
        if ending not in _SITES and ending.lower() not in _SITES:
            continue
        for at in range(site - 1, site - 5, -1):
            word = words[at]
            capitalised = word.istitle() and ending.istitle() and word != "No" and kind_of(word) != "finding"
            if not (capitalised or may_be_a_name(word) or word.lower() in _IN_NAMES_OF_SITES):
                break
            yield from (at, site)


def _runs(words: list[str]) -> Iterator[list[int]]:
    """The places of neighbouring words that could be one name with its title: "Dr. A. White-Long", "White, Frank"."""
    run: list[int] = []
    for at, word in enumerate(words):
        titled = bool(run) and words[run[-1]].lower() in _TITLES and word.istitle() and word != "No"
        belongs = titled or _could_be_in_a_name(word)
        starts_anew = len(run) == _LONGEST_RUN or word.lower() in _TITLES
        if run and (starts_anew or not (belongs or _joins_names(words[at - 1].lower(), word))):
            yield run
            run = []
        if belongs:
            run.append(at)


def _joins_names(before: str, mark: str) -> bool:
    if mark == ".":
        return len(before) == 1 or before in _TITLES
    return mark in (",", "-") or (mark == ":" and before in _LABELS)


@lru_cache(maxsize=1 << 14)
def _could_be_in_a_name(word: str) -> bool:
    if not word[:1].isalpha() or word.lower() in ("left", "right"):
        return False
    kind = kind_of(word)
    capitalised = word.istitle() and kind not in ("finding", "grammar")
    return not kind or may_be_a_name(word) or capitalised or word.lower() == "by" or word == "A"


def _is_name(words: list[str], run: list[int], at: int) -> bool:
    """Whether a word of a run, which `known_words` would keep or which would be read as a side, is part of a name."""
    word, kind = words[at], kind_of(words[at])
    title = max((other for other in run if other < at and _announces_a_name(words, other)), default=0)
    earlier = [other for other in run if title < other < at and len(words[other]) > 1]
    strangers = [other for other in run if other != at and _is_stranger(words[other], like=word)]
    if word.lower().removesuffix("'s") in EPONYMS:  # "Anna Baker", but not "Baker cyst"
        return bool(title or earlier and strangers and not words[at + 1].islower() and not _leads_on(words, at))
    if word in ("L", "R"):  # an initial
        return at < run[-1] and bool(title or words[at + 1] == "." and may_be_a_name(words[at + 2]))
    if not kind or word.lower() == "by" or len(word) == 1 or (kind == "grammar" and word.islower() and not title):
        return False
    if title and not earlier and words[title].lower() in _TITLES | _NAME_LABELS and words[title] not in _ALSO_MEDICAL:
        return True
    if _opens_a_term(words, at):
        return False
    surname_like = may_be_a_name(word) and kind != "finding"
    if title or (strangers and strangers[0] < at):  # The name may end here, and a finding begin.
        if surname_like and len(earlier) < 2:
            return True
        return bool(title or word[0].isupper() or surname_like) and not _runs_into_a_finding(words, at)
    later = words[at + 1 : run[-1] + 2]
    if strangers or not _AFTER_A_PERSON.isdisjoint(map(str.lower, later)):
        stands_out = word.istitle() and (may_be_a_name(word) and earlier or strangers) and not _leads_on(words, at)
        ends_a_term = _follows_on(words, run[0]) and kind_of(words[run[0] - 1]) != "finding"
        return bool(surname_like or stands_out) and not ends_a_term
    return may_be_a_name(word) and not word.islower() and _is_name_by_itself(words, run, at)


def _is_name_by_itself(words: list[str], run: list[int], at: int) -> bool:
    """Whether a word with a capital is a name, although no title and no unlisted word stands beside it."""
    if kind_of(words[at]) == "finding":
        return words[at - 1] in ("with", "by") and not _leads_on(words, at)
    pair = [words[other] for other in (at - 1, at + 1) if words[other].istitle() and may_be_a_name(words[other])]
    if words[at].istitle() and pair and kind_of(pair[-1]) != "finding":  # "Frank White"
        all_capitalised = all(map(str.istitle, words[run[-1] + 1 : run[-1] + 3]))
        ends_in_a_term = _is_listed(words[run[-1]]) and not may_be_a_name(words[run[-1]])
        return not (all_capitalised or ends_in_a_term or _follows_on(words, at) and _follows_on(words, at - 1))
    after_a_name = at > run[0] and may_be_a_name(words[at - 1]) and not _follows_on(words, run[0])
    return not _leads_on(words, at) and (after_a_name or not _follows_on(words, at))


def _announces_a_name(words: list[str], at: int) -> bool:
    word = words[at].lower()
    return word in _TITLES or (word in _LABELS and words[at + 1] in (":", "-"))


def _is_stranger(word: str, like: str) -> bool:
    """Whether a word is unlisted, and written as `like` is."""
    unlisted = len(word) > 1 and not kind_of(word) and word.lower() not in _AFTER_A_PERSON
    return unlisted and (word.islower(), word.isupper()) == (like.islower(), like.isupper())


def _is_listed(word: str) -> bool:
    return kind_of(word) not in (None, "grammar") and word.lower() not in _VERBS


def _opens_a_term(words: list[str], at: int) -> bool:
    """ "White matter", "High-grade", "Small infarct"."""
    following = words[at + 1 + (words[at + 1] == "-")]
    if following.istitle() and words[at + 2].islower():  # "... White Edema is seen"
        return False
    return following.lower() in _DESCRIBED or (kind_of(following) == "finding" and not may_be_a_name(following))


def _runs_into_a_finding(words: list[str], at: int) -> bool:
    """As `_leads_on`, unless the next word's capital starts a sentence: "Anna Stone Left frontal mass"."""
    new_sentence = words[at + 1].istitle() and words[at + 2].islower()
    return _leads_on(words, at) and not new_sentence


def _leads_on(words: list[str], at: int) -> bool:
    """Whether what follows goes on as a finding does: "White matter", "Small, round cyst", "Mass in", "May be"."""
    word, after = words[at : at + 2]
    if after.lower() in ("of", "from") and word.lower() in ("free", "clear"):  # These deny what follows.
        return True
    if kind_of(word) in ("finding", "sign", "grammar") and after.lower() in _AFTER_A_FINDING:
        return True
    if after.isdigit():
        return len(after) < 3 and not words[at + 2].istitle()
    for later in words[at + 1 : at + 6]:
        abbreviation = later.isupper() and not word.isupper() and later != "MD" and not kind_of(later)
        another_name = may_be_a_name(later) and kind_of(later) != "finding" and later.islower() == word.islower()
        if later.lower() in _SIDES or later == "T":
            return True
        if not (later.lower() in _LINKS or another_name or abbreviation):
            return _is_listed(later)
    return False


def _follows_on(words: list[str], at: int) -> bool:
    """Whether the word ends what came before, or is a label: "CHEST WALL", "IS SMALL", "Edema: Mild", "Brain:"."""
    earlier, before, word, after = words[at - 2 : at + 2]
    if before in (":", "-", "(", ","):
        return _is_listed(earlier) and (before == ":" or earlier.isupper() and not may_be_a_name(after))
    alike = _is_listed(before) and before.islower() == word.islower()
    return alike or before.lower() in _BEFORE_A_WORD or after == ":"
