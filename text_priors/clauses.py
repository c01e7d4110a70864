"""One sentence as findings: where to cut it, how far each cue reaches, and whose side is whose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from text_priors import lexicon
from text_priors.known import known_words
from text_priors.sides import side_of
from text_priors.words import WORD, first_finding, kind_of, kinds_in

_AROUND_A_PLACE = re.compile(r"\b(?:the|left|right|both|bilateral|adjacent|parts?|in|of|regions?|sides?|sided)\b")
_LOOSE_MARKS = re.compile(r" [-/]*+(?=[,:])| [-/]++(?= )|(?<![^ ])[-/]++|(?<![-/])[-/]++(?![^ ])|[,:](?= ?[,:])")
# What is left of "reviewed by Dr X, with edema" once the name has gone.
_STRANDED = re.compile(r"\b(?:of|by|with|to|at|on|from|per|in|the|an?) [ /:-]{2,20}+(?=,|(?:in|at|of|on|with|and)\b)")
_BRACKET = re.compile(r"\(([^()]*)\)")
_ASIDE = re.compile(
    r", ((?:which|that|with|without|\w+ing|\w+ly|\w+ (?:of|for|with)) [^;]{1,150}?), "
    r"(?=(?:is|are|was|lies|sits|arises|occupies|involves|abuts|has been|measuring)\b)"
    rf"|, (which [^,;]{{1,150}}), (?={lexicon.PREPOSITION}\b)"
    r"|(?<! and)(?<! or) (without(?: (?!and\b|the\b|which\b|that\b)[\w-]+){1,5}?) "
    r"(?=(?:is|are|lies|enhances|measures)\b)"
)


@dataclass
class Span:
    """A stretch of a clause.

    Attributes:
        joiner: What links it to the span before: ",", "and", "with", ..., or nothing where it starts at a cue.
        cues: The kinds of cue in it, as `lexicon.CUE` names them.
        words: Its text without the cues.
    """

    joiner: str
    text: str
    words: str
    cues: tuple[str, ...] = ()
    status: str = "present"
    side: str | None = None

    @cached_property
    def link(self) -> str:
        """ "or", "and", "," between the items of a list; "with" before a description; "" before a cue."""
        words = set(re.findall(r"[\w/]+", self.joiner))
        if words - {"and", "or", "and/or", "versus", "plus", "as", "well"} or words == {"as"} or "(" in self.joiner:
            return "with"
        return "or" if words & {"or", "and/or", "versus"} else "and" if words else "," if self.joiner else ""

    @property
    def has_verb(self) -> bool:
        return bool(lexicon.VERB.search(self.text))

    @property
    def is_affirmed(self) -> bool:
        return bool(lexicon.AFFIRMING.match(self.text.strip()))

    @property
    def cue_before(self) -> bool:
        return "absent" in self.cues or "uncertain" in self.cues

    @property
    def cue_after(self) -> bool:
        return "absent_after" in self.cues or "uncertain_after" in self.cues

    def extend(self, other: "Span") -> None:
        self.text += other.joiner + other.text
        self.words += other.joiner + other.words
        self.cues += other.cues


def findings(sentence: str) -> Iterator[tuple[str, str, str | None]]:
    """(text, status, side) for each part of a lower-case sentence. A text holds only listed words, and may be empty."""
    spans: list[Span] = []
    for part in _asides_last(_without_heading(sentence)):
        for clause in lexicon.CLAUSE_END.split(part):
            found = _group(_pieces(clause.strip(" ,")))
            _assign_status(found)
            _assign_sides(found)
            spans += found
    _doubt_restated_subject(spans)
    subject = ""
    for span in spans:
        text = _plain(span.words)
        if (known := known_words(text)) != text:
            text = _plain(_STRANDED.sub("", known))
        if found_subject := first_finding(text):
            subject = found_subject[0]
        elif re.match(rf"(?:\w+ ){{0,2}}{lexicon.PREPOSITION}\b", text) and (
            span.side or "place" in kinds_in(text)
        ):  # "... but not on the right"
            text = f"{subject} {text}".strip()
        yield text, span.status, span.side


def _without_heading(sentence: str) -> str:
    """In "mass effect: the cisterns are normal" the label is a heading; in "edema: marked" it is the finding."""
    label, _, rest = sentence.partition(" : ")
    if not rest or len(label.split()) > 8 or side_of(label) or lexicon.CUE.search(label):
        return sentence
    if re.search(r"[,/]| and | or ", label):
        if re.fullmatch(r"(?:none|no|nil|absent|negative|not)(?: \w+)?", rest):
            return "no " + re.sub(r"/| and ", " or ", label)
        states_more = (
            first_finding(rest) or lexicon.CUE.search(rest) or re.search(r"normal|unremark| (?:is|are) ", rest)
        )
        return rest if states_more else sentence
    if " : " in rest and "place" not in kinds_in(label) or rest.startswith("no ") and lexicon.LESION.search(label):
        return rest
    opens_a_sentence = re.match(rf"(?:there|the|no|an?|{lexicon.PREPOSITION})\b", rest)
    subject = re.match(r"(.{1,60}?) (?:is|are|appears?|shows?)\b", rest)
    speaks_for_itself = (
        (lexicon.VERB.search(rest) or " not " in rest) and first_finding(rest) or lexicon.NORMAL.search(rest)
    )
    return (
        rest if (opens_a_sentence and speaks_for_itself) or (subject and "place" in kinds_in(subject[1])) else sentence
    )


def _asides_last(sentence: str) -> list[str]:
    """The sentence, and then each aside that would cut its subject off from its place or its cue."""
    asides = []

    def lift_bracket(found: re.Match[str]) -> str:
        if not (lexicon.CUE.search(found[1]) or lexicon.VERB.search(found[1])):
            return f" {found[1].replace(';', ',')} "  # "no pial (leptomeningeal) spread" is one finding
        if not first_finding(found[1]) and lexicon.CUE.fullmatch(found[1]):
            return found[0]  # "necrosis (possible)"
        asides.append(found[1])
        return " "

    def lift_clause(found: re.Match[str]) -> str:
        if lexicon.VERB.search(found.string, max(0, found.start() - 200), found.start()) and not found[2]:
            return found[0]
        asides.append(found[1] or found[2] or found[3])
        return " "

    sentence = " ".join(_BRACKET.sub(lift_bracket, sentence).split()).replace(" ,", ",")
    return [_ASIDE.sub(lift_clause, sentence), *asides]


def _pieces(clause: str) -> list[Span]:
    """The clause cut at every joiner and before every cue that looks ahead."""
    cues = list(lexicon.CUE.finditer(clause))
    covered = {at for cue in cues for at in range(*cue.span())}
    cuts = {cut.start(): cut.end() for cut in lexicon.JOINER.finditer(clause) if covered.isdisjoint(range(*cut.span()))}
    cuts |= {cue.start(): cue.start() for cue in cues if cue.lastgroup in ("absent", "uncertain")}
    real = [cue for cue in reversed(cues) if cue.lastgroup != "false"]
    pieces, joiner = [], ""
    for (start, begin), (end, _) in pairwise([(0, 0), *sorted(cuts.items()), (len(clause), 0)]):
        joiner += clause[start:begin]
        text = words = clause[begin:end]
        if not text.strip():
            joiner += text if joiner else ""
            continue
        inside = []
        while real and real[-1].start() < end:
            inside.append(real.pop())
        for cue in reversed(inside):
            words = words[: cue.start() - begin] + words[cue.end() - begin :]
        if clause[end:].startswith("not ") and not first_finding(words):
            words = re.sub(r"\b(?:is|are|was|were|does|do) $", "", words)
        pieces.append(Span(joiner, text, words, tuple(str(cue.lastgroup) for cue in inside)))
        joiner = ""
    return pieces


def _group(pieces: list[Span]) -> list[Span]:
    """One span for each finding. Pieces without one (places, degrees) join the neighbour that they belong to."""
    starts, head, verb = [0], None, False
    for index, piece in enumerate(pieces):
        is_head = first_finding(piece.words) or lexicon.NORMAL.search(piece.text) or piece.cue_before
        denied = head is not None and any(earlier.cue_after for earlier in pieces[max(head, index - 5) : index])
        # An unlisted word with a cue of its own, or a new predicate: "is not seen on the left and is marked here".
        is_head = is_head or (piece.cue_after and (verb or piece.link == "with") and bool(_plain(piece.words)))
        is_head = is_head or (denied and piece.link == "and" and piece.text.startswith((" is ", " are ")))
        if is_head or _is_unlisted_finding(pieces, index, head):
            if head is not None and not _continues(pieces[head], pieces[index - 1], piece):
                starts.append(_best_cut(pieces, head, index))
                verb = False
            head = index
        verb = verb or piece.has_verb
    for start, end in pairwise([*starts, len(pieces)]):
        for piece in pieces[start + 1 : end]:
            pieces[start].extend(piece)
    return [pieces[start] for start in starts if pieces]


def _is_unlisted_finding(pieces: list[Span], index: int, head: int | None) -> bool:
    """Whether a piece without a known finding must still be kept from its neighbour's cue."""
    piece = pieces[index]
    if head is not None:  # "no shift, marked pneumocephalus is present"
        opens = piece.link in (",", "and") and not re.match(r" ?(?:is|are|was|were)\b", piece.text)
        return bool(pieces[head].cues) and opens and (piece.has_verb or bool(lexicon.GRADED.match(piece.text.strip())))
    if index + 1 == len(pieces) or re.match(rf"(?:{lexicon.PREPOSITION}|\w+ly ?$|however|also)", piece.text):
        return False
    following = pieces[index + 1]  # "pneumocephalus, no shift"
    apart = following.link or following.text.startswith(("without", "suggest", "concern", "suspic", "may", "could"))
    return bool(following.cues and apart and _plain(piece.words) and not _is_a_place(piece.text))


