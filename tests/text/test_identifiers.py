"""Nothing that names or describes the patient gets past the phrase rules. All reports here are invented."""

import logging
import re

import pytest
from matplotlib.text import Text

from nnunetv2_umcf.cli.main import main
from tests.text.labelled import IDENTIFIERS
from text_priors import CACHE_NAME, Phrase, extract_phrases
from text_priors.cache import read_cache
from text_priors.snapshot import snapshot_file


def leaked(identifiers, text):
    return [word for word in identifiers.split("|") if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text.lower())]


@pytest.mark.parametrize("report", IDENTIFIERS)
def test_identifiers_go_and_findings_stay(report):
    identifiers, findings = IDENTIFIERS[report]
    text = " | ".join(phrase.text for phrase in extract_phrases(report))
    assert not leaked(identifiers, text)
    assert all(finding in text for finding in findings.split("|")), text


@pytest.mark.parametrize(
    "context",
    [
        "HISTORY: 70-year-old woman. Left-sided numbness. Known HIV.",
        "The patient has lung cancer.",
        "64M with breast cancer presents with headache.",
        "She was treated with radiotherapy for lymphoma in 2004.",
        "Depression. Down syndrome.",
        "Diagnosis: Hodgkin lymphoma\nFindings:",
        "Name: STONE, MASS",
        "Reported by: Dr Max Weber\nVerified by: Prof. Stone",
        "Height: 180 cm.",
    ],
)
def test_the_patients_past_is_no_finding(context):
    assert extract_phrases(f"{context}\nRight frontal mass.") == [Phrase("right frontal mass", "present", "right")]


def test_the_encoder_the_files_and_the_log_get_only_the_phrases(tmp_path, image_folder, bert, encoded, capsys, caplog):
    texts = {f"case{number}": report for number, report in enumerate(IDENTIFIERS)}
    images = image_folder(tmp_path / "images", texts, texts)
    before = set(images.iterdir())
    with caplog.at_level(logging.DEBUG):
        assert main(["priors", str(images), "--encoder", str(bert)]) == 0

    phrases = {phrase.text for report in IDENTIFIERS for phrase in extract_phrases(report)}
    (cached,) = read_cache(images / CACHE_NAME).values()
    assert phrases <= set(cached) == set(encoded)
    # One report's "White" is another's "white matter", so only the words that no phrase holds can be looked for.
    words = {word for identifiers, _ in IDENTIFIERS.values() for word in identifiers.split("|") if len(word) > 4}
    secret = "|".join(words - {*leaked("|".join(words), " ".join(cached))})
    written = set(images.iterdir()) - before
    assert {images / CACHE_NAME, snapshot_file(images / CACHE_NAME)} <= written
    for text in (*capsys.readouterr(), caplog.text, *(file.read_text("utf-8", "ignore") for file in written)):
        assert not leaked(secret, text)


@pytest.mark.parametrize("report", list(IDENTIFIERS)[::25])
def test_the_picture_shows_findings_and_no_identifier(report):
    from matplotlib.figure import Figure

    from nnunetv2_umcf.inspection.explain_picture import draw_phrases

    axes = Figure().subplots()
    draw_phrases(axes, [(phrase, 0.5) for phrase in extract_phrases(report)])
    drawn = " ".join(text.get_text() for text in axes.findobj(Text) if "[" in text.get_text())
    identifiers, findings = IDENTIFIERS[report]
    assert findings.split("|")[0] in drawn
    assert not leaked(identifiers, drawn)
