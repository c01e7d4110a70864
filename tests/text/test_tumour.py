import pytest

from text_priors import extract_phrases, read_reports, tumour_enhancement, tumour_side, tumour_size_mm


@pytest.mark.parametrize(
    ("report", "side"),
    [
        ("Right temporal mass. Leftward shift. The left mastoid is opacified. Old left putaminal infarct.", "right"),
        ("Left glioma with mass effect on the right ventricle. No right frontal lesion.", "left"),
        ("Right parietal tumor. Left subdural hematoma. Nonspecific left white matter lesions.", "right"),
        ("Right frontal mass shifting the midline to the left.", "right"),
        ("There is a mass. It is centered in the left insula.", "left"),
        ("Tumor: yes\nSide: Right\nEdema: marked", "right"),
        ("Possible left frontal glioma.", "left"),
        ("A mass. Edema in the right frontal lobe.", "right"),
        ("[present, left] Tumour", "left"),
        ("Left frontal metastasis. Right cerebellar metastasis.", "both"),
        ("Bifrontal mass with left edema.", "both"),
        ("Mass with 5 mm shift to the left. Left maxillary cyst.", None),
        ("Mass displacing the septum to the right.", None),
        ("[present, left] ventricle is narrow due to the lesion\nRight frontal mass.", "right"),
        ("", None),
    ],
)
def test_side(report, side):
    assert tumour_side(extract_phrases(report)) == side


@pytest.mark.parametrize(
    ("report", "enhancement"),
    [
        ("Ring-enhancing mass. No other abnormal enhancement.", "present"),
        ("The tumor has a non-enhancing core. Its wall shows strong enhancement.", "present"),
        ("An enhancing dural-based meningioma.", "present"),
        ("Non-enhancing left frontal mass.", "absent"),
        ("The mass does not enhance. Normal enhancement of the dural sinuses.", "absent"),
        ("Left frontal mass without contrast uptake.", "absent"),
        ("Mass with a non-enhancing core.", None),
        ("Mass. No leptomeningeal enhancement.", None),
        ("Mass. No new enhancement. No ring enhancement.", None),
        ("Mass with possible faint enhancement.", None),
        ("Contrast-enhanced MRI shows a left frontal mass.", None),
    ],
)
def test_enhancement(report, enhancement):
    assert tumour_enhancement(extract_phrases(report)) == enhancement


@pytest.mark.parametrize(
    ("report", "size"),
    [
        ("A 3.1 x 4.2 x 3.8 cm mass with 12 mm midline shift and edema extending 6 cm.", 42),
        ("The tumour measures 41 mm. There is a 60 mm arachnoid cyst.", 41),
        ("Left frontal lesion. No necrosis. It measures 3,5 x 2 cm.", 35),
        ("Left frontal lesion\nSize: 20x35mm", 35),
        ("Mass, 12 mm x 2 cm, volume 25 cm3.", 20),
        ("A 9 mm metastasis and a 1.4-cm metastasis.", 14),
        ("The mass has decreased from 5 cm to 3.4 cm.", 34),
        ("Mass of 30 x 20 mm, previously measuring 50 x 40 mm.", 30),
        ("Left frontal mass, 2 cm from the midline.", None),
        ("Left frontal mass causes 8 mm of midline shift.", None),
        ("Left frontal mass. Right subdural hematoma. It measures 9 mm.", None),
        ("No lesion larger than 5 mm.", None),
    ],
)
def test_size(report, size):
    assert tumour_size_mm(extract_phrases(report)) == size


def test_a_real_report_that_names_one_side_never_gets_the_other(real_data):
    reports = read_reports(real_data / "textbrats_reports.csv")
    right = total = 0
    for case, text in reports.texts.items():
        named = [word for word in ("left", "right", "bilateral", "both") if word in text.lower()]
        if named in (["left"], ["right"]):
            side = tumour_side(reports.phrases[case])
            assert side in (named[0], None), case
            right, total = right + (side == named[0]), total + 1
    assert right >= 0.98 * total > 100