def _continues(head: Span, before: Span, piece: Span) -> bool:
    """Whether `piece` says more about the same finding, although it could be one itself."""
    if head.cue_before and not _plain(head.words) and before is head:  # "suggesting possible necrosis"
        return True
    if piece.cue_before:  # "Hemorrhage: no bleeding", "necrosis is possible necrotic tissue"
        label = not piece.link and before is head and not head.cues and not lexicon.LESION.search(head.text)
        restates = _stem(head) == _stem(piece) and _is_subject(head) and not side_of(head.text)
        restates = restates and not piece.text.startswith("suggest")
        return label and (restates or head.text.endswith(": "))
    # "necrotic, ring-enhancing mass"
    adjectives = piece.link in (",", "and", "or") and lexicon.ADJECTIVE_END.search(before.text.strip())
    return (
        bool(adjectives)
        and before is head
        and not piece.cue_after
        and not before.has_verb
        and "signal" not in before.text
    )


def _best_cut(pieces: list[Span], head: int, next_head: int) -> int:
    """The piece between two findings at which the second one starts."""
    if next_head == head + 1:
        return next_head
    return max(range(next_head, head, -1), key=lambda at: _cut_score(pieces[at - 1], pieces[at], at == next_head))


def _cut_score(before: Span, piece: Span, is_head: bool) -> float:
    score = {"": 0.5, "or": 1, "and": 1, ",": 1.2, "with": 3}[piece.link] + ("," in piece.joiner)
    if piece.link in (",", "and", "or"):
        new_subject = piece.has_verb and re.match(r" ?(?:the|there|it)\b", piece.text)
        score += 2 * bool(new_subject)
        score -= 2 * bool(lexicon.ADJECTIVE_END.search(before.text.strip()))
        score -= 2 * bool(not is_head and _opens_with_a_place(piece.text))
        score -= 1.5 * bool(
            not is_head and re.match(rf" ?(?:\w+ly|\w+ing|\w+ed (?=in)\w+|{lexicon.PREPOSITION})\b", piece.text)
        )
    return score


