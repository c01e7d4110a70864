"""Which parts of a report speak of the image, and not of the patient's past, the scanner or what to do next."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from text_priors import lexicon
from text_priors.words import first_finding, kinds_in

_SECTIONS = {
    "findings": r"(?:(?:mri?|ct|imaging|key|other|additional|incidental) )?(?:findings?|observations?)",
    "summary": r"impressions?|conclusions?|opinion|summary|interpretation",
    "patient": r"(?:(?:clinical|past|medical|surgical|family|social|relevant|patient|brief) ){0,3}history"
    r"|(?:clinical )?indications?|clinical (?:details|information|data|notes?|question|context|profile)"
    r"|reason for (?:the )?\w+|recommendations?|advice",
    "scan": r"technique|protocol|comparisons?",
}
_BACKGROUND = ("patient", "scan")
# These are headings only before a colon.
_ONLY_WITH_COLON = {
    "findings": r"report|description|results?",
    "summary": r"imp|comments?|assessment|addendum|(?:final|radiological|imaging) diagnosis",
    "patient": r"p?m?hx|pmh|clinical(?: \w+)?|"
    r"(?:provisional|referring|referral|admitting|working|pre-?op\w*|known) diagnosis"
    r"|(?:chief |presenting )?complaints?|symptoms|background|question|request|referral|medications?|allergies|plan"
    r"|comorbidities|suggestions?|history of present illness",
    "scan": r"sequences|exam(?:ination)?|study|procedure|contrast(?: agent| medium)?",
}
_NO_HEADING = rf"(?:{lexicon.PREPOSITION}|is|are|with|were|for|may|\w+ing)\b"  # "FINDINGS OF", "IMPRESSION ON"
_HEADING = re.compile(
    r"\b(?=(?-i:[A-Z])|[a-z][^:.,-]{0,45}+[:-])(?:"
    + "|".join(
        rf"(?P<{name}>(?:{words}|{_ONLY_WITH_COLON[name]})(?: ?(?:/|and|&) ?\w+)? ?(?::| -(?= ))"
        rf"|(?-i:(?=[A-Z]))(?:{words})(?:\.|(?= (?-i:[A-Z\d]))(?! {_NO_HEADING})))"
        for name, words in _SECTIONS.items()
    )
    + ")",
    re.I,
)
_PERSON = r"(?:patient|pt|man|woman|male|female|boy|girl|child|gentleman|lady)"
_A_DESCRIBED = r"(?:in )?(?:an?|this) (?:[\w-]+ ){0,3}"
_ON_A_SCAN = rf"[^,;]{{0,60}}\b(?:(?:left|right|bilateral)\b(?!\S* {lexicon.SYMPTOM})|lesion|mass|enhanc|[cm]m\b)"
_SIDE_OF_BODY = r"(?:left|right|bilateral)\b(?:[ -](?:sided|arm|leg|hand|facial|upper|lower|limb|body)){0,3}"
_REST = r"[^,;:]*?(?=[,;:]|$| (?:there|who|now|and now|shows?|has|is|are|presents?|demonstrates?|reveals?)\b)"
_ASIDES = [
    # The patient, and the patient's past and symptoms.
    rf"(?:(?:no|family|past|medical|known|prior) ){{0,3}}(?:history|hx|h/o|known case|k/c/o|complain\w+)\b{_REST}",
    rf"(?:{_A_DESCRIBED})?(?:{_PERSON}|someone),? (?:with|has) (?:a )?(?:known|prior|previous)\b{_REST}",
    rf"(?:{_A_DESCRIBED})?{_PERSON} (?:with|has(?! an? ))\b(?!{_ON_A_SCAN}){_REST}",
    rf"{_A_DESCRIBED}{_PERSON}\b(?! (?:with|has))",
    rf"s?he (?:has|had|was)\b(?! an? | found)(?!{_ON_A_SCAN}){_REST}",
    rf"(?:in the (?:setting|context) of|from|given|with) (?:\w+ )?known\b(?!{_ON_A_SCAN}){_REST}",
    rf"(?:treated (?:with \w+ )?for|(?<=ectomy )for|diagnosed with|suffer\w+ from|died (?:of|from))\b{_REST}",
    rf"(?:(?:patient's|his|her) known|(?:referred|admitted) (?:for|with))\b{_REST}",
    rf"present(?:s|ed|ing) with (?=(?:\S+ ){{0,3}}{lexicon.SYMPTOM}){_REST}",
    r"(?:mother|father|sister|brother|aunt|uncle|son|daughter) (?:ha[sd]|with|also)\b[^;]*",
    rf"(?:{_SIDE_OF_BODY} )?{lexicon.SYMPTOM}\b",
    r"(?:left|right)[ -]hand(?:ed|[ -]dominant)\b",
    # What to do next, and what may yet happen.
    r"(?:recommend|advise|please|kindly|in case of|unless|(?:monitor|watch) for|risk (?:of|for))\b[^;]*",
    r"suggest (?:\w+ )?(?:follow|correl|clinical|further|repeat|mri?\b|ct\b)[^;]*",
    r"(?<!unclear )(?<!uncertain )(?<!as )if\b(?! any| present)[^;]*",
    # Why and how the scan was made.
    rf"^(?:(?:evaluation|assessment|follow-?up|staging) (?:of|for)|(?:mri?|ct)\b[^,;:]{{0,40}} for)\b{_REST}",
    rf"^(?:compared (?:to|with)|comparison)\b{_REST}",
    r"(?:(?:contrast|gadolinium|non|un)[ -]?enhanced|diffusion|perfusion|susceptibility)(?:[ -]weighted)?"
    r"(?= (?:mri?|ct|imag\w+|scans?|stud\w+|sequences?|exam\w*|maps?|tensor|t1\w* (?:imag|seq)\w+)\b)",
    r"fluid[ -]attenuat\w+ inversion recovery|(?:diffusion|perfusion|susceptibility)[ -]weighted",
]
_ASIDE = re.compile(rf"\b(?=[a-z])(?:{'|'.join(_ASIDES)})")
_NOT_A_STATEMENT = re.compile(
    r"\b(?:recommended|advised|advisable|requested|warranted|(?:is|are|be) (?:helpful|useful|needed|required|of value)"
    r"|(?:was|were|be) (?:obtained|acquired|administered|injected)"
    r"|(?:sequences|imag\w+|mri?|ct|scan) (?:was |were )?performed"
    r"|(?:follow-?up|correlation|biopsy|evaluation|referral|consultation|imaging|mri) (?:is|are|\w+ be) "
    r"(?:suggested|considered|indicated))\b"
)
_KNOWN = re.compile(r"(?:\w+ (?:has|with) )?(?:an? )?known\b")


def image_sections(report: str) -> Iterator[tuple[str, str]]:
    """The kind and the text of each section that may hold findings. Before the findings' heading stands a "header"."""
    headings = list(_HEADING.finditer(report))
    starts = [heading.start() for heading in headings] + [len(report)]
    last = {heading.lastgroup: heading.start() for heading in headings}
    has_header = any(heading[0].lower().startswith("finding") for heading in headings)
    yield "header" if has_header else "findings", report[: starts[0]]
    for heading, end in zip(headings, starts[1:], strict=True):
        kind, start = str(heading.lastgroup), heading.start()
        # Findings without a heading of their own follow the last background, but never the advice at the end.
        if kind in _BACKGROUND and start < last.get("findings", -1):
            continue
        if kind == "patient" and not last.get("scan", -1) < start < last.get("summary", len(report)):
            continue
        yield kind, report[heading.end() : end]


