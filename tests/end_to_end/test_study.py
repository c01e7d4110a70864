"""`umcf study`, with two steps for each model."""

import csv
import shlex

import nibabel as nib
import pytest

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.demo.phantoms import write_phantoms
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.study.design import Study
from nnunetv2_umcf.study.models import MODELS


@pytest.fixture
def study(lab, tmp_path, capsys, monkeypatch):
    """Runs the command, and returns its exit code and what it printed."""
    monkeypatch.setenv("nnUNet_n_proc_DA", "0")
    lab.configure("studied", "epochs=1")

    def run(*options):
        capsys.readouterr()
        code = main(["study", "1", "--out", str(tmp_path / "the study"), "--device", "cpu", *map(str, options)])
        return code, *capsys.readouterr()

    return run


def scores(folder):
    with (folder / "scores.csv").open() as file:
        return list(csv.DictReader(file))


def test_listed_commands_are_run_and_collected_by_group(lab, study, tmp_path):
    folder, plans = tmp_path / "the study", (lab.preprocessed / "nnUNetPlans.json").read_bytes()
    write_phantoms(tmp_path / "abroad", tmp_path / "unused", [8], ["RAS"])
    design = ["-c", "studied", "--disable-tta", "--test", "home", lab.images, "--test", "abroad", tmp_path / "abroad"]
    _, listed, _ = study(*design, "--models", "stock", "UMCF", "--list")
    stock, umcf = (shlex.split(line)[1:] for line in listed.splitlines())

    assert main(umcf) == 0
    code, _, error = study("--collect")
    assert (code, "stock-seed0" in error) == (1, True)
    assert shlex.split(study("--list")[1])[1:] == stock
    assert main(stock) == 0
    code, tables, _ = study(*design)  # nothing is left to train
    assert code == 0
    assert all(words in tables for words in ("home (2)", "abroad (1)", "| Everything", "| The right text"))
    assert all((folder / name).stat().st_size for name in ("study.md", "study.png", "cases.png"))
    assert (lab.preprocessed / "nnUNetPlans.json").read_bytes() == plans

    begun = Study.read(folder)
    for run in begun.runs:
        checkpoint = read_checkpoint(begun.model_folder(run) / "fold_all" / "checkpoint_final.pth")
        assert (checkpoint["trainer_name"], checkpoint["current_epoch"]) == (MODELS[run.model].trainer, 1)
    case = "BraTS20_Training_008"
    mask = nib.load(folder / "runs/stock-seed0/masks/abroad" / f"{case}.nii.gz").get_fdata() == 3
    truth = nib.load(tmp_path / "abroad" / case / f"{case}_seg.nii.gz").get_fdata() == 4
    row = next(r for r in scores(folder) if (r["model"], r["group"], r["region"]) == ("stock", "abroad", "ET"))
    assert float(row["dice"]) == pytest.approx(2 * (mask & truth).sum() / (mask.sum() + truth.sum()), abs=1e-6)
    assert (folder / "runs/UMCF-seed0/masks_no_reports/home/reports_used.json").read_text().count("false") == 2
    assert (folder / "runs/UMCF-seed0/masks/home/reports_used.json").read_text().count("true") == 2

    code, _, error = study("--set", "epochs=3")
    assert (code, "was begun with" in error) == (1, True)


def test_cross_validation_runs_here_and_scores_only_unseen_cases(lab, study, tmp_path):
    assert (
        study(
            "-c", "studied", "--disable-tta", "--folds", 1, "--vary", "tau=0.3", "--models", "UMCF_baseline", "--list"
        )[1].count("\n")
        == 2
    )
    assert study("--models", "UMCF_baseline")[0] == 0
    held_out = lab.trainer("studied", fold=1).do_split()[1]
    assert {row["case_id"] for row in scores(tmp_path / "the study")} == set(held_out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--test", "seen", "{root}/train"], "trained on"),
        (["--test", "a", "{root}/test", "--test", "b", "{root}/test"], "scored twice"),
        (["--test", "{root}/test"], "a name of its own"),
        (["--folds", "9"], "no fold 9"),
        (["-c", "nowhere"], "no configuration nowhere"),
        (["-c", "studied", "--vary", "tua=1"], "no setting 'tua'"),
        (["--collect"], "no study"),
    ],
)
def test_a_faulty_study_is_refused_before_it_leaves_anything(lab, study, tmp_path, options, cause):
    before = set(lab.preprocessed.glob("study-*"))
    code, _, error = study(*(option.format(root=lab.root) for option in options))
    assert (code, cause in error) == (1, True), error
    assert not (tmp_path / "the study").exists()
    assert set(lab.preprocessed.glob("study-*")) == before