def _assign_status(spans: list[Span]) -> None:
    for span in spans:
        if span.cues:
            doubt = "uncertain_after" in span.cues or span.cues[0] == "uncertain" and "absent" not in span.cues
            span.status = "uncertain" if doubt else "absent"
    # A cue before the first item of a list covers the rest: "no hemorrhage, edema or shift".
    reach = False
    for index, span in enumerate(spans):
        if span.cues[:1] == ("uncertain",) and reach and not span.link and spans[index - 1].status == "absent":
            span.status = "absent"  # "no enhancement to suggest recurrence"
        elif span.cues or index == 0:
            reach = span.cue_before
        elif reach := reach and _is_next_item(spans, index):
            span.status = spans[index - 1].status
    # A cue after the last item covers those before: "hemorrhage and edema are not seen".
    reach = plural = False
    for span, following in reversed(list(pairwise(spans))):
        if following.cue_after:
            plural = not re.search(r"\b(?:is|was|has)\b", following.text)
            reach = following.link in ("and", "or")
        stated = (following.link == "," or (following.link == "and" and not plural)) and span.is_affirmed
        if reach := reach and following.link in (",", "and", "or") and not (span.cues or span.has_verb or stated):
            span.status = following.status
    for span, following in pairwise(spans):
        if "versus" in following.joiner:
            span.status = following.status = "uncertain"


