"""Which parts of a report speak of the image, and not of the patient's past, the scanner or what to do next."""

import re
from collections.abc import Iterator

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
# These are headings only before a colon.
_ONLY_WITH_COLON = {
    "findings": r"report|description|results?",
    "summary": r"imp|comments?|assessment|addendum|(?:final|radiological|imaging) diagnosis",
    "patient": r"p?m?hx|pmh|clinical(?: \w+)?|(?:provisional|referring|referral|admitting|working|pre-?op\w*|known) diagnosis"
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
_REST = r"[^,;:]*?(?=[,;:]|$| (?:there|who|now|and now|shows?|has|is|are|presents?|demonstrates?|reveals?)\b)"
_ASIDE = re.compile(
    r"\b(?=[a-z])(?:" + "|".join([
        # The patient's past and symptoms.
        rf"(?:(?:no|family|past|medical|known|prior) ){{0,3}}(?:history|hx|h/o|known case|k/c/o|complain\w+)\b{_REST}",
        rf"(?:(?:patient|pt|man|woman|male|female|someone),? (?:with|has) (?:a )?(?:known|prior|previous)|treated for"
        rf"|diagnosed with|suffer\w+ from|died (?:of|from)|present(?:s|ed|ing) with (?=(?:\S+ ){{0,3}}{lexicon.SYMPTOM})"
        rf"|(?:patient's|his|her) known|(?:referred|admitted) (?:for|with))\b{_REST}",
        rf"(?:man|woman|male|female|boy|girl|gentleman|lady) with (?![^,;]{{0,60}}\b(?:left|right)\b(?!\S* {lexicon.SYMPTOM})){_REST}",
        r"(?:mother|father|sister|brother|aunt|uncle|son|daughter) (?:ha[sd]|with|also)\b[^;]*",
        rf"(?:(?:left|right|bilateral)\b(?:[ -](?:sided|arm|leg|hand|facial|upper|lower|limb|body)){{0,3}} )?{lexicon.SYMPTOM}\b",
        r"(?:left|right)[ -]hand(?:ed|[ -]dominant)\b",
        # What to do next, and what may yet happen.
        r"(?:recommend|advise|suggest(?= (?:\w+ )?(?:follow|correl|clinical|further|repeat|mri?\b|ct\b))|please|kindly"
        r"|(?<!unclear )(?<!uncertain )(?<!as )if(?! any| present)|in case of|unless|(?:monitor|watch) for|risk (?:of|for))\b[^;]*",
        # Why and how the scan was made.
        rf"^(?:(?:evaluation|assessment|follow-?up|staging) (?:of|for)|(?:mri?|ct)\b[^,;:]{{0,40}} for|compared (?:to|with)|comparison)\b{_REST}",
        r"(?:(?:contrast|gadolinium|non|un)[ -]?enhanced|diffusion|perfusion|susceptibility)(?:[ -]weighted)?"
        r"(?= (?:mri?|ct|imag\w+|scans?|stud\w+|sequences?|exam\w*|maps?|tensor|t1\w* (?:imag|seq)\w+)\b)"
        r"|fluid[ -]attenuat\w+ inversion recovery|(?:diffusion|perfusion|susceptibility)[ -]weighted",
    ]) + ")"
)  # fmt: skip
_NOT_A_STATEMENT = re.compile(
    r"\b(?:recommended|advised|advisable|requested|warranted|(?:is|are|be) (?:helpful|useful|needed|required|of value)"
    r"|(?:was|were|be) (?:obtained|acquired|administered|injected)|(?:sequences|imag\w+|mri?|ct|scan) (?:was |were )?performed"
    r"|(?:follow-?up|correlation|biopsy|evaluation|referral|consultation|imaging|mri) (?:is|are|\w+ be) (?:suggested|considered|indicated))\b"
)
_KNOWN = re.compile(r"(?:\w+ (?:has|with) )?(?:an? )?known\b")


def image_sections(report: str) -> Iterator[tuple[str, bool]]:
    """The text under each heading that may hold findings, and whether it opens with something else."""
    headings = list(_HEADING.finditer(report))
    starts = [heading.start() for heading in headings] + [len(report)]
    last = {heading.lastgroup: heading.start() for heading in headings}
    yield report[: starts[0]], False
    for heading, end in zip(headings, starts[1:], strict=True):
        body, background = report[heading.end() : end], heading.lastgroup in ("patient", "scan")
        # Findings without a heading of their own follow the last background, but never the advice at the end.
        closed = heading.start() < last.get("findings", -1) or heading.lastgroup == "patient" and (
            heading.start() < last.get("scan", -1) or heading.start() > last.get("summary", len(report))
        )  # fmt: skip
        if not (background and closed):
            yield body, background


def reads_as_image(sentence: str) -> bool:
    """Whether a sentence after the history or the technique is already one of the findings."""
    if re.search(
        rf"\b(?:known|prior|previous|after|rule out|evaluate|assess|uncertain|\d{{4}}|{lexicon.SYMPTOM})\b", sentence
    ):
        return bool(re.search(r"\b(?:there (?:is|are)|seen|noted|shows?|demonstrates?)\b", sentence))
    located = "place" in kinds_in(sentence) and not re.search(r"\b(?:cancer|\w*carcinoma)\b", sentence)
    return bool(first_finding(sentence) and (located or re.search(r"\b(?:no|there|enhanc\w+|edema|[cm]m)\b", sentence)))


def about_the_image(sentence: str) -> str:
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
