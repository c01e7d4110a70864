import gzip
import inspect
import json
import os
import shutil
import subprocess
import sys
import sysconfig

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from nnunetv2.ensembling.ensemble import ensemble_folders
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.model_sharing.model_export import export_pretrained_model

from nnunetv2_umcf import adapter
from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.inference.predictor import UmcfPredictor, load_predictor

FIRST, SECOND = "BraTS20_Training_006", "BraTS20_Training_007"


def probabilities(folder, case_id=FIRST):
    return np.load(folder / f"{case_id}.npz")["probabilities"]


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def store_as(path, orientation):
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(path), orientation), path)


@pytest.fixture(scope="module")
def clean(lab, model, tmp_path_factory):
    return lab.predict(model, lab.images, tmp_path_factory.mktemp("clean"), save_probabilities=True)


def test_each_case_is_predicted_with_its_own_report(lab, model, clean, images, tmp_path):
    (images / f"{FIRST}.txt").write_text("Large mass in the right temporal lobe.")
    edited = lab.predict(model, images, tmp_path / "edited", save_probabilities=True)
    assert np.abs(probabilities(edited) - probabilities(clean)).max() > 1e-4
    np.testing.assert_allclose(probabilities(edited, SECOND), probabilities(clean, SECOND), atol=1e-5)

    image, properties = SimpleITKIO().read_images(sorted(map(str, images.glob(f"{FIRST}_*"))))
    mask, from_array = load_predictor(model, mirror=False).predict_single_npy_array(
        image, properties, save_or_return_probabilities=True, report="Large mass in the right temporal lobe."
    )
    np.testing.assert_allclose(from_array[:, :, ::-1, ::-1], probabilities(edited), atol=1e-5)  # LPS to RAS
    np.testing.assert_array_equal(mask, voxels(edited / f"{FIRST}.nii.gz"))
    with pytest.raises(UmcfError, match="load_predictor"):
        lab.stock_predictor(model).predict_single_npy_array(image, properties)


@pytest.mark.parametrize("orientations", [["RAS"] * 4, ["LAS"] * 4, ["SAR", "LPS", "RAS", "PIL"]])
def test_the_stored_orientation_does_not_matter(lab, model, clean, images, tmp_path, orientations):
    for channel, orientation in enumerate(orientations):
        store_as(images / f"{FIRST}_000{channel}.nii.gz", orientation)
    mask = nib.load(lab.predict(model, images, tmp_path / "out") / f"{FIRST}.nii.gz")
    np.testing.assert_allclose(mask.affine, nib.load(images / f"{FIRST}_0000.nii.gz").affine, atol=1e-4)
    found, expected = (nib.as_closest_canonical(m).get_fdata() for m in (mask, nib.load(clean / f"{FIRST}.nii.gz")))
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


def rewrite(path, change):
    image = nib.load(path)
    nib.save(nib.Nifti1Image(*change(image.get_fdata(dtype=np.float32), image.affine.copy())), path)


def with_centre(value):
    def change(data, affine):
        data[24, 21, 19] = value
        return data, affine

    return change


