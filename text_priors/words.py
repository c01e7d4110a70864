"""What a word is to the phrase rules: a finding, a place, ..., or nothing that a phrase may hold."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from text_priors import terms

Kind = Literal["finding", "sign", "state", "place", "description", "grammar"]
WORD = re.compile(r"[^\W\d_]+")

_LONGEST_WORD = 40
_LISTED: dict[str, Kind] = {
    **dict.fromkeys(terms.DESCRIPTIONS | terms.UNITS, "description"),
    **dict.fromkeys(terms.PLACES, "place"),
    **dict.fromkeys(terms.STATES, "state"),
    **dict.fromkeys(terms.SIGNS, "sign"),
    **dict.fromkeys(terms.FINDINGS, "finding"),
    **dict.fromkeys(terms.GRAMMAR, "grammar"),
}
_FIRST_PARTS = terms.PREFIXES | {f"{root}o" for root in terms.ROOTS}
_ADJECTIVE_ENDINGS = ("al", "ial", "eal", "ar", "ary", "ic", "ous", "ian", "oid", "ory", "ine", "ac")
_DISEASE = re.compile(
    r"(\w{3,}?)(?:omas?|omatous|omatosis|[oi]sis|itis|opathy|o?megaly|ectomy|os?tomy|o?plasty|o?cele|ectasi[as]"
    r"|o?malacia|o?plasia|o?lysis|iasis|o?gyria|o?cephaly|o?penia|o?thorax|o?listhesis)"
)
_NOT_ON_A_SCAN = re.compile(r"(?:dia|pro)gno|psych|neuro[st]i|hepatitis|paraly|dialy|analy|antibio|narco")
_ONLY_A_PLACE = re.compile(r"(?:(?<=(?:of|in|to|by) the )|(?<=around the )|(?<=surrounding the ))(?:lesion|mass|tumor)")
_SPELLING = {
    "oedem": "edem",
    "oesoph": "esoph",
    "haem": "hem",
    "aemia": "emia",
    "caec": "cec",
    "coel": "cel",
    "tumour": "tumor",
    "favour": "favor",
    "neighbour": "neighbor",
    "centred": "centered",
    "artefact": "artifact",
    "grey": "gray",
    "leuco": "leuko",
}
_BRITISH = re.compile("|".join(_SPELLING))
_BRITISH_ENDING = re.compile(r"(?<=cent|.met|.fib|alib|goit)re(?=s?\b)|(?<=.al|ter|gan|lar)is(?=e|ation|ing)")


@lru_cache(maxsize=1 << 14)
def american(word: str) -> str:
    """A word in lower case and American spelling."""
    word = _BRITISH.sub(lambda found: _SPELLING[found[0]], word.lower())
    return _BRITISH_ENDING.sub(lambda found: "er" if found[0] == "re" else "iz", word)


@lru_cache(maxsize=1 << 14)
def kind_of(word: str) -> Kind | None:
    """The kind of a word in any spelling and letter case. A medical ending makes an unlisted word a finding."""
    word = american(word)
    if len(word) > _LONGEST_WORD or _NOT_ON_A_SCAN.match(word):
        return None
    # Short words with such an ending are mostly names: "Thomas", "Paloma".
    guessed = (
        word.isascii()
        and word.isalpha()
        and len(word.removesuffix("s")) > 7
        and "aitis" not in word
        and _DISEASE.fullmatch(word)
    )
    return _derived(word) or ("finding" if guessed else None)


@lru_cache(maxsize=1 << 14)
def may_be_a_name(word: str) -> bool:
    """Whether a known word could be a name: "White", "Fields", or "Theodosis" with its medical ending."""
    word = american(word)
    is_a_prefix = word in _FIRST_PARTS and word not in terms.GRAMMAR
    listed = is_a_prefix or not terms.ALSO_NAMES.isdisjoint([word, *_stems(word)])
    return kind_of(word) is not None and (listed or not _derived(word))


def kinds_in(text: str) -> set[Kind | None]:
    return set(map(kind_of, WORD.findall(text)))


def first_finding(text: str) -> re.Match[str] | None:
    """The first word that names a finding. In "edge of the lesion" the lesion is only a place."""
    for word in WORD.finditer(text):
        if kind_of(word[0]) == "finding" and not _ONLY_A_PLACE.match(text, word.start()):
            return word
    return None


@lru_cache(maxsize=1 << 14)
def _derived(word: str) -> Kind | None:
    """The kind of a listed word, of its inflections, and of what is built from listed parts."""
    if word in _LISTED:
        return _LISTED[word]
    for stem in _stems(word):
        if (kind := _LISTED.get(stem)) and kind != "grammar":
            return "description" if word.endswith("ly") or word in ("focused", "focusing") else kind
    if (disease := _DISEASE.fullmatch(word)) and disease[1] in terms.ROOTS:
        return "finding"
    if len(word) > 4 and any(word.endswith(end) and word[: -len(end)] in terms.ROOTS for end in _ADJECTIVE_ENDINGS):
        return "place"
    if word.endswith("ly") and _derived(word[:-2]) == "place":
        return "description"
    for cut in range(2, len(word) - 3):
        # A short word after a short prefix is as likely a name: "Antony", "Dewall".
        if word[:cut] in _FIRST_PARTS and len(word) > 6 and (kind := _derived(word[cut:])) and kind != "grammar":
            return kind
    return "description" if len(word) > 3 and word in _FIRST_PARTS else None


def _stems(word: str) -> Iterator[str]:
    for ending, bases in (
        ("ies", "y"),
        ("ied", "y"),
        ("es", ""),
        ("s", ""),
        ("ed", ",e"),
        ("ing", ",e"),
        ("ly", ",le"),
    ):
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) > 2:
            yield from (stem + base for base in bases.split(","))
            if stem[-1] == stem[-2] and ending in ("ed", "ing"):
                yield stem[:-1]
