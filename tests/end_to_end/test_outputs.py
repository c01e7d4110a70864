"""No silent wrong mask: scans that the model does not know, absent sequences, and whose masks a folder holds."""

import json
import os
import random
import shutil
from contextlib import suppress

import nibabel as nib
import numpy as np
import pytest
import torch
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.inference.predictor import load_predictor
from tests.end_to_end.test_prediction import FIRST, SECOND, probabilities, rewrite, voxels


def umcf(*words):
    return main([str(word) for word in words])


def record(folder):
    return json.loads((folder / "predictions.json").read_text())


def masks(folder):
    return sorted(path.name.removesuffix(".nii.gz") for path in folder.glob("*.nii.gz"))


def each_channel(images, change):
    for path in images.glob(f"{FIRST}_*"):
        rewrite(path, change)


def exchange(images, one, other):
    one, other = (images / f"{FIRST}_000{number}.nii.gz" for number in (one, other))
    content = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(content)


@pytest.fixture(scope="module")
def other_model(model, tmp_path_factory):
    folder = shutil.copytree(model, tmp_path_factory.mktemp("other") / "model")
    checkpoint = torch.load(folder / "fold_0" / "checkpoint_final.pth", weights_only=False)
    checkpoint["network_weights"]["decoder.seg_layers.2.bias"] += 2
    torch.save(checkpoint, folder / "fold_0" / "checkpoint_final.pth")
    return folder


@pytest.fixture(scope="module")
def clean(lab, model, tmp_path_factory):
    return lab.predict(model, lab.images, tmp_path_factory.mktemp("clean"), save_probabilities=True)


BACKGROUNDS = {
    "dust": lambda data: np.where(data == 0, np.float32(1e-15), data),
    "z-scored": lambda data: (data - data.mean()) / data.std(),
    "noise": lambda data: np.where(data == 0, np.random.default_rng(0).rayleigh(1, data.shape), data),
}


@pytest.mark.parametrize("kind", BACKGROUNDS)
def test_another_background_gives_the_same_mask(lab, model, images, tmp_path, kind, capsys):
    predictor, clean, out = load_predictor(model, mirror=False), tmp_path / "clean", tmp_path / "out"
    predictor.engine.plan.keys["use_mask_for_norm"] = [True] * 4  # as for BraTS; the phantoms have too little margin
    predictor.predict_from_files(images, clean)
    each_channel(images, lambda data, affine: (BACKGROUNDS[kind](data).astype(np.float32), affine))
    predictor.predict_from_files(images, out)
    assert np.mean(voxels(out / f"{FIRST}.nii.gz") == voxels(clean / f"{FIRST}.nii.gz")) > 0.999
    assert "_0000 T1, _0001 T1ce, _0002 T2, _0003 FLAIR" in capsys.readouterr().out
    assert record(out)["cases"][FIRST]["background_cleared"] == ["T1", "T1ce", "T2", "FLAIR"]


def scaled(factor):
    return lambda images: each_channel(images, lambda data, affine: (data, np.diag([factor] * 3 + [1]) @ affine))


UNKNOWN = {
    "order": (lambda images: exchange(images, 0, 3), "wrong order: they look like FLAIR"),
    "repeat": (lambda images: shutil.copy(*(images / f"{FIRST}_000{n}.nii.gz" for n in (0, 1))), "same image"),
    "a tenth": (scaled(0.1), "Correct the spacing"),
    "metres": (scaled(1000), "at most 2,147,483,648"),
    "microns": (scaled(0.001), "at least one along each axis"),
    "incomplete": (lambda images: (images / f"{FIRST}_0002.nii.gz").unlink(), "lacks"),
    "report": (
        lambda images: (images / f"{FIRST}.txt").write_text("Keine Nekrose und kein Ödem im Marklager."),
        "English",
    ),
}


@pytest.mark.parametrize("kind", UNKNOWN)
def test_a_refused_case_loses_its_older_mask_and_costs_no_other(lab, model, clean, images, tmp_path, kind):
    spoil, message = UNKNOWN[kind]
    spoil(images)
    out = shutil.copytree(clean, tmp_path / "out")
    (out / f"{SECOND}.nii.gz").unlink()
    with pytest.raises(UmcfError, match=f"{FIRST}.*{message}"):
        lab.predict(model, images, out)
    assert masks(out) == [SECOND] and not list(out.glob(f"{FIRST}*"))


