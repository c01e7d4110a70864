"""The cues and joining words that the phrase rules look for, in lower case and American spelling."""

import re


def _any(words: str) -> str:
    """One alternative for each blank-separated pattern; `_` stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?=\S)(?:{pattern})(?!\w)")


SYMPTOM = _any(r"""
    weakness numbness headaches? seizures? pain \w*paresis \w*plegia \w*phasia \w*opsia \w*opia \w*esthesias? palsy
    droop tinnitus vertigo dizziness confusion vomiting symptoms? deficits? tremors?
    (?:hearing|memory|weight|visual|vision)_loss
""")
LESION = _word(r"lesions?|mass(?! effect)|tumors?")
PART = _word(
    r"parts?|portions?|components?|cores?|areas?|regions?|center|pockets?|foc(?:us|i)|zones?|partly|partially"
    r"|(?<=enhancing )(?:edema|necrosis)"
)
ACTS_ON = _word(r"(?:caus|compress|effac|displac|push|deviat|distort)(?:ing|es)|shift(?:ing|s)|abut(?:ting|s)")
ADJECTIVE_END = re.compile(
    r"\b(?:\w+(?:al|ar|ic|ous|ive|ior|tense|dense)|enhancing|mixed|solid|mild|moderate|new|acute|high|low|left|right)$"
)
PREPOSITION = _any("in within on at around along near throughout of to into over inside by from involving")
VERB = _word(
    _any(r"""
    is are was were has have shows? demonstrates? exhibits? displays? appears? remains? persists? measures? extends?
    compresses effaces causes enhances involves crosses lies sits abuts reveals? contains? there present
    seen noted observed identified
""")
    + "|:"
)
NORMAL = _word(
    r"(?:is|are|appears?|remains?|maintains?|:)(?: \w+ly| a)? "
    r"(?:normal|unremarkable|preserved|intact|spared|patent|clear$)|spar(?:ing|es)"
)
# With a side, these words place the finding that was named before.
LOCATES = _word(
    r"locat\w+|site|side(?=:)|laterality|centered|epicenter|situated|lies|aris\w+|extend\w+|involv\w+|abut\w+"
)
GRADE = _any("mild moderate marked severe extensive minimal slight")
GRADED = re.compile(GRADE + r" \w")
# A list item that opens with one of these is stated in its own right: "no midline shift, marked edema".
AFFIRMING = re.compile(
    _any(rf"""
    {GRADE}(?:ly)? an? the some only just small large prominent diffuse persistent stable unchanged increas\w+
    decreas\w+ multiple several avid intense patchy heterogeneous\w* surrounding massive considerable pronounced subtle
    trace left right bilateral \d\S*
""")
    + r"\b"
)

# Where a sentence may be cut. No cue reaches past the end of a clause.
CLAUSE_END = re.compile(
    r";| [-–—]+ |—|\b(?:but(?! not (?:limited|confined))|however|although|though|whereas|while|whilst"
    r"|(?<!not )(?<!as )yet(?= \w)"
    r"|nevertheless|except(?: for)?|(?:apart|aside) from|other than|besides|despite|otherwise|instead)\b"
)
ELABORATION = _any(r"""
    (?<!consistent_)(?<!compatible_)(?<!keeping_)(?<!mixed_)(?<!interspersed_)(?<!compared_)(?<!comparison_)with
    (?:consistent|compatible|in_keeping|associated|along|together)_with (?:accompanied|surrounded|characterized)_by
    which where indicating indicative_of representing reflecting causing producing resulting_in leading_to due_to
    because_of secondary_to
    (?<=,_)(?:showing|displaying|exhibiting|demonstrating|featuring|(?:appearing|presenting|manifest\w+)_as|as(?!_well))
