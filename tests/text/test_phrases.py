import random

import pytest

from tests.text.labelled import FINDINGS, labelled
from text_priors import MAX_PHRASES, SIDES, STATUSES, Phrase, TextPriorError, extract_phrases, read_reports, swap_sides
from text_priors.phrases import phrases_by_case

MIRRORED = {"left": "right", "right": "left", "both": "both", None: None}


def attributes(report):
    return [(phrase.status, phrase.side) for phrase in extract_phrases(report)]


def misread(report, labels):
    phrases, wrong = extract_phrases(report), []
    for word, expected in (label.split("=") for label in labels):
        found = (",".join(filter(None, [phrase.status, phrase.side])) for phrase in phrases if word in phrase.text)
        if next(found, "dropped") != expected:
            wrong.append(word)
    return wrong


@pytest.mark.parametrize("report", FINDINGS)
def test_status_and_side(report):
    assert not misread(report, FINDINGS[report]), extract_phrases(report)


def test_findings_that_were_written_after_the_rules():
    reports = labelled("more_hospital_findings.tsv")
    wrong = [word for report, labels in reports.items() for word in misread(report, labels)]
    count = sum(map(len, reports.values()))
    assert count >= 100
    assert len(wrong) <= 0.05 * count, wrong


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
    assert extract_phrases("History: rule out glioma.") == []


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
    for report in FINDINGS:
        assert attributes(swap_sides(report)) == [(status, MIRRORED[side]) for status, side in attributes(report)]
        assert swap_sides(swap_sides(report)) == report


def test_capitals_do_not_matter():
    for report in labelled("labelled_findings.tsv"):
        if " cm. " not in report:  # Only the next word's case shows whether that full stop ends the sentence.
            assert extract_phrases(report.upper()) == extract_phrases(report), report


@pytest.mark.parametrize("text", ["", "#REF!", "0", "pending", "N/A", "See attached PDF.", "Patient did not attend."])
def test_text_without_a_finding_is_no_report(text):
    assert extract_phrases(text) == []
    assert list(phrases_by_case({"a": text, "b": "Edema."})) == ["b"]


@pytest.mark.parametrize(
    "report",
    [
        "Keine Nekrose",
        "FINDINGS: Raumforderung links frontal. Kein Ödem rechts.",
        "Pas de nécrose.",
        "MASA FRONTAL IZQUIERDA, NO HAY EDEMA",
        "There is a mass in the left frontal lobe. Sem edema.",
        "Vasemmassa otsalohkossa kasvain, ympärillä turvotusta.",
        "Опухоль лобной доли, T2 FLAIR.",
        "左额叶占位",
    ],
)
def test_another_language_is_refused_and_own_phrases_are_the_way_on(report):
    with pytest.raises(TextPriorError, match=r"Case a: .* only English.* your own phrases.*\[absent, left\]"):
        phrases_by_case({"a": report})
    assert extract_phrases(f"[absent] {report}")[0].text == report


def test_foreign_names_do_not_make_a_report_foreign():
    report = "Klinik für Radiologie und Nuklearmedizin\nName: Erfunden van der Sin\nLeft frontal mass with edema."
    assert extract_phrases(report) == extract_phrases("Left frontal mass with edema.")


def test_html_from_a_reporting_system_is_not_text():
    report = "<p><b>Findings:</b></p><p>No shift &amp; no edema<br/>Left cyst &lt;5 mm</p>"
    assert extract_phrases(report) == extract_phrases("No shift and no edema\nLeft cyst <5 mm")


def test_any_text_gives_valid_phrases():
    rng, words = random.Random(0), [*" ".join(FINDINGS).split(" "), *["\n", "\n\n", "(", ")", ":", "?", "-", "…"]]
    for _ in range(400):
        report = " ".join(rng.choices(words, k=rng.randint(1, 25)))
        phrases = extract_phrases(report)
        assert all(phrase.text.strip() and phrase.status in STATUSES and phrase.side in SIDES for phrase in phrases)


def test_limits_refuse_and_never_cut():
    lesions = [f"Lesion of {number} mm." for number in range(MAX_PHRASES + 1)]
    assert len(extract_phrases(" ".join(lesions[1:]))) == MAX_PHRASES
    with pytest.raises(TextPriorError, match="257 phrases; the limit is 256"):
        extract_phrases(" ".join(lesions))
    with pytest.raises(TextPriorError, match="limit is 30,000"):
        extract_phrases("edema " * 6000)
    run_on = "lesion " + " ".join(f"{number} mm" for number in range(300))
    assert " ".join(phrase.text for phrase in extract_phrases(run_on)) == run_on


def test_real_reports_are_far_below_the_limit_and_mirror(real_data):
    for report in read_reports(real_data / "textbrats_reports.csv").texts.values():
        found = attributes(report)
        assert 4 <= len(found) <= MAX_PHRASES // 4
        assert attributes(swap_sides(report)) == [(status, MIRRORED[side]) for status, side in found]