def test_trusted_inputs_are_predicted_and_flagged(model, images, tmp_path, capsys):
    exchange(images, 0, 3)
    assert umcf("predict", "-m", model, "-i", images, "-o", tmp_path / "out", "--fast", "--trust-inputs") == 0
    assert "WARNING: Its sequences are in the wrong order" in capsys.readouterr().out
    assert [len(case["doubts"]) for case in record(tmp_path / "out")["cases"].values()] == [1, 0]


def test_masks_that_no_prediction_wrote_or_that_were_edited_are_kept(lab, model, clean, tmp_path):
    labels, corrected = shutil.copytree(lab.raw / "labelsTs", tmp_path / "mine"), shutil.copytree(clean, tmp_path / "c")
    shutil.copy(labels / f"{FIRST}.nii.gz", corrected)
    for folder in (labels, corrected):
        before = {path.name: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(UmcfError, match=f"no prediction wrote.*{FIRST}"):
            lab.predict(model, lab.images, folder)
        assert {path.name: path.read_bytes() for path in folder.glob("[!.]*")}.items() <= before.items()
        assert all((folder / name).exists() for name in before)


def test_continuing_redoes_a_case_whose_report_was_corrected(lab, model, clean, images, tmp_path):
    out = shutil.copytree(clean, tmp_path / "out")
    (images / f"{FIRST}.txt").write_text("Large mass in the right temporal lobe.")
    stamp = (out / f"{SECOND}.nii.gz").stat().st_mtime_ns
    lab.predict(model, images, out, overwrite=False)
    assert (out / f"{SECOND}.nii.gz").stat().st_mtime_ns == stamp
    assert [path.name for path in out.glob("*.npz")] == [f"{SECOND}.npz"]
    assert record(out)["cases"][FIRST]["origin"] != record(clean)["cases"][FIRST]["origin"]


@pytest.mark.parametrize("recorded", [True, False])
def test_another_models_masks_are_replaced_whole_or_not_at_all(lab, other_model, clean, images, tmp_path, recorded):
    out = shutil.copytree(clean, tmp_path / "out")
    if not recorded:
        (out / "predictions.json").unlink()
    for path in images.glob(f"{SECOND}*"):
        path.unlink()
    with pytest.raises(UmcfError, match=f"masks of {SECOND} that another model made"):
        lab.predict(other_model, images, out)
    assert masks(out) == [FIRST, SECOND]
    lab.predict(other_model, lab.images, out, overwrite=False)
    assert masks(out) == [FIRST, SECOND] and not list(out.glob("*.npz"))


class Killed(BaseException):
    pass


def test_after_any_predictions_and_kills_a_folder_holds_only_the_model_that_it_names(
    lab, model, other_model, tmp_path, monkeypatch
):
    predictors = [load_predictor(folder, mirror=False) for folder in (model, other_model)]
    truths = [tmp_path / "first", tmp_path / "second"]
    for predictor, truth in zip(predictors, truths, strict=True):
        predictor.predict_from_files(lab.images, truth, True)
    rng, out, life = random.Random(0), tmp_path / "out", [0]

    def mortal(change):
        """Once killed, a process changes no file, and so leaves its drafts behind."""

        def guarded(*args, **kwargs):
            life[0] -= 1
            if life[0] < 0:
                raise Killed
            return change(*args, **kwargs)

        return guarded

    seen = set()
    for _ in range(30):
        with monkeypatch.context() as patch, suppress(Killed):
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            life[0], parts = rng.randrange(60), rng.choice([1, 1, 2])
            options = {"num_parts": parts, "part_id": rng.randrange(parts)}
            rng.choice(predictors).predict_from_files(
                lab.images, out, rng.random() < 0.6, rng.random() < 0.4, **options
            )
        for path in (*out.glob("*.nii.gz"), *out.glob("*.npz")):
            (truth,) = (folder for folder in truths if record(folder)["model"] == record(out)["model"])
            read = voxels if path.suffix == ".gz" else lambda file: np.load(file)["probabilities"]
            np.testing.assert_array_equal(read(path), read(truth / path.name))
            seen.add((truth, path.suffix))
    assert len(seen) == 4
    predictors[0].predict_from_files(lab.images, out, overwrite=False)
    assert masks(out) == [FIRST, SECOND] and not list(out.glob(".partial-*"))


def test_another_patient_under_the_same_name_gets_no_report_and_the_input_stays_as_it_is(lab, model, tmp_path):
    images = tmp_path / "images"
    images.mkdir()
    for case_id, report in ((FIRST, True), (SECOND, False)):
        for path in lab.images.glob(f"{case_id}{'' if report else '_'}*"):
            shutil.copy(path, images / path.name.replace(case_id, "case"))
        before = sorted(images.iterdir())
        out = lab.predict(model, images, tmp_path / "out")
        assert json.loads((out / "reports_used.json").read_text()) == {"case": report}
        assert sorted(images.iterdir()) == before
        (images / "case.txt").unlink(missing_ok=True)


def test_cases_of_one_name_in_two_folders_each_keep_their_report(lab, model, clean, tmp_path):
    for case_id in (FIRST, SECOND):
        (tmp_path / case_id).mkdir()
        for path in lab.images.glob(f"{case_id}*"):
            shutil.copy(path, tmp_path / case_id / path.name.replace(case_id, "image"))
    files = [sorted(map(str, tmp_path.glob(f"{case_id}/*.gz"))) for case_id in (FIRST, SECOND)]
    lab.stock_predictor(model).predict_from_files(files, [str(tmp_path / "out" / c) for c in (FIRST, SECOND)], True)
    np.testing.assert_allclose(probabilities(tmp_path / "out", SECOND), probabilities(clean, SECOND), atol=1e-5)


def test_a_single_cases_report_can_be_typed(lab, model, clean, images, tmp_path):
    options = ["predict", "-m", model, "-i", images, "-o", tmp_path / "out", "--disable-tta", "--save-probabilities"]
    options += ["--report", (images / f"{FIRST}.txt").read_text()]
    assert umcf(*options) == 1
    for path in (*images.glob(f"{SECOND}*"), *images.glob("*.txt"), *images.glob("text_priors*")):
        path.unlink(missing_ok=True)
    assert umcf(*options) == 0
    np.testing.assert_allclose(probabilities(tmp_path / "out"), probabilities(clean), atol=1e-3)


def test_the_setting_exact_reaches_a_trained_model(lab, tmp_path):
    folder = lab.train(name := lab.configure("exact", "epochs=1", "mirror=false"))
    assert load_predictor(folder).engine.scheme == "adaptive"
    assert umcf("configure", 1, name, "--set", "exact=true") == 0
    out = lab.predict(folder, lab.images, tmp_path)
    assert record(out)["cases"][FIRST]["origin"]["scheme"] == "exact"


@pytest.mark.parametrize("trainer", ["nnUNetTrainerUMCF", "nnUNetTrainerModaUNETRE"])
def test_a_model_trained_for_it_does_without_a_sequence_and_says_so(lab, images, tmp_path, trainer, capsys):
    sizes = ["transformer_width=48", "transformer_depth=4", "features=4", "epochs=1", "mirror=false"]
    incomplete = lab.raw / "imagesTr" / "BraTS20_Training_003_0001.nii.gz"
    original = incomplete.read_bytes()
    try:
        rewrite(incomplete, lambda data, affine: (0 * data, affine))
        model = lab.train(lab.configure("absent", "sequence_dropout=0.4", *sizes), trainer)
    finally:
        incomplete.write_bytes(original)
    rewrite(images / f"{FIRST}_0000.nii.gz", lambda data, affine: (0 * data, affine))
    zeroed = lab.predict(model, images, tmp_path / "zeroed", save_probabilities=True)
    assert "predicted without T1." in capsys.readouterr().out
    assert [case["absent"] for case in record(zeroed)["cases"].values()] == [["T1"], []]

    (images / f"{FIRST}_0000.nii.gz").unlink()
    options = ["predict", "-m", model, "-i", images, "-o", tmp_path / "out", "--save-probabilities"]
    assert umcf(*options) == 1
    assert umcf(*options, "--allow-missing") == 0
    np.testing.assert_array_equal(probabilities(tmp_path / "out"), probabilities(zeroed))
    np.testing.assert_allclose(*(nib.load(folder / f"{FIRST}.nii.gz").affine for folder in (tmp_path / "out", zeroed)))
    if trainer.endswith("UNETRE"):
        with pytest.raises(UmcfError, match="takes no text"):
            image, properties = SimpleITKIO().read_images(sorted(map(str, images.glob(f"{SECOND}_*"))))
            load_predictor(model).predict_single_npy_array(image, properties, report="Left frontal mass.")


def test_a_model_that_was_not_trained_for_it_refuses(model, images, tmp_path, capsys):
    rewrite(images / f"{FIRST}_0003.nii.gz", lambda data, affine: (0 * data, affine))
    for option in ("--fast", "--allow-missing"):
        assert umcf("predict", "-m", model, "-i", images, "-o", tmp_path / "out", option) == 1
        assert "sequence_dropout" in capsys.readouterr().err
