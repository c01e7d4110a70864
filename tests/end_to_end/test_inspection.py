"""`umcf text-effect`, `umcf explain` and `umcf doctor`."""

import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.inspection.explain import explain
from nnunetv2_umcf.inspection.explain_picture import draw_explanation
from nnunetv2_umcf.inspection.references import ReferenceSource
from nnunetv2_umcf.inspection.text_effect import shuffle_reports, swap_reports
from text_priors import encode_reports, swap_sides

LEFT, RIGHT = "BraTS20_Training_006", "BraTS20_Training_007"


def umcf(*words):
    return main([str(word) for word in words])


def test_text_effect_scores_what_predict_writes_and_names_a_wrong_side(lab, model, images, tmp_path, capsys):
    report = images / f"{RIGHT}.txt"
    report.write_text(swap_sides(report.read_text()))
    options = ["-m", model, "-i", images, "--disable-tta"]
    assert umcf("text-effect", *options, "--references", lab.root / "test", "--csv", tmp_path / "effect.csv") == 0
    printed = capsys.readouterr().out
    assert f"{RIGHT}: the report says left" in printed
    assert f"{LEFT}: the report" not in printed

    assert umcf("predict", *options, "-o", tmp_path / "out") == 0
    found, truth = (nib.load(f / f"{LEFT}.nii.gz").get_fdata() > 0 for f in (tmp_path / "out", lab.raw / "labelsTs"))
    with (tmp_path / "effect.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["case_id"], first["reports"]) == (LEFT, "true")
    assert float(first["dice"]) == pytest.approx(2 * (found & truth).sum() / (found.sum() + truth.sum()), abs=1e-6)


def test_text_has_no_effect_on_the_baseline(lab, capsys):
    assert umcf("text-effect", "-m", lab.train(lab.configure("plain"), "nnUNetTrainerUMCF_baseline"), "--fast") == 0
    assert capsys.readouterr().out.count("+0.0000 [") == 3


def test_out_of_fold_the_reports_are_those_that_training_read(lab, model, tmp_path, capsys):
    """`umcf priors N --reports` stores them with the preprocessed data, where they overrule <case>.txt."""
    (case,) = (path.name.removesuffix(".nii.gz") for path in model.glob("fold_0/validation/*.nii.gz"))
    other = ("right", "left")[int(case[-1]) % 2]
    reports = shutil.copytree(lab.root / "reports", tmp_path / "reports")
    (reports / f"{case}.txt").write_text(f"Mass in the {other} frontal lobe.")
    with pytest.MonkeyPatch.context() as patch:
        copied = shutil.copytree(lab.preprocessed, tmp_path / "preprocessed" / lab.raw.name)
        shutil.copytree(lab.raw, tmp_path / "raw" / lab.raw.name)
        patch.setenv("nnUNet_preprocessed", str(copied.parent))
        patch.setenv("nnUNet_raw", str(tmp_path / "raw"))
        assert umcf("priors", 1, "--reports", reports) == 0
        assert umcf("text-effect", "-m", model, "--disable-tta") == 0
    assert f"{case}: the report says {other}" in capsys.readouterr().out


def test_shuffling_leaves_no_case_its_report_and_swapping_equals_a_swapped_report(model):
    assert all(case != report for case, report in shuffle_reports({name: name for name in "abcde"}).items())
    encoder, report = (
        load_predictor(model).engine.encoder,
        "Mass in the left frontal lobe. No right edema. Central necrosis.",
    )
    expected = encode_reports({"a": swap_sides(report)}, encoder)["a"]
    found = swap_reports(encode_reports({"a": report}, encoder), encoder)["a"]
    assert found.phrases == expected.phrases
    np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-5)


@pytest.mark.parametrize("orientation", ["LPS", "RAS"])
def test_explain_puts_the_patients_left_under_the_letter_l(lab, model, images, orientation):
    for path in images.glob(f"{LEFT}_*"):
        image = sitk.ReadImage(path)
        for point in np.ndindex(5, 5, 5):  # a bright cube 60 mm to the left: in ITK's coordinates, x grows that way
            image[image.TransformPhysicalPointToIndex((np.multiply(point, 4.0) + [52, -10, -10]).tolist())] = 5000
        sitk.WriteImage(sitk.DICOMOrient(image, orientation), path)
    predictor = load_predictor(model, mirror=False)
    # A network that finds that cube and nothing else.
    predictor.engine.network.encoder.register_forward_pre_hook(lambda _, inputs: setattr(predictor, "seen", inputs[0]))
    predictor.engine.network.decoder.register_forward_hook(lambda *_: torch.where(predictor.seen[:, :3] > 8, 9.0, -9.0))
    case = explain(predictor, images, LEFT, ReferenceSource(lab.root / "test"))
    assert list(case.volumes_ml.values()) == pytest.approx([125 * 4**3 / 1000] * 3)
    np.testing.assert_allclose(sum(case.gates.values())[case.scan.channels["T1"] != 0], 1, atol=1e-4)
    assert sum(share for _, share in case.phrases) == pytest.approx(1, abs=1e-4)
    drawn = {axes.get_title(): axes for axes in draw_explanation(case).axes}
    for axes in list(drawn.values())[:2]:  # axial and coronal
        (letter,) = (text for text in axes.texts if text.get_text() == "L")
        scan, mask = (picture.get_array() for picture in axes.images)
        assert letter.get_position()[0] > 0.9
        assert np.nonzero(~mask.mask)[1].min() > 0.7 * scan.shape[1]
        assert scan[~mask.mask].min() == 5000

    stored = nib.load(images / f"{LEFT}_0001.nii.gz").get_fdata()
    (on_t1ce,) = (title for title in drawn if title.startswith("T1ce, sagittal"))
    assert stored[int(on_t1ce.split()[-1])].max() == 5000
    truth = sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(lab.raw / f"labelsTs/{LEFT}.nii.gz"), orientation))
    (on_flair,) = (title for title in drawn if title.startswith("FLAIR, coronal"))
    outline = drawn[on_flair].collections[0].get_paths()[0].get_extents()
    rows, columns = np.nonzero(truth[:, int(on_flair.split()[-1]), :: 1 if orientation == "LPS" else -1])
    assert outline.extents == pytest.approx(
        [columns.min() - 0.5, rows.min() - 0.5, columns.max() + 0.5, rows.max() + 0.5]
    )
    scales = [axes.images[1].get_clim() for title, axes in drawn.items() if title.startswith(("Semantic", "Gate"))]
    assert scales == [(0, 1), *[(0, 0.5)] * 4]


def test_doctor_passes_a_sound_dataset_and_names_a_damaged_file(lab, model, capsys, tmp_path):
    assert umcf("doctor", 1) == 0
    assert "nnUNetTrainerModaUNETRE" in capsys.readouterr().out
    path = lab.raw / "imagesTr" / "BraTS20_Training_003_0002.nii.gz"
    kept = shutil.copy(path, tmp_path)
    try:
        path.write_bytes(path.read_bytes()[:-500])
        assert umcf("doctor", 1) == 1
    finally:
        shutil.copy(kept, path)
    assert path.name in capsys.readouterr().out