def image_statements(kind: str, statements: list[str]) -> Iterator[str]:
    """What a section's lower-case statements say of the image. A header or a background may run on into findings."""
    if kind in _BACKGROUND:
        statements = statements[1:]
    if kind in (*_BACKGROUND, "header"):
        statements = list(dropwhile(lambda statement: not _reads_as_image(statement), statements))
    return map(_about_the_image, statements)


def _reads_as_image(sentence: str) -> bool:
    if re.search(
        rf"\b(?:known|prior|previous|after|rule out|evaluate|assess|uncertain|\d{{4}}|{lexicon.SYMPTOM})\b", sentence
    ):
        return bool(re.search(r"\b(?:there (?:is|are)|seen|noted|shows?|demonstrates?)\b", sentence))
    located = "place" in kinds_in(sentence) and not re.search(r"\b(?:cancer|\w*carcinoma)\b", sentence)
    return bool(first_finding(sentence) and (located or re.search(r"\b(?:no|there|enhanc\w+|edema|[cm]m)\b", sentence)))


def _about_the_image(sentence: str) -> str:
    """A lower-case sentence without what it says of the patient's past, of the scanner and of what to do next."""
    if _KNOWN.match(sentence) and not re.search(r"\b(?:left|right|[cm]m|is|are|stable|unchanged|again)\b", sentence):
        sentence = sentence.partition(",")[2]
    clauses = []
    for clause in sentence.split(";"):
        if advice := _NOT_A_STATEMENT.search(clause):  # "Left mass, for which a biopsy is advised" keeps its start.
            start = re.match(r".*(?:,| and (?=(?:\S+ ){1,3}(?:is|are) $))", clause[: advice.start() + 3])
            clause = start[0] if start and not re.search("obtained|acquired|performed", advice[0]) else ""
        clauses.append(_ASIDE.sub(" ", clause))
    return " ".join(";".join(clauses).split())