""")
_THERE = r"(?<!whether)(?<!if)(?<!that)(?<!:) (?=there (?:is|are|was|were)\b)"
JOINER = re.compile(
    rf"(?:^|(?=[ ,()]))((?:,? ?\b(?:and/or|and|or|as well as|plus|versus|{ELABORATION})\b|,(?!\d)|[()])+|{_THERE})"
)

_ADVERBS = r"(?:(?:\w+ly|yet|be|been|well|again|now|also|still) ){0,3}"
_SEEN = _any(r"""
    seen observed identified present evident demonstrated noted detect(?:ed|able) visible visuali[sz]ed
    appreci(?:ated|able) found shown apparent discerni\w+ depicted confirmed indicated suggested suspected a_feature
    occurred developed exists?
""")
_ENDS = rf"(?= ?$| ?[,()]| (?:{PREPOSITION}|and|or|with|as|after|since|today|now|here|given|either|\w+ly)\b)"
_GONE = _any("""
    resolved disappeared gone
    (?:(?<=been_)|(?<=was_)|(?<=were_)|(?<=tely_)|(?<=ally_))(?:removed|resected|excised|evacuated)
""")
_EXCLUDED = "(?:excluded|ruled out)"
_HEDGE = _any(
    "possibl[ey] probabl[ey] (?:un|most_|less_)?likely potential(?:ly)? questionabl[ey] presum(?:ed|ably) perhaps"
)
_MODAL = "(?:may|might|could)(?: not)?"
_CHANGE = _any(r"chang\w+ increas\w+ decreas\w+ reduction growth improve\w+ worsen\w+ difference resolution regression")
_DEGREE = r"(?:(?:significant|appreciable|substantial|interval|further|obvious|definite|major|evidence of|\w+ly) ){0,3}"

# One pass finds every cue; where two start at the same word, the earlier kind wins.
_CUES = {
    # Looks like a cue, but the finding is there.
    "false": rf"""
        (?:no|not|without) {_DEGREE}{_CHANGE}(?: or {_CHANGE})?(?: (?:is |was )?{_SEEN})?(?: (?:in|of)\b|{_ENDS})
        |no {_DEGREE}progression of|no (?:doubt|question|larger|smaller|bigger|more than|longer (?:as|than))
        |without doubt
        |not {_ADVERBS}(?:only|just|limited|confined|restricted to|resolved|grown|severe|concentrated|least
         |removed|resected)
        |(?:partial\w*|partly|nearly|almost|largely|mostly|incompletely|subtotally)(?: \w+ly)? {_GONE}
        |(?:partial|incomplete) resolution
        |not (?:previously {_SEEN}|{_SEEN} (?:previously|before|(?:on|in) (?:the )?(?:prior|previous)))
        |with (?:and|or) without|without and with|without (?:iv |intravenous )?(?:contrast|gadolinium)(?! (?:enh|upt))
        |(?:unclear|uncertain|indeterminate) (?:boundar|margin|border|edge)\w+|or absent|may \d+
    """,
    "uncertain_after": rf"""
        (?:cannot|(?:can|could) not|not|(?:difficult|impossible|hard) to) {_ADVERBS}(?:{_EXCLUDED}|assessed|evaluated
         |determined)
        |(?:difficult|impossible|not possible|hard) to (?:exclude|rule out|assess){_ENDS}
        |(?:{_HEDGE}|{_MODAL}|thought to) {_ADVERBS}(?:{_SEEN}|absent|located)
        |(?:(?<=is )|(?<=are )|(?<=: )|(?<=\()|(?<=remains )|(?<=appears )|(?<=seems ))(?:\w+ly |also |an? )?
         (?:{_HEDGE}|possibility|consideration|concern(?! for)|suggested|favored|considered|queried|questioned){_ENDS}
        |(?:{_HEDGE}|suspected|suspicious|equivocal|indeterminate|uncertain|unclear|doubtful|considered|favored
         |not (?:certain|clear))(?= ?$|[,)])
        |(?:(?<=is )|(?<=are ))(?:\w+ly )?(?:suspected|equivocal|indeterminate|uncertain|doubtful){_ENDS}
        |suspected(?= {PREPOSITION}\b)|(?:should|must|to|needs to) {_ADVERBS}(?:considered|{_EXCLUDED})
        |in the differential
    """,
    "absent_after": rf"""
        (?:not|no longer|never|cannot) (?:(?:thought|felt) to )?{_ADVERBS}{_SEEN}(?! to \w+ )
        |not {_ADVERBS}(?:significant|obvious|prominent){_ENDS}
        |(?:absent|negative|lacking|{_GONE}|{_EXCLUDED}){_ENDS}
        |(?:none|nil)(?: {_SEEN})?{_ENDS}
        |no(?= ?$| ?[,()])
        |(?:(?<=effect : )|(?<=hemorrhage : )|(?<=edema : )|(?<=enhancement : )|(?<=shift : ))(?:normal|unremarkable)$
    """,
    "uncertain": rf"""
        (?:cannot|(?:can|could|do|does) not|(?:unable|difficult|impossible|not possible) to|to) {_ADVERBS}(?:exclude
         |rule out)|rule out
        |(?:{_HEDGE}|{_MODAL})(?: {_ADVERBS}(?:represent|reflect|indicat|suggest)\w*| be)?
        |(?:suspicious|suspicion|concern\w*|worrisome|worrying|equivocal|indeterminate) (?:for|of)
        |(?:rais\w+ (?:the )?)?(?:possibility|question|suggestion) of|suggestive of|(?:to )?suggest(?:s|ing)?
        |suspect(?:ed)?|suspicious|in favor of
        |equivocal|doubtful|query|favor\w*(?: to (?:be|represent))?|(?:thought|felt|believed) to|consider
        |differential(?: diagnos[ei]s| considerations?)?(?: includes?| is| :)?
        |(?:(?:unclear|uncertain|not clear) )?whether
        |(?:unclear|uncertain) if|(?:evaluate|assess) for
    """,
    "absent": r"""
        (?:no|without)(?: (?!or|and)\w+){0,2} (?:evidence|signs?|indications?|suspicion|features) (?:of|for)
        |(?:little|minimal) (?:to|or) no|no longer|no|not|without|neither|nor|never|nil|nothing
        |(?:free|clear|devoid|(?:in the )?absence|lack|(?:interval )?resolution) of|free from|negative for
        |lack(?:s|ing)|absent|resolved
        |cannot (?:see|identify|detect|find|demonstrate|appreciate)|(?:fails?|failed) to|rather than|rules out|excludes
    """,
}
CUE = _word(re.sub(r"\n *", "", "|".join(f"(?P<{kind}>{body})" for kind, body in _CUES.items())))
INFERENCE = re.compile(r"suggest|indicat|represent|reflect")
FIRM_HEDGE = _word(f"{_HEDGE}|{_MODAL}")
# Words that say nothing about the finding.
FILLER = re.compile(
    rf"\b(?=[a-z])(?:(?:there|it|this) (?:is|are|was|were|has been)|^(?:is|are) there"
    rf"|(?:(?:is|are|was|were) )?{_ADVERBS}"
    r"(?:seen|observed|noted|identified|demonstrated|visualized|detected)|(?:(?:is|are) |(?<=\w ))(?:present|evident)"
    r"|^(?:the |these )?(?:findings|appearances|features)(?: (?:is|are))?(?: (?:very|highly|most))?"
    r"|(?:the )?presence of|evidence of|(?:i|we) do$)\b"
)
LOOSE_START = re.compile(
    r"(?:(?:the|an?|any|and|or|of|as|is|are|was|were|has|be|it|that|also|shows?|see|demonstrates?|with|for|by)\b|[\W_](?<![<>~]))*"
)
LOOSE_END = re.compile(
    r"(?:\b(?:the|an?|and|or|is|are|was|were|has|have|had|been|do|does|did|can|that|there|shows?|showing"
    r"|demonstrates?|appears?|remains?|completely|now|most|more|of|in|on|at|to|by|with|from|for|since|as|which)|[^\w%])$"
)
