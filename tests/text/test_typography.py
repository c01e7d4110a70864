"""How a report is wrapped and typeset never changes its phrases."""

import random
import re
import textwrap

import pytest

from tests.text.labelled import FINDINGS, IDENTIFIERS
from text_priors import Phrase, extract_phrases, read_reports

LINE_ENDS = ["\n", "\r\n", "\r", "\r\r\n", "\v", "\u2028", "\x85", " \n"]
QUOTES = ['""', "''", "“”", "‘’", "«»"]
DASHES = "-‐‑–—−"


def retyped(report, rng):
    def quoted(word):
        return word[0].join(rng.choice(QUOTES)) if rng.random() < 0.1 else word[0]

    report = report.replace("'", rng.choice("'’")).replace("…", rng.choice(["…", "..."]))
    report = re.sub(r"(?<!\S)[A-Za-z]+(?=[ ,.])", quoted, report)
    width = rng.randint(20, 100)
    lines = [textwrap.fill(line, width, break_long_words=False) for line in report.split("\n")]
    return "\n".join(lines).replace("-", rng.choice(DASHES)).replace("\n", rng.choice(LINE_ENDS))


def assert_unchanged(reports, seed):
    rng = random.Random(seed)
    for report in reports:
        report = report.removesuffix(".") if rng.random() < 0.5 else report
        changed = retyped(report, rng)
        assert extract_phrases(changed) == extract_phrases(report), changed


@pytest.mark.parametrize("seed", range(4))
def test_wrapping_line_ends_quotes_and_dashes_change_nothing(seed):
    # A blank inside an HTML tag is not a place to wrap or quote.
    assert_unchanged([report for report in [*FINDINGS, *IDENTIFIERS] if "</" not in report], seed)


def test_nor_do_they_in_real_reports(real_data):
    assert_unchanged(read_reports(real_data / "textbrats_reports.csv").texts.values(), seed=0)


@pytest.mark.parametrize("gap", ["\v", "\n", "\r\n", "… ", "...", " — ", " – ", ". "])
def test_a_gap_ends_a_negation(gap):
    assert extract_phrases(f"No necrosis{gap}Mass in the left frontal lobe") == [
        Phrase("necrosis", "absent", None),
        Phrase("mass in the left frontal lobe", "present", "left"),
    ]


def test_a_wrapped_line_does_not():
    report = "No evidence of edema, shift or abnormal\nenhancement. Left frontal mass.\n*** END OF REPORT ***"
    assert [phrase.status for phrase in extract_phrases(report)] == ["absent", "absent", "absent", "present"]
