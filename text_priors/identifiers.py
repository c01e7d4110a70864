"""Masks the identifiers that look like a finding's words, as in "Mr White, 2 High Street, 3 May".

`known.py` later removes all unlisted words and numbers. This runs first, while letter case and punctuation still show
which listed words are used as a name.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from text_priors import terms
from text_priors.words import kind_of, may_be_a_name

MASK = "Someone"  # An unlisted word, so it holds a name's place in the sentence and never reaches a phrase.

_LONGEST_NAME = 8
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
_TITLES = terms.word_set("dr drs doctor prof professor mr mrs ms miss mx sir nurse dear named")
_LABELS = terms.word_set("name surname forename patient pt by radiologist physician consultant cc re address city")
_SITES = terms.word_set("""
    street st road rd lane avenue ave drive court square boulevard terrace hospital clinic infirmary institute university
    college trust practice department ward unit house associates county
""")
_SITES_IF_CAPITALISED = terms.word_set("Center Centre Way Place Close Imaging Radiology Medical Health Hill Park")
_AFTER_A_PERSON = terms.word_set("has had presents presented underwent md aged who reports reported says notes agrees")
_VERBS = terms.word_set("shows showed demonstrates demonstrated reveals revealed appears confirms confirmed found")
_LINKS = terms.word_set(", - / ( and or to")
_SIDES = terms.word_set("left right l r lt rt")
# After one of these, "white", "high" or "small" is a word even beside a name.
_DESCRIBED = terms.word_set("matter vessel bowel grade effect")


def mask_identifiers(line: str) -> str:
    """The line with `MASK` for each date and code, and for each listed word that is used as a name."""
    if _COMPUTER_NAME.search(line):
        line = " ".join(re.sub(r".*\w", MASK, word, count=1) if _COMPUTER_NAME.search(word) else word for word in line.split())
    if re.search(r"\d", line):
        line = _DATE_OR_CODE.sub(MASK, line)
    tokens = list(_TOKEN.finditer(line))
    words = ["", "", *(token[0] for token in tokens), "", "", "", ""]
    names = {at for site, word in enumerate(words) if word.lower() in _SITES or word in _SITES_IF_CAPITALISED for at in _name_of_site(words, site)}
    names |= {at for run in _runs(words) for at in run if _is_name(words, run, at)}
    kept, end = [], 0
    for token in (tokens[at - 2] for at in sorted(names)):
        kept += [line[end : token.start()], MASK]
        end = token.end()
    return "".join([*kept, line[end:]])


def _name_of_site(words: list[str], at: int) -> range:
    """The places of the words that make up "2 High Street" or "Brain and Spine Centre"."""
    start = at
    while start > max(2, at - 4):
        word = words[start - 1]
        alike = (word.istitle() and words[at].istitle()) or may_be_a_name(word) or word in ("and", "&")
        in_names = kind_of(word) != "finding" or word in ("Tumor", "Tumour", "Cancer", "Stroke", "Stone")
        if not alike or not in_names or word == "No":
            break
        start -= 1
    return range(start, at + (start < at))


def _runs(words: list[str]) -> Iterator[list[int]]:
    """The places of neighbouring words that could be one name with its title: "Dr. A. White-Long", "White, Frank"."""
    run: list[int] = []
    for at, word in enumerate(words):
        if not run and not _could_be_in_a_name(word):
            continue
        before = words[at - 1].lower()
        titled = bool(run) and words[run[-1]].lower() in _TITLES and word.istitle() and word != "No"
        if _could_be_in_a_name(word) or titled:
            if len(run) == _LONGEST_NAME:
                yield run
                run = []
            run.append(at)
        elif not (word in (",", "-") or (word == ":" and before in _LABELS) or (word == "." and (len(before) == 1 or before in _TITLES))):
            yield run
            run = []


@lru_cache(maxsize=1 << 14)
def _could_be_in_a_name(word: str) -> bool:
    if not word[:1].isalpha() or word.lower() in ("left", "right"):
        return False
    kind, capital = kind_of(word), word.istitle()
    return not kind or may_be_a_name(word) or word in ("by", "A") or (capital and kind not in ("finding", "grammar"))


def _is_name(words: list[str], run: list[int], at: int) -> bool:
    """Whether a word of a run, which `known_words` would keep or which would be read as a side, is part of a name."""
    word, kind, place = words[at], kind_of(words[at]), run.index(at)
    lower = [words[other].lower() for other in run]
    titles = [number for number in range(place) if _announces_a_name(words, run[number])]
    # Names that stand between the title, or the run's start, and this word.
    earlier = [words[other] for other in run[titles[-1] + 1 if titles else 0 : place] if len(words[other]) > 1]
    strangers = [other for other in run if other != at and _is_stranger(words[other], like=word)]
    if word.lower().removesuffix("'s") in terms.EPONYMS:
        return bool(titles) or any(other < at and words[other].lower() not in terms.EPONYMS for other in strangers) and not words[at + 1].islower() and not _leads_on(words, at)
    if len(word) == 1:  # an initial
        return word in "LR" and place + 1 < len(run) and (bool(titles) or words[at + 1] == "." and may_be_a_name(words[run[place + 1]]))
    if not kind or word == "by" or (kind == "grammar" and word.islower() and not titles):
        return False
    if titles and not earlier and lower[titles[-1]] in _TITLES and words[run[titles[-1]]] not in ("MR", "MS", "mr", "ms"):
        return True
    after_run = words[run[-1] + 1].lower()
    of_a_person = not _AFTER_A_PERSON.isdisjoint([*lower[place + 1 :], after_run])
    if kind == "finding":
        company = bool(strangers or titles or of_a_person and earlier)
        return company and (word.istitle() or bool(titles) or of_a_person) and not _leads_on(words, at)
    if not may_be_a_name(word):  # "Iris" is a place, and not listed as a name.
        return bool(strangers or titles) and not _leads_on(words, at) and not _follows_on(words, at)
    following = words[at + 1 + (words[at + 1] == "-")]
    if following.lower() in _DESCRIBED or (kind_of(following) == "finding" and not may_be_a_name(following)):
        return False
    if titles or any(other < at for other in strangers):
        return len(earlier) < 2 or not _leads_on(words, at)
    if strangers or of_a_person:
        return not _follows_on(words, run[0])
    if word.islower():
        return False
    pair = [other for other in (at - 1, at + 1) if words[other].istitle() and may_be_a_name(words[other])]
    if word.istitle() and pair and kind_of(words[pair[-1]]) != "finding":  # "Frank White", unless all words have capitals
        return not (_follows_on(words, at) and _follows_on(words, at - 1) or all(map(str.istitle, words[run[-1] + 1 : run[-1] + 3])) or _is_listed(words[run[-1]]) and not may_be_a_name(words[run[-1]]))
    return not (_leads_on(words, at) or _follows_on(words, at) and (place == 0 or _follows_on(words, run[0]) or not may_be_a_name(words[at - 1])))


def _announces_a_name(words: list[str], at: int) -> bool:
    word = words[at].lower()
    return word in _TITLES or (word in _LABELS and words[at + 1] in (":", "-"))


def _is_stranger(word: str, like: str) -> bool:
    """Whether a word is unlisted, and written as `like` is."""
    unlisted = len(word) > 1 and not kind_of(word) and word.lower() not in _AFTER_A_PERSON
    return unlisted and (word.islower(), word.isupper()) == (like.islower(), like.isupper())


def _is_listed(word: str) -> bool:
    return kind_of(word) not in (None, "grammar") and word.lower() not in _VERBS


def _leads_on(words: list[str], at: int) -> bool:
    """Whether what follows goes on as a finding does: "White matter", "Small, round cyst", "Mass in", "May be"."""
    word, after = words[at : at + 2]
    if kind_of(word) in ("finding", "sign", "grammar") and after.lower() in ("in", "within", "of", "at", "on", "be", "not"):
        return True
    if after.isdigit():
        return len(after) < 3
    for later in words[at + 1 : at + 6]:
        in_capitals = later.isupper() and not word.isupper() and later != "MD"  # an abbreviation
        another_name = may_be_a_name(later) and kind_of(later) != "finding" and later.islower() == word.islower()
        if later.lower() in _SIDES or later == "T":
            return True
        if not (later.lower() in _LINKS or another_name or (in_capitals and not kind_of(later))):
            return _is_listed(later)
    return False


def _follows_on(words: list[str], at: int) -> bool:
    """Whether the word ends what came before, or is a label: "CHEST WALL", "IS SMALL", "Edema: Mild", "Brain:"."""
    earlier, before, word, after = words[at - 2 : at + 2]
    if before in (":", "-", "(", ","):
        return _is_listed(earlier) and (before == ":" or earlier.isupper() and not may_be_a_name(after))
    alike = _is_listed(before) and before.islower() == word.islower()
    return alike or before.lower() in ("is", "are", "the", "a", "an", "this", "no") or after == ":"
