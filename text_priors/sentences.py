"""A report's layout (headings, lists, wrapped lines, abbreviations) as plain lower-case sentences."""

import re
from collections.abc import Iterator

from text_priors.sides import spell_out_sides

_FINDINGS = (
    r"(?:(?:mri?|imaging|key|other|additional) )?"
    r"(?:findings?|impressions?|conclusions?|opinion|summary|report|comments?|results?|description)"
)
# These describe the patient or the scan, not the image: "left-sided weakness" comes from a lesion on the right.
_BACKGROUND = (
    r"(?:clinical )?(?:history|indications?)|clinical(?: \w+)?|reason for \w+|technique|protocol|sequences|comparisons?"
    r"|exam(?:ination)?|(?:electronically )?(?:signed|reported|dictated) by|patient(?: name| id)?|mrn|dob|date"
)
_HEADING = re.compile(
    rf"(?:^|(?<=[.;] )|(?<=  ))[#* ]{{0,9}}(?:(?P<findings>{_FINDINGS})|{_BACKGROUND})\** ?(?::\**|$| - )", re.I | re.M
)
_BULLET = re.compile(r"(?:[-–•·▪●◦*>#]+ ?(?!\d+\.\d)|[-–•*] |\(?\d{1,2}[.)](?!\d) ?|\(?[a-h][.)] )")
_LABEL = re.compile(r"[\w /-]{1,40}:")
_DANGLING = re.compile(r"(?:,|\b(?:of|the|an?|and|or|nor|in|with|without|to|for|is|are|not|be|(?<!: )no))$", re.I)
_SENTENCE_END = re.compile(r"[.!?]+(?: (?:\d{1,2}[.)] )?|$)|(?<=[a-z]{2})\.(?=[a-z]{2})| ?[•·] ?")
_REWRITES = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in {
        r"(?<=[\d ][cm]m)\.(?= (?-i:[a-z(]))": "",
        r"\b(approx|ca|dr|incl|esp|max|ant|sup|inf|lat|e\.g|i\.e)\.": r"\1",
        r"\bvs\b\.?": "versus",
        r"\bw/o\b": "without",
        r"\bw/ ?": "with ",
        r"\br/o\b": "rule out",
        r"\bs/p\b": "after",
        r"\bc/w\b": "consistent with",
        r"\be/o\b": "evidence of",
        r"\b(?:b/l|bilat)\b\.?": "bilateral",
        r"\bneg\b\.?|(?<= )-ve\b": "negative",
        r"\bposs\b\.?": "possible",
        r"\bprob\b\.?": "probable",
        r"\bmls\b": "midline shift",
        r"\bcan't\b": "cannot",
        r"n't\b": " not",
        r" [&+] ": " and ",
        r"\bruled?-out\b": "rule out",
        r"(?<![\w)])\?+ ?(?=\w)": "possible ",
        r" ?\(?\?+\)?": " uncertain.",
        r" ?\((?:-|negative)\)": " absent",
        r"\b(\w+)-free\b": r"free of \1",
        r"[*_]{2,}": "",
        r" ?(?::(?!\d)|[-–—=](?= ?(?:none|nil|no|yes|absent|present|negative|not \w+|possible)(?:[.,;]|$))) ?": " : ",
        r"oedem": "edem",
        r"(h|isch)aem": r"\1em",
        r"(tum|fav)our": r"\1or",
        r"\bcentre(s?)\b": r"center\1",
        r"\bcentred\b": "centered",
        r"artefact": "artifact",
        r"\bgrey\b": "gray",
        r"\b(visual|character|local)is(?=e|ation)": r"\1iz",
    }.items()
]


def sentences(report: str) -> Iterator[str]:
    for section in _image_sections(report):
        for line in _whole_lines(spell_out_sides(section)):
            for pattern, replacement in _REWRITES:
                line = pattern.sub(replacement, line)
            yield from filter(None, (" ".join(part.split()) for part in _SENTENCE_END.split(line.lower())))


def _image_sections(report: str) -> list[str]:
    """The text without its headings, and without the background if anything else is left."""
    headings = list(_HEADING.finditer(report))
    starts = [heading.start() for heading in headings] + [len(report)]
    last_findings = max((heading.start() for heading in headings if heading["findings"]), default=-1)
    everything, kept = [report[: starts[0]]], [report[: starts[0]]]
    for heading, end in zip(headings, starts[1:], strict=True):
        body = report[heading.end() : end].strip()
        everything.append(body)
        if heading["findings"]:
            kept.append(body)
        elif heading.start() > last_findings:  # Findings may follow without a heading, so only one sentence goes.
            kept.extend(re.split(r"\n|\. ", body, maxsplit=1)[1:])
    return kept if any(map(str.isalnum, "".join(kept))) else everything


def _whole_lines(section: str) -> Iterator[str]:
    """Lines with wrapping undone. Each item of a list repeats the line that introduces it ("No evidence of:")."""
    for paragraph in re.split(r"\n\n+(?![-•*])", section):
        lines: list[str] = []
        introduction, previous, prose = "", "", paragraph.rstrip().endswith(".")
        for line in filter(None, map(str.strip, paragraph.splitlines())):
            if bullet := _BULLET.match(line):
                if previous.endswith(":"):
                    *earlier, introduction = lines.pop().rsplit(". ", 1)
                    lines += earlier
                lines.append(f"{introduction[-100:]} {line[bullet.end() :]}".strip())
            elif previous and not _LABEL.match(line) and _is_wrapped(previous, line, prose):
                lines[-1] += line if previous.endswith("-") else f" {line}"
            else:
                introduction = ""
                lines.append(line)
            previous = line
        yield from lines


def _is_wrapped(previous: str, line: str, prose: bool) -> bool:
    if re.fullmatch(r"(?:absent|present|none|yes|no|not seen)\.?", line, re.I):  # a form's answer, below its question
        return True
    if previous.endswith((":", "-")) or _DANGLING.search(previous[-12:]):
        return True
    return prose and (len(previous) >= 30 or line[0].islower()) and not re.match(r"[A-Z][a-z]|A ", line)