def _is_next_item(spans: list[Span], index: int) -> bool:
    span = spans[index]
    if span.link == "or":
        return True
    if span.link == "with":  # "no mass causing compression"
        return spans[index - 1].status == "absent" and span.joiner.strip() in ("causing", "producing", "indicating")
    if lexicon.NORMAL.search(span.text) or re.match(
        rf" ?(?:there|it|the|(?:\w+ly )?\w+(?:ed|ing) (?:the|{lexicon.PREPOSITION}))\b", span.text
    ):
        return False
    if span.has_verb:  # "no necrosis and edema are seen"
        plural = bool(re.search(r"\b(?:are|were)\b", span.text))
        return span.link == "and" and plural and not span.is_affirmed
    last = next((later for later in spans[index : index + 20] if later.link != "," or later.cues), span)
    if last.link == "or" and not last.cues:
        return True
    return not span.is_affirmed and not (last.link != "and" and side_of(span.text))


def _assign_sides(spans: list[Span]) -> None:
    """A finding without a side takes that of the place named after it: "a mass with necrosis in the left lobe"."""
    for span in spans:
        span.side = side_of(span.text)
    if not spans:
        return
    subject = spans[0] if _is_subject(spans[0]) else None
    if subject and not subject.side:  # "compression is seen, with the left and the right ventricle compressed"
        same = {span.side for span in spans if span.status == subject.status and _stem(span) == _stem(subject)} - {None}
        subject.side = "both" if len(same) > 1 else None
    for before, span in reversed(list(pairwise(spans))):
        if span.side and not before.side and _shares_its_side(span, before, describes=subject is not None):
            before.side = span.side


def _shares_its_side(span: Span, before: Span, *, describes: bool) -> bool:
    if lexicon.NORMAL.search(span.text) or re.search(r"shift|wards?\b", span.text):
        return False
    if "absent" in (span.status, before.status) and span.status != before.status:
        return False
    if span.link in ("with", "") or (describes and not span.has_verb and not span.cues):
        return True
    # In a list, only a place that follows the last item is shared.
    finding = first_finding(span.text)
    trails = finding and not side_of(span.text[: finding.start()]) and not span.text[finding.end() :].startswith(" of ")
    placed = "place" in kinds_in(before.text) or re.search(r"\b(?:regions?|sides?)\b", before.text)
    return bool(trails) and not placed and not (before.has_verb and span.has_verb) and span.link != ","


def _is_subject(span: Span) -> bool:
    """Whether the span opens with a bare finding and goes on to describe it: "necrosis is ..."."""
    return bool(re.match(r"(?!there)(?:\w+ ){1,3}(?:is|are|:) ", span.text))


def _doubt_restated_subject(spans: list[Span]) -> None:
    """In "necrosis is a dark area, suggesting possible necrosis" the subject is only a heading."""
    if (
        not spans
        or spans[0].status != "present"
        or not _is_subject(spans[0])
        or lexicon.LESION.search(spans[0].text[:12])
    ):
        return
    for span in spans[1:]:
        inferred = lexicon.INFERENCE.search(span.joiner + span.text) and lexicon.FIRM_HEDGE.search(span.text)
        if span.status == "uncertain" and inferred and _stem(span) == _stem(spans[0]):
            spans[0].status = "uncertain"


def _is_a_place(text: str) -> bool:
    return all(kind_of(word) == "place" for word in WORD.findall(_AROUND_A_PLACE.sub("", text)))


def _opens_with_a_place(text: str) -> bool:
    first = WORD.search(_AROUND_A_PLACE.sub("", text))
    return first is not None and kind_of(first[0]) == "place"


def _stem(span: Span) -> str | None:
    found = first_finding(span.words)
    return found[0][:5] if found else None


def _plain(words: str) -> str:
    text = " ".join(re.sub(r"[()]", " ", lexicon.FILLER.sub("", " ".join(words.split()))).split())
    text = re.sub(r" (?:is|are) (?=(?:\w+ly )?(?:in|within|on|at|around|by)\b)", " ", text)
    text = lexicon.LOOSE_START.sub("", _LOOSE_MARKS.sub("", text), count=1)
    while loose := lexicon.LOOSE_END.search(text, max(0, len(text) - 15)):
        text = text[: loose.start()]
    return text
