"""Every edition from its download to its upload, and the container's command, with a tiny network on tiny cases."""

import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sysconfig
from multiprocessing.pool import ThreadPool
from pathlib import Path
from zipfile import ZipFile

import nibabel as nib
import numpy as np
import pytest
import torch
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.plan_and_preprocess_api import plan_experiments, preprocess
from nnunetv2.run.run_training import run_training
from nnunetv2.training.logging.nnunet_logger import LocalLogger

from nnunetv2_umcf.brats.editions import EDITIONS
from nnunetv2_umcf.brats.postprocess import attach_rules
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.cli.main import main
from tests.files.samples import LAS, LPS, NEW, OLD, contents, load, save, sequence, tumour, write_download
from tests.tiny_encoder import write_tiny_encoder

NATIVE = np.array([[0.9, 0, 0, -10], [0, 0.9, 0, 5], [0, 0, 1.2, 30], [0, 0, 0, 1]])
THREE, FOUR, PED = (2, 3, 1), (2, 3, 1, 4), (4, 1, 2, 3)
# What an uploaded name must end in, by the organisers' checkers of each year.
OF_2023, OF_2024, OF_2026 = r"\d{5}-\d{3}", r"\d{4,5}-\d{1,3}", r"\d{5}(-\d{3})?"
# edition: case names, file suffixes, labels from the outside in, grid, naming rule
DOWNLOADS = {
    "2020": ("BraTS20_Training_{:03d}", OLD, (2, 4, 1), LPS, r"_\d{3}"),
    "2021": ("BraTS2021_{:05d}", OLD, (2, 4, 1), LPS, r"\d{5}"),
    "2023": ("BraTS-GLI-{:05d}-000", NEW, THREE, LPS, OF_2023),
    "2023-men": ("BraTS-MEN-{:05d}-000", NEW, THREE, LPS, OF_2023),
    "2023-met": ("BraTS-MET-{:05d}-000", NEW, THREE, LPS, OF_2023),
    "2024-gli": ("BraTS-GLI-{:05d}-100", NEW, FOUR, LAS, OF_2024),
    "2024-ped": ("BraTS-PED-{:05d}-000", NEW, PED, LPS, OF_2024),
    "2024-ssa": ("BraTS-SSA-{:05d}-000", NEW, THREE, LPS, OF_2024),
    "2024-met": ("BraTS-MET-{:05d}-000", NEW, THREE, LPS, OF_2024),
    "2024-men-rt": ("BraTS-MEN-RT-{:04d}-1", ("_t1c", "_gtv"), (1,), NATIVE, OF_2024),
    "2025-gli": ("BraTS-GLI-{:05d}-{}00", NEW, FOUR, LAS, OF_2024),  # before and after treatment by turns
    "2025-ped": ("BraTS-PED-{:05d}-000", NEW, PED, LPS, OF_2024),
    "2025-ssa": ("BraTS-SSA-{:05d}-000", NEW, THREE, LPS, OF_2024),
    "2025-met": ("BraTS-MET-{:05d}-003", NEW, FOUR, NATIVE, OF_2024),
    "2025-men": ("BraTS-MEN-{:05d}-000", NEW, THREE, LPS, OF_2024),
    "2025-men-rt": ("BraTS-MEN-RT-{:04d}-1", ("_t1c", "_gtv"), (1,), NATIVE, OF_2024),
    "goat": ("BraTS-GoAT-{:05d}", NEW, THREE, LPS, r"\d{5}"),
    "2026-met": ("BraTS-MET-{:05d}-003", NEW, FOUR, NATIVE, OF_2026),
    "2026-ped": ("BraTS-PED-{:05d}-000", NEW, PED, LPS, OF_2026),
    "2026-goat": ("BraTS-GoAT-{:05d}", NEW, THREE, LPS, OF_2026),
    "decathlon": ("BRATS_{:03d}", None, (1, 3, 2), LPS, r"_\d{3}"),
}
SCRIPTS = sysconfig.get_path("scripts")
TINY = ["epochs=1", "iterations_per_epoch=2", "validation_iterations=1", "d=16", "patch_size=24"]