FAULTS = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-3000]),
    "missing": lambda path: path.unlink(),
    "misnumbered": lambda path: path.rename(str(path).replace("_0001", "_0004")),
    "extra": lambda path: shutil.copy(path, str(path).replace("_0001", "_0004")),
    "origin": lambda path: rewrite(path, lambda data, affine: (data, affine + np.eye(4, k=3) * 8)),
    "spacing": lambda path: rewrite(path, lambda data, affine: (data, affine * [1.1, 1, 1, 1])),
    "constant": lambda path: rewrite(path, lambda data, affine: (0 * data, affine)),
    "nan": lambda path: rewrite(path, with_centre(np.nan)),
    "inf": lambda path: rewrite(path, with_centre(np.inf)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_case_is_refused_and_gets_no_mask(lab, model, images, tmp_path, fault):
    FAULTS[fault](images / f"{FIRST}_0001.nii.gz")
    with pytest.raises(UmcfError, match=f"{FIRST}_000"):
        lab.predict(model, images, tmp_path / "out")
    assert [path.name for path in tmp_path.glob("out/*.gz")] == [f"{SECOND}.nii.gz"]


def test_files_as_people_keep_them_give_the_same_masks(lab, model, clean, images, tmp_path):
    paths = sorted(images.glob(f"{FIRST}_*"))
    paths[0].with_suffix("").write_bytes(gzip.decompress(paths[0].read_bytes()))
    paths[0].unlink()
    paths[1].rename(str(paths[1]).replace(".nii.gz", ".NII.GZ"))
    rewrite(paths[2], lambda data, affine: (np.where(data == 0, np.nan, data), affine))
    (images / f"._{paths[3].name}").write_bytes(b"\0\5\26\7")
    shutil.copy(paths[3], images / f"{FIRST}_seg.nii.gz")
    out = lab.predict(model, images, tmp_path / "out")
    np.testing.assert_array_equal(voxels(out / f"{FIRST}.nii.gz"), voxels(clean / f"{FIRST}.nii.gz"))


def test_an_empty_folder_is_refused(lab, model, tmp_path):
    with pytest.raises(UmcfError, match="No cases"):
        lab.predict(model, tmp_path, tmp_path / "out")


def test_data_and_models_are_not_overwritten(lab, model):
    for output in (lab.raw, lab.raw / "labelsTs", lab.preprocessed, lab.images, model):
        before = {path: path.stat().st_mtime_ns for path in output.iterdir()}
        with pytest.raises(UmcfError, match="Name a new folder"):
            lab.predict(model, lab.images, output)
        assert {path: path.stat().st_mtime_ns for path in output.iterdir()} == before


def test_continuing_redoes_only_what_is_not_whole(lab, model, clean, tmp_path):
    out = shutil.copytree(clean, tmp_path / "out")
    cut, whole = out / f"{FIRST}.nii.gz", out / f"{SECOND}.nii.gz"
    cut.write_bytes(cut.read_bytes()[:-20])
    stamp = whole.stat().st_mtime_ns
    lab.predict(model, lab.images, out, overwrite=False)
    assert cut.read_bytes() == (clean / cut.name).read_bytes()
    assert whole.stat().st_mtime_ns == stamp


def test_parts_lists_and_the_sequential_mode_keep_their_meaning(lab, model, clean, tmp_path):
    lab.predict(model, lab.images, tmp_path, num_parts=2, part_id=1)
    assert [path.name for path in tmp_path.glob("*.gz")] == [f"{SECOND}.nii.gz"]
    files = [sorted(map(str, lab.images.glob(f"{FIRST}_*")))]
    lab.stock_predictor(model).predict_from_files_sequential(files, [str(tmp_path / "named")])
    np.testing.assert_array_equal(voxels(tmp_path / "named.nii.gz"), voxels(clean / f"{FIRST}.nii.gz"))


def test_umcf_predict_takes_brats_folders_and_a_folder_of_reports(lab, model, clean, tmp_path):
    cases = shutil.copytree(lab.root / "test", tmp_path / "cases")
    options = ["-i", cases, "-o", tmp_path / "out", "-m", model, "--reports", lab.root / "reports", "--disable-tta"]
    assert main(["predict", *map(str, options), "--save-probabilities"]) == 0
    np.testing.assert_allclose(probabilities(tmp_path / "out"), probabilities(clean), atol=1e-5)
    assert sorted(path.name for path in cases.iterdir()) == [FIRST, SECOND]


def test_reports_named_for_one_prediction_do_not_reach_the_next(lab, model, clean, images, tmp_path):
    table = tmp_path / "other.csv"
    table.write_text(f"case_id,report\n{FIRST},Large mass in the right temporal lobe.\n")
    load_predictor(model, reports=table, mirror=False).predict_from_files(images, tmp_path / "other", True)
    assert np.abs(probabilities(tmp_path / "other") - probabilities(clean)).max() > 1e-4
    assert json.loads((tmp_path / "other" / "reports_used.json").read_text()) == {FIRST: True, SECOND: False}
    later = lab.predict(model, images, tmp_path / "later", save_probabilities=True)
    np.testing.assert_allclose(probabilities(later), probabilities(clean), atol=1e-5)


def test_a_mask_cannot_replace_its_image(lab, model, images):
    files = sorted(map(str, images.glob(f"{FIRST}_*")))
    with pytest.raises(UmcfError, match="would overwrite an input"):
        lab.stock_predictor(model).predict_from_files([files], [files[0].removesuffix(".nii.gz")])


def test_umcf_and_modaunetr_combine_in_nnunets_ensemble(lab, clean, tmp_path):
    name = lab.configure("ensemble", "transformer_width=48", "transformer_depth=4", "features=4", "epochs=1")
    other = lab.predict(lab.train(name, "nnUNetTrainerModaUNETRE"), lab.images, tmp_path / "e", save_probabilities=True)
    ensemble_folders([str(clean), str(other)], str(tmp_path / "both"), True, num_processes=1)
    np.testing.assert_allclose(probabilities(tmp_path / "both"), (probabilities(clean) + probabilities(other)) / 2)
    np.testing.assert_allclose(*(nib.load(f / f"{FIRST}.nii.gz").affine for f in (tmp_path / "both", clean)))


@pytest.mark.parametrize("reader", ["SimpleITKIOWithReorient", "SimpleITKIO", "NibabelIO"])
def test_a_stock_model_stays_with_the_stock_predictor_and_ours_agrees(lab, tmp_path, reader, monkeypatch):
    adapter.install()
    trainer = lab.trainer(lab.configure(f"stock{reader}"), "nnUNetTrainer")
    trainer.initialize()
    trainer.inference_allowed_mirroring_axes = (0, 2)
    trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")
    model = lab.model(f"stock{reader}", "nnUNetTrainer")
    plans = {**trainer.plans_manager.plans, "image_reader_writer": reader}
    plans.update(transpose_forward=[1, 2, 0], transpose_backward=[2, 0, 1])
    (model / "plans.json").write_text(json.dumps(plans))
    shutil.copy(lab.raw / "dataset.json", model)
    load_predictor(model).predict_from_files(lab.images, tmp_path / "ours", True)

    monkeypatch.setattr(adapter, "UmcfPredictor", None)
    (tmp_path / "stock").mkdir()
    lab.stock_predictor(model, mirror=True).predict_from_files_sequential(
        str(lab.images), str(tmp_path / "stock"), True
    )
    ours, stock = (voxels(tmp_path / name / f"{FIRST}.nii.gz") for name in ("ours", "stock"))
    assert np.mean(ours == stock) > 0.995  # an untrained network has many logits near 0
    assert np.median(np.abs(probabilities(tmp_path / "ours") - probabilities(tmp_path / "stock"))) < 1e-3
    stock_keys, our_keys = (set(np.load(tmp_path / n / f"{FIRST}.pkl", allow_pickle=True)) for n in ("stock", "ours"))
    assert stock_keys <= our_keys


def test_unknown_signatures_stop_the_adapter(lab, model):
    changed = adapter._routed(lambda self, source, novelty=None: None, UmcfPredictor.predict_from_files)
    with pytest.raises(UmcfError, match="novelty"):
        changed(lab.stock_predictor(model), "images")
    assert "save_probabilities" in inspect.signature(nnUNetPredictor.predict_from_files).parameters


def test_an_exported_model_predicts_elsewhere_without_encoder_or_network(lab, model, images, tmp_path):
    export_pretrained_model(1, str(tmp_path / "model.zip"), ["shared"], "nnUNetTrainerUMCF", folds=[0])
    for path in (*images.glob("*.txt"), *images.glob("text_priors.*")):
        path.unlink()
    expected = lab.predict(model, images, tmp_path / "here", save_probabilities=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("nnUNet_")}
    environment.update(nnUNet_results=str(tmp_path / "results"), HF_HOME=str(tmp_path / "hub"), HF_HUB_OFFLINE="1")
    predict = "-d 1 -c shared -f 0 -tr nnUNetTrainerUMCF -device cpu --disable_tta --save_probabilities"
    encoder = (lab.root / "encoder").rename(lab.root / "away")
    try:
        for command in (
            "nnUNetv2_install_pretrained_model_from_zip model.zip",
            f"nnUNetv2_predict -i images -o out {predict}",
        ):
            name, *words = command.split()
            subprocess.run(
                [f"{sysconfig.get_path('scripts')}/{name}", *words], cwd=tmp_path, env=environment, check=True
            )
    finally:
        encoder.rename(lab.root / "encoder")
    np.testing.assert_allclose(probabilities(tmp_path / "out"), probabilities(expected), atol=1e-5)
    assert json.loads((tmp_path / "out" / "reports_used.json").read_text()) == {FIRST: False, SECOND: False}


def test_folds_are_averaged(lab, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    other = shutil.copytree(folder / "fold_0", folder / "fold_1") / "checkpoint_final.pth"
    checkpoint = torch.load(other, weights_only=False)
    checkpoint["network_weights"]["decoder.seg_layers.2.bias"] += 2
    torch.save(checkpoint, other)
    one, both = (load_predictor(folder, folds, fast=True) for folds in ([0], None))
    case = one.engine.prepare(*one.engine.read(FIRST, one.find_cases(lab.images)[FIRST]))
    torch.testing.assert_close(
        both.engine.predict_case(case, None).logits, one.engine.predict_case(case, None).logits + 1
    )


def test_discovery_keeps_the_users_entries_first_and_imports_nothing_heavy(tmp_path):
    code = "import os, sys; print(os.environ['nnUNet_extTrainer']); print({'torch', 'numpy'} & set(sys.modules))"
    environment = {**os.environ, "nnUNet_extTrainer": "mine"}
    search_path, heavy = subprocess.check_output(
        [sys.executable, "-c", code], env=environment, cwd=tmp_path, text=True
    ).split("\n")[:2]
    mine, ours = search_path.split(os.pathsep)
    assert (mine, heavy) == ("mine", "set()")
    assert "umcf_paper_trainers.py" in os.listdir(ours)


@pytest.mark.parametrize("exact", [True, False])
def test_cudnn_tries_its_kernels_only_where_every_pass_has_one_shape(lab, model, exact, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    predictor, seen = load_predictor(model, [0], exact=exact, mirror=False, device="cpu"), set()
    predictor.engine.network.register_forward_pre_hook(lambda *_: seen.add(torch.backends.cudnn.benchmark))
    predictor.predict_from_files(str(lab.images), None)
    assert seen == {exact} and torch.backends.cudnn.benchmark
