import random
from pathlib import Path

import pytest

from text_priors import MAX_PHRASES, SIDES, STATUSES, Phrase, TextPriorError, extract_phrases, read_reports, swap_sides

LINES = Path(__file__).with_name("labelled_findings.tsv").read_text(encoding="utf-8").splitlines()
LABELLED = {row[0].replace("\\n", "\n"): row[1:] for row in (line.split("\t") for line in LINES if line[0] != "#")}
MIRRORED = {"left": "right", "right": "left", "both": "both", None: None}


def attributes(report):
    return [(phrase.status, phrase.side) for phrase in extract_phrases(report)]


@pytest.mark.parametrize("report", LABELLED)
def test_status_and_side(report):
    phrases = extract_phrases(report)
    for label in LABELLED[report]:
        word, expected = label.split("=")
        phrase = next(phrase for phrase in phrases if word in phrase.text)
        assert ",".join(filter(None, [phrase.status, phrase.side])) == expected, phrase


def test_text_keeps_finding_and_place_and_drops_cues():
    report = "There is a lesion in the Lt. frontal lobe with ring enhancement. Central necrosis is not seen. ?Oedema"
    assert extract_phrases(report) == [
        Phrase("lesion in the left frontal lobe", "present", "left"),
        Phrase("ring enhancement", "present", None),
        Phrase("central necrosis", "absent", None),
        Phrase("edema", "uncertain", None),
    ]


def test_history_and_technique_are_not_findings():
    report = (
        "History: left-sided weakness.\nSeizures.\nTECHNIQUE: MRI without contrast.\nFINDINGS:\nRight frontal mass."
    )
    assert extract_phrases(report) == [Phrase("right frontal mass", "present", "right")]
    assert extract_phrases("Comparison: none. Right frontal mass.") == [
        Phrase("right frontal mass", "present", "right")
    ]
    assert extract_phrases("History: rule out glioma.") == [Phrase("glioma", "uncertain", None)]


def test_own_phrases_are_taken_as_they_stand():
    assert extract_phrases("[Absent, left] Ring enhancement, or no rim\n[present] right insula\nNo shift.") == [
        Phrase("Ring enhancement, or no rim", "absent", "left"),
        Phrase("right insula", "present", "right"),
        Phrase("shift", "absent", None),
    ]


@pytest.mark.parametrize("line", ["[present, lft] edema", "[present]", "[absent, left, right] edema"])
def test_a_mistyped_own_phrase_is_refused(line):
    with pytest.raises(TextPriorError, match="left, right or both"):
        extract_phrases(line)


def test_swap_sides():
    report = (
        "LEFT and Rt. frontal, R parietal, leftward, left-sided, (L). Bright rim, post RT change, r/o L4, was left."
    )
    assert swap_sides(report) == (
        "RIGHT and Lt. frontal, L parietal, rightward, right-sided, (R). Bright rim, post RT change, r/o L4, was left."
    )


def test_swapping_sides_mirrors_each_phrase_and_undoes_itself():
    for report in LABELLED:
        assert attributes(swap_sides(report)) == [(status, MIRRORED[side]) for status, side in attributes(report)]
        assert swap_sides(swap_sides(report)) == report


def test_capitals_and_spacing_do_not_matter():
    for report in LABELLED:
        assert extract_phrases(report.replace(" ", "\u00a0 ").replace("\n", "\r\n")) == extract_phrases(report)
        if " cm. " not in report:  # Only the next word's case shows whether that full stop ends the sentence.
            assert extract_phrases(report.upper()) == extract_phrases(report), report


def test_html_from_a_reporting_system_is_not_text():
    report = "<p><b>Findings:</b></p><p>No shift &amp; no edema<br/>Left cyst &lt;5 mm</p>"
    assert extract_phrases(report) == extract_phrases("No shift and no edema\nLeft cyst <5 mm")


def test_any_text_gives_valid_phrases():
    rng, words = random.Random(0), [*" ".join(LABELLED).split(" "), *["\n", "\n\n", "(", ")", ":", "?", "-", "脳", "…"]]
    for _ in range(400):
        report = " ".join(rng.choices(words, k=rng.randint(1, 25)))
        phrases = extract_phrases(report)
        assert bool(phrases) == bool(report.strip()), report
        assert all(phrase.text.strip() and phrase.status in STATUSES and phrase.side in SIDES for phrase in phrases)


def test_limits_refuse_and_never_cut():
    lesions = [f"Lesion number {number}." for number in range(MAX_PHRASES + 1)]
    assert len(extract_phrases(" ".join(lesions[1:]))) == MAX_PHRASES
    with pytest.raises(TextPriorError, match="257 phrases; the limit is 256"):
        extract_phrases(" ".join(lesions))
    with pytest.raises(TextPriorError, match="limit is 30,000"):
        extract_phrases("edema " * 6000)
    run_on = " ".join(f"word{number}" for number in range(300))
    assert " ".join(phrase.text for phrase in extract_phrases(run_on)) == run_on


def test_real_reports_are_far_below_the_limit_and_mirror(real_data):
    for report in read_reports(real_data / "textbrats_reports.csv").texts.values():
        found = attributes(report)
        assert 4 <= len(found) <= MAX_PHRASES // 4
        assert attributes(swap_sides(report)) == [(status, MIRRORED[side]) for status, side in found]
