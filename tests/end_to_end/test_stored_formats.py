"""What each release stored still opens, and means what it meant.

A folder in tests/stored has what that release wrote for the phantoms of `lab`: plans, rules, and the layouts of a prior
cache and of a checkpoint after step 4 of 6. expected.json has the logits and the remaining losses that the release's
own code got from the files that `write_release` makes of it. Never write one again.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint

from nnunetv2_umcf.brats.labels import recorded_edition
from nnunetv2_umcf.brats.postprocess import Rules, load_rules
from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.inference.text import stack_priors
from nnunetv2_umcf.model.settings import Settings
from tests.stored_files import write_release
from text_priors import CACHE_NAME, Phrase, load_priors

CASE = "BraTS20_Training_001"
RELEASES = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return write_release(request.param, tmp_path / "release")


def expected(release, name):
    return json.loads((release / "expected.json").read_text())[name]


@pytest.fixture
def stored_trainer(lab, release, tmp_path, monkeypatch):
    """Makes trainers on a cluster node that holds the release's files and the preprocessed phantoms."""
    preprocessed = shutil.copytree(lab.preprocessed, tmp_path / "preprocessed" / lab.raw.name)
    (preprocessed / "text_priors.json").unlink()
    shutil.copytree(release / "preprocessed", preprocessed, dirs_exist_ok=True)
    shutil.copytree(release / "model", tmp_path / "results" / lab.raw.name / lab.model("stored").name)
    monkeypatch.delenv("nnUNet_raw")
    for name in ("preprocessed", "results"):
        monkeypatch.setenv(f"nnUNet_{name}", str(tmp_path / name))

    def make(fold, continuing):
        trainer = get_trainer_from_args(
            lab.raw.name, "stored", fold, "nnUNetTrainerUMCF", continue_training=continuing, device=torch.device("cpu")
        )
        maybe_load_checkpoint(trainer, continuing, validation_only=False)
        trainer.on_train_start()
        return trainer

    return make


def test_the_model_and_the_cache_give_the_releases_logits(release):
    prior = load_priors(release / "preprocessed" / CACHE_NAME, [CASE], None).cases[CASE]
    assert prior.phrases[1] == Phrase("midline shift", "absent", None)
    network = load_predictor(release / "model", [0], checkpoint="checkpoint_latest.pth", device="cpu").engine.network
    image = torch.arange(2 * 4 * 16**3).sin().view(2, 4, 16, 16, 16)
    with torch.no_grad():
        logits = network(image, stack_priors([prior, None], 384), torch.eye(4).repeat(2, 1, 1))
    assert logits[:, :, 5, 9, ::5].flatten().tolist() == pytest.approx(expected(release, "logits"), abs=1e-3)


def test_a_stopped_training_goes_on_with_the_releases_losses(release, stored_trainer):
    trainer = stored_trainer(0, continuing=True)
    losses = []
    trainer.on_train_epoch_end = lambda outputs: losses.extend(output["loss"] for output in outputs) or sys.exit()
    with pytest.raises(SystemExit):
        trainer.run_training()
    assert losses == pytest.approx(expected(release, "losses"), abs=1e-3)


def test_a_further_fold_gets_the_settings_of_the_first_and_joins_its_ensemble(release, stored_trainer):
    first = stored_trainer(0, continuing=True).settings
    second = stored_trainer(1, continuing=False)
    assert second.settings == first
    second.save_checkpoint(Path(second.output_folder, "checkpoint_latest.pth"))
    ensemble = load_predictor(Path(second.output_folder_base), checkpoint="checkpoint_latest.pth", device="cpu")
    assert len(ensemble.engine.folds) == 2


def test_training_the_only_fold_anew_takes_todays_defaults(release, stored_trainer):
    given = {"epochs": 2, "iterations_per_epoch": 3, "validation_iterations": 1, "d": 8}
    assert stored_trainer(0, continuing=False).settings == Settings(**given)


def test_the_dataset_and_the_rules_are_read(release):
    edition = recorded_edition(json.loads((release / "model" / "dataset.json").read_text()))
    assert edition.key == "2020"
    assert load_rules(release / "model") == (Rules(10, 25, 50, 200), edition)