def umcf(*words, status=0):
    assert main(list(map(str, words))) == status


def write_cases(folder, edition, numbers, masks=True):
    """Returns the cases' names."""
    names, suffixes, labels, affine, _ = DOWNLOADS[edition]
    cases = [names.format(number, number % 2) for number in numbers]
    if suffixes is None:
        write_download(folder, edition, numbers, masks=masks)
        return cases
    for number, case in zip(numbers, cases, strict=True):
        for channel, suffix in enumerate(suffixes[:-1]):
            save(sequence(10 * number + channel), folder / case / f"{case}{suffix}.nii.gz", affine)
        if masks:
            save(tumour(labels, number), folder / case / f"{case}{suffixes[-1]}.nii.gz", affine)
    return cases


def remove_output_bias(path):
    """After two steps a network still marks nothing, and an empty mask would show no label."""
    checkpoint = torch.load(path, weights_only=False)
    for name, weights in checkpoint["network_weights"].items():
        if re.search(r"seg_layers\.\d+\.bias", name):
            weights.zero_()
    torch.save(checkpoint, path)


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Converts an edition's download and trains on it, by what nnU-Net's commands call."""
    # Starting nnU-Net's workers as processes, and drawing its plot, each take longer than all the rest.
    monkeypatch.setattr(multiprocessing.get_context("spawn"), "Pool", ThreadPool)
    monkeypatch.setattr("nnunetv2.utilities.utils.Pool", ThreadPool)
    monkeypatch.setattr(LocalLogger, "plot_progress_png", lambda *_: None)

    def run(edition, trainer="nnUNetTrainerUMCF_baseline", folds=(0,), reports=()):
        write_cases(tmp_path / "training", edition, [1, 2])
        write_cases(tmp_path / "input", edition, [3, 4], masks=False)
        umcf(
            "convert",
            tmp_path / "training",
            "--edition",
            edition,
            "--dataset",
            1,
            "--test",
            tmp_path / "input",
            *reports,
        )
        extractor = DatasetFingerprintExtractor(1, num_processes=1)
        extractor.num_foreground_voxels_for_intensitystats = 1000  # and not a hundred million
        extractor.run()
        plan_experiments([1])
        preprocess([1], configurations=["3d_fullres"], num_processes=[1])
        if reports:
            umcf("priors", 1, "--encoder", write_tiny_encoder(tmp_path / "encoder"))
        umcf("configure", 1, "phantom", "--set", *TINY)
        for fold in folds:
            run_training("1", "phantom", fold, trainer, device=torch.device("cpu"))
        (model,) = tmp_path.glob("results/*/*__phantom")
        for checkpoint in model.glob("fold_*/checkpoint_final.pth"):
            remove_output_bias(checkpoint)
        return model

    return run


def test_no_edition_is_left_out():
    assert DOWNLOADS.keys() == EDITIONS.keys()


@pytest.mark.parametrize("edition", DOWNLOADS)
def test_from_the_download_to_the_upload(tmp_path, train, edition):
    model, (names, suffixes, labels, affine, rule) = train(edition), DOWNLOADS[edition]
    (raw,) = tmp_path.glob("raw/Dataset001_*")
    images = tmp_path / "input" if suffixes else raw / "imagesTs"

    umcf("predict", "-m", model, "-i", images, "-o", tmp_path / "pred", "--disable-tta")
    # The Decathlon's labels 1 and 2 are the other way round, so an untrained network's masks can look swapped.
    stated = ["--labels", "umcf"] if edition == "decathlon" else []
    umcf("submit", tmp_path / "pred", "--images", images, "--edition", edition, "-o", tmp_path / "up.zip", *stated)

    with ZipFile(tmp_path / "up.zip") as archive:
        assert archive.namelist() == [f"{names.format(number, number % 2)}.nii.gz" for number in (3, 4)]
        assert all(re.search(rf"{rule}\.nii\.gz$", name) for name in archive.namelist())
        archive.extractall(tmp_path / "up")
    for mask in map(nib.load, (tmp_path / "up").iterdir()):
        assert mask.shape == sequence().shape and {0} < {0, *np.unique(mask.dataobj)} <= {0, *labels}
        np.testing.assert_allclose(mask.affine, affine, atol=1e-5)
    # A perfect prediction is the converted mask, and must arrive as the published one.
    umcf("submit", raw / "labelsTr", "--images", raw / "imagesTr", "--edition", edition, "-o", tmp_path / "true.zip")
    with ZipFile(tmp_path / "true.zip") as archive:
        np.testing.assert_array_equal(load(archive.extract(archive.namelist()[0], tmp_path)), tumour(labels, 1))


def test_the_containers_command(tmp_path, train):
    (reports := tmp_path / "reports").mkdir()
    for number in (1, 2):
        (reports / f"BraTS2021_0000{number}.txt").write_text("Left frontal mass with marked oedema.")
    model = train("2021", "nnUNetTrainerUMCF", folds=(0, 1), reports=["--reports", reports])
    images, output = tmp_path / "input", tmp_path / "output"
    umcf("predict", "-m", model, "-i", images, "-o", tmp_path / "plain")
    plain = {path.name: load(path) for path in (tmp_path / "plain").glob("*.nii.gz")}
    enhancing = sorted(int(np.sum(mask == 3)) for mask in plain.values())
    assert 0 < enhancing[0] < enhancing[1]
    attach_rules(Rules(et_total_mm3=enhancing[1]), EDITIONS["2021"], model)
    for gone in ("encoder", "raw", "preprocessed"):
        shutil.rmtree(tmp_path / gone)
    before = contents(images), contents(model)
    for path in (images, *images.rglob("*")):
        path.chmod(0o555)
    recipe = (Path(__file__).parents[2] / "Dockerfile").read_text()
    places = {"umcf": shutil.which("umcf", path=SCRIPTS), "/model": model, "/input": images, "/output": output}
    command = [places.get(word, word) for word in json.loads(re.search("^CMD (.*)", recipe, re.M)[1])]
    environment = dict(pair.split("=") for pair in re.search("^ENV (.*)", recipe, re.M)[1].split())
    environment |= {name: os.environ[name] for name in ("PYTHONPATH", "OMP_NUM_THREADS") if name in os.environ}

    done = subprocess.run(command, env={**environment, "HOME": str(tmp_path / "home")}, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert (contents(images), contents(model)) == before and not (tmp_path / "home").exists()
    assert sorted(os.listdir(output)) == ["BraTS2021_00003.nii.gz", "BraTS2021_00004.nii.gz"]
    for name, mask in plain.items():
        expected = np.where(mask == 3, 4 if np.sum(mask == 3) == enhancing[1] else 1, mask)
        np.testing.assert_array_equal(load(output / name), expected)


def test_a_submission_finishes_the_sound_cases_and_overwrites_nothing(tmp_path, train, capsys):
    command = ["predict", "-m", train("2024-gli"), "-i", tmp_path / "input", "-o", tmp_path / "out", "--submission"]
    next(tmp_path.glob("input/*3-100/*t2w*")).unlink()
    refusals = {
        "are not named like those of BraTS 2023": ["--edition", 2023],
        "neither save probabilities": ["--save-probabilities"],
        "00003-100: no T2": [],
        "nothing is overwritten": [],
    }
    for cause, options in refusals.items():
        umcf(*command, *options, status=1)
        assert cause in capsys.readouterr().err
    assert os.listdir(tmp_path / "out") == ["BraTS-GLI-00004-100.nii.gz"]
