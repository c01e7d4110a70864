"""`umcf review`: its numbers, its flags and order, and bad input."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.distance import pdist

from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.inspection.regions import Labels
from nnunetv2_umcf.review.measures import measure
from tests.review.cohorts import CHANNELS, LEFT, RIGHT, SHAPE, VOXEL_ML, Folders, save, tumour


def flags(rows):
    return {name: row["flags"] for name, row in rows.items()}


@pytest.mark.parametrize("orientation", ["RAS", "LPS", "IRP"])
def test_volumes_lesions_sides_and_dice_in_any_orientation(cohort, orientation):
    cohort.add("left", tumour(LEFT), reference=np.roll(tumour(LEFT), 2, 0), orientation=orientation)
    cohort.add("right", tumour(RIGHT), orientation=orientation)  # left of the picture's middle
    cohort.add("noisy", tumour(RIGHT), orientation=orientation, air=5)
    cohort.add("both", tumour(LEFT, RIGHT), orientation=orientation)
    rows = cohort.review("--references", cohort.references)
    found = {name: (row["side"], row["lesions"]) for name, row in rows.items()}
    assert found == {"left": ("left", "1"), "right": ("right", "1"), "noisy": ("right", "1"), "both": ("both", "2")}
    left = rows["left"]
    assert [float(left["WT_ml"]), float(left["ET_ml"])] == pytest.approx([384 * VOXEL_ML, 144 * VOXEL_ML])
    assert [float(left["WT_dice"]), float(left["ET_dice"])] == pytest.approx([6 / 8, 4 / 6], abs=1e-6)
    assert rows["right"]["WT_dice"] == ""


@pytest.mark.parametrize("seed", range(5))
def test_measures_of_random_blobs(seed):
    rng = np.random.default_rng(seed)
    inside, spacing = ndimage.gaussian_filter(rng.normal(size=(14, 18, 22)), 1.5) > 0.1, rng.uniform(0.5, 3, 3)
    grid = Grid(inside.shape[::-1], tuple(spacing[::-1]), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    found = measure(inside.astype(np.uint8), grid, Labels.of_dataset({"labels": {"background": 0, "spot": 1}}))

    pieces, _ = ndimage.label(inside, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[inside])[1:]
    assert found.lesions_ml == pytest.approx(np.sort(sizes)[::-1] * spacing.prod() / 1000)
    longest = pdist(np.argwhere(pieces == 1 + sizes.argmax()) * spacing).max()
    assert found.lengths_mm["spot"] == pytest.approx(longest + spacing.min(), rel=0.015)


@pytest.mark.parametrize(
    ("report", "core", "expected"),
    [
        ("A 3 cm enhancing mass in the left frontal lobe.", 3, ""),
        ("Left frontal mass. Midline shift to the right.", 3, ""),
        ("Bilateral frontal mass.", 3, ""),
        ("Mass in the right frontal lobe.", 3, "side"),
        ("Left frontal mass. No enhancement.", 3, "enhancement"),
        ("Left frontal mass. No enhancement.", 1, ""),
        ("Ring-enhancing mass in the left frontal lobe.", 1, "enhancement"),
        ("Left frontal mass.", 1, "empty_region"),
        ("Left frontal mass.", 2, "empty_region"),
        ("A 9 cm mass in the left frontal lobe.", 3, "size"),
        ("A 4 mm mass in the right frontal lobe.", 3, "side size"),
    ],
)
def test_a_report_is_set_against_the_mask(cohort, report, core, expected):
    cohort.add("case", tumour(LEFT, core=core), report)
    assert flags(cohort.review()) == {"case": expected}


def test_the_gravest_cases_come_first_and_references_change_nothing(cohort):
    def add(name, mask, agreement, **more):
        cohort.add(name, mask, reference=tumour(RIGHT), agreement={"whole tumor": agreement}, **more)

    add("a_sure", tumour(LEFT), 0.98)
    add("b_less_sure", tumour(RIGHT), 0.9)
    add("c_doubtful", tumour(LEFT), 0.98, doubts=["its T1 looks like a T2."])
    add("d_unsure", tumour(LEFT), 0.8)
    add("e_lacking", tumour(LEFT), 0.9)
    (cohort.images / "e_lacking_0001.nii.gz").unlink()
    add("f_blank", tumour(LEFT), 0.85)
    save(np.zeros(SHAPE, np.int16), cohort.images / "f_blank_0003.nii.gz")
    add("g_side", tumour(LEFT), 0.98, report="Right temporal mass.")
    add("h_empty", tumour(), 0.98)
    cohort.add("i_refused", None)
    rows = cohort.review()
    assert list(flags(rows).items()) == [
        ("i_refused", "no_mask"),
        ("h_empty", "empty"),
        ("g_side", "side"),
        ("f_blank", "missing_scan disagreement"),
        ("e_lacking", "missing_scan"),
        ("d_unsure", "disagreement"),
        ("c_doubtful", "doubtful_scan"),
        ("b_less_sure", ""),
        ("a_sure", ""),
    ]
    assert "T1ce" in rows["e_lacking"]["reasons"]
    assert "FLAIR" in rows["f_blank"]["reasons"]
    assert list(cohort.review("--references", cohort.references)) == list(rows)


def test_stock_masks_are_ordered_by_shape_and_the_gap_is_named(cohort, capsys):
    cohort.add("compact", tumour(LEFT))
    cohort.add("scattered", tumour(LEFT, RIGHT))
    assert list(cohort.review()) == ["scattered", "compact"]
    assert "For 2 of 2 masks, nothing records" in capsys.readouterr().out


@pytest.mark.parametrize(("orientation", "slices"), [("RAS", (5, 8, 6)), ("LPI", (14, 21, 53))])
def test_the_outline_lies_on_the_lesion_under_the_letter_l_in_the_named_slice(cohort, orientation, slices):
    cohort.add("case", tumour(LEFT), orientation=orientation)
    cohort.review()
    scan, outline = (np.asarray(Image.open(cohort.out / "pictures" / n)) for n in ("0001.jpg", "0001-prediction.png"))
    for column, sides_mm in enumerate([(24, 16), (24, 16), (24, 24)]):
        tile = np.s_[:240, 240 * column : 240 * (column + 1)]
        bright, enclosed = np.argwhere(scan[tile] > 128), np.argwhere(outline[tile] == 1)
        np.testing.assert_allclose(bright.mean(0), enclosed.mean(0), atol=1.5)
        np.testing.assert_allclose(np.ptp(enclosed, axis=0) / 240 * 72 * 1.08, sides_mm, atol=1.5)
        assert bright[:, 0].mean() > 120  # behind the middle, and below it
        assert bright[:, 1].mean() > 120  # the patient's left, and in the sagittal plane the back
    assert set(outline[240:].ravel()) == {0, 3}  # on T1ce the core, which all enhances
    captions = re.findall(r">FLAIR, \w+ (\d+)<", (cohort.out / "index.html").read_text())
    assert tuple(map(int, captions)) == slices


def test_the_folder_holds_no_identifier_and_no_formula(cohort):
    invented = "Patient: Zebulon Quarrington, MRN 4471902.\nFindings: Left frontal mass.\n[present] =1+1;=2+2 edema"
    cohort.add("=cmd", tumour(LEFT), invented)
    (cohort.images / "=cmd.txt").chmod(0o600)
    cohort.add("damaged", tumour(LEFT))
    (cohort.masks / "damaged.nii.gz").write_bytes(b"no image")
    rows = cohort.review(exit_code=1)
    assert rows["'=cmd"]["report_phrases"] == "[present, left] left frontal mass | [present] =1+1,=2+2 edema"
    for path in filter(lambda path: path.is_file(), cohort.out.rglob("*")):
        assert not re.search(rb"(?i)zebulon|quarrington|4471902|" + bytes(cohort.out.parent), path.read_bytes())
    assert {(cohort.out / name).stat().st_mode & 0o077 for name in ("index.html", "cases.csv")} == {0}


def test_a_bad_file_costs_only_its_own_case(cohort, capsys):
    for name in ("sound", "cut_scan", "other_grid", "stray_label"):
        cohort.add(name, tumour(LEFT))
    scan = cohort.images / "cut_scan_0002.nii.gz"
    scan.write_bytes(scan.read_bytes()[:-200])
    save(tumour(LEFT)[1:], cohort.masks / "other_grid.nii.gz")
    save(tumour(LEFT, core=7), cohort.masks / "stray_label.nii.gz")
    save(tumour(LEFT), cohort.masks / "no_images.nii.gz")
    rows = cohort.review(exit_code=1)
    unreadable = dict.fromkeys(["cut_scan", "other_grid", "stray_label"], "unreadable")
    assert flags(rows) == {**unreadable, "no_images": "missing_scan", "sound": ""}
    assert rows["cut_scan"]["WT_ml"] == rows["no_images"]["WT_ml"] == rows["sound"]["WT_ml"]
    assert "cut_scan_0002.nii.gz is cut short" in capsys.readouterr().err


def test_an_unreadable_report_costs_only_its_own_case(cohort):
    cohort.add("german", tumour(LEFT), "Es zeigt sich eine Raumforderung im linken Frontallappen und keine Nekrose.")
    cohort.add("english", tumour(LEFT), "Right frontal mass.")
    assert flags(cohort.review(exit_code=1)) == {"german": "unreadable", "english": "side"}


def test_a_second_review_replaces_the_first_but_nothing_of_the_users(cohort, capsys):
    cohort.add("one", tumour(LEFT))
    cohort.add("two", tumour(LEFT))
    cohort.review()
    for path in [*cohort.images.glob("two*"), cohort.masks / "two.nii.gz"]:
        path.unlink()
    assert list(cohort.review()) == ["one"]
    assert len(list((cohort.out / "pictures").iterdir())) == 2

    table = cohort.out / "cases.csv"
    table.write_text(edited := table.read_text() + "seen by me\n")
    assert cohort.run() == 1
    assert "was edited" in capsys.readouterr().err
    assert table.read_text() == edited
    cohort.out = cohort.images
    assert cohort.run() == 1
    assert not (cohort.images / "index.html").exists()


def test_references_that_number_the_tissues_otherwise(cohort, capsys):
    """nnU-Net's own BraTS script has oedema as 1, where the download has necrosis."""
    cohort.describe({"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}, CHANNELS)
    published = tumour(LEFT, core=1)
    cohort.add("BraTS-GLI-00001-000", np.uint8([0, 2, 1])[published], reference=published)
    assert cohort.run("--references", cohort.references) == 1
    assert "--edition" in capsys.readouterr().err
    (row,) = cohort.review("--references", cohort.references, "--edition", 2023).values()
    assert (float(row["TC_dice"]), float(row["TC_ml"])) == pytest.approx((1, 144 * VOXEL_ML))


def test_masks_without_a_description_need_their_edition(cohort, capsys):
    cohort.add("case", tumour(LEFT, core=4))
    (cohort.masks / "dataset.json").unlink()
    assert cohort.run() == 1
    assert "--edition" in capsys.readouterr().err
    assert float(cohort.review("--edition", 2021)["case"]["ET_ml"]) == pytest.approx(144 * VOXEL_ML)


def test_another_organ_has_its_own_regions_and_only_its_tumour_counts(cohort):
    cohort.describe({"background": 0, "kidney": 1, "tumor": 2}, ["CT"])
    cohort.add("case", np.where(tumour(RIGHT) > 0, 2, tumour(LEFT) > 0).astype(np.uint8), "Right renal mass.")
    row = cohort.review()["case"]
    assert (row["flags"], row["side"], row["lesions"]) == ("", "right", "1")
    assert float(row["kidney_ml"]) == pytest.approx(384 * VOXEL_ML)


def test_a_folds_validation_stands_for_its_own_cases(cohort):
    cohort.masks = cohort.masks / "fold_0" / "validation"
    cohort.add("validated", tumour(LEFT))
    cohort.add("trained_on", None)
    (cohort.masks / "summary.json").write_text(json.dumps({"metric_per_case": [{"prediction_file": "validated.nii"}]}))
    assert flags(cohort.review()) == {"validated": ""}


def test_real_masks_lie_on_the_side_that_their_reports_name(real_data, tmp_path):
    cases = real_data / "brats2020_1mm"
    reports = ["--reports", real_data / "textbrats_reports.csv", "--edition", 2020]
    from_download = Folders(tmp_path)
    from_download.masks = from_download.images = cases
    for row in from_download.review(*reports).values():
        assert (row["flags"], row["side"]) == ("", row["report_side"])
