"""One tiny dataset of phantoms, converted and preprocessed by the real code, and ways to train and predict on it."""

import itertools
import json
import shutil
from functools import partial

import pytest
import torch
from nnunetv2.experiment_planning import plan_and_preprocess_api as stock
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.run.run_training import get_trainer_from_args, run_training

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.demo.phantoms import write_phantoms
from tests.replay import shorten_nnunet
from tests.tiny_encoder import write_tiny_encoder

CPU = torch.device("cpu")
TINY = ["epochs=2", "iterations_per_epoch=2", "validation_iterations=1", "d=16", "cpu_bfloat16=false"]


class Lab:
    def __init__(self, root):
        self.root, self.numbers = root, itertools.count()
        (self.raw,) = (root / "raw").glob("Dataset001_*")
        self.preprocessed = root / "preprocessed" / self.raw.name
        self.images = self.raw / "imagesTs"

    def configure(self, name, *settings, one_tile=True):
        patch = ["patch_size=40,40,48"] if one_tile else []
        assert main(["configure", "1", name, "--preset", "phantom", "--set", *TINY, *patch, *settings]) == 0
        return name

    def new_name(self):
        """A configuration's name that no other test has."""
        return f"test{next(self.numbers)}"

    def instance(self, trainer_class, name, fold=0, plans=None):
        plans = plans or json.loads((self.preprocessed / "nnUNetPlans.json").read_text())
        return trainer_class(plans, name, fold, json.loads((self.preprocessed / "dataset.json").read_text()), CPU)

    def edit(self, name, **keys):
        path = self.preprocessed / "nnUNetPlans.json"
        plans = json.loads(path.read_text())
        plans["configurations"].setdefault(name, {}).update(keys)
        path.write_text(json.dumps(plans))

    def model(self, name, trainer="nnUNetTrainerUMCF"):
        return self.root / "results" / self.raw.name / f"{trainer}__nnUNetPlans__{name}"

    def trainer(self, name, trainer="nnUNetTrainerUMCF", fold=0, continuing=False, device=CPU):
        return get_trainer_from_args("1", name, fold, trainer, continue_training=continuing, device=device)

    def train(self, name, trainer="nnUNetTrainerUMCF", fold=0, device=CPU, **options):
        """What nnUNetv2_train runs."""
        run_training("1", name, fold, trainer, device=device, **options)
        return self.model(name, trainer)

    def stock_predictor(self, model, folds=(0,), mirror=False):
        """What nnUNetv2_predict builds."""
        predictor = nnUNetPredictor(use_mirroring=mirror, device=CPU, allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(model), folds)
        return predictor

    def predict(self, model, images, output, **options):
        self.stock_predictor(model).predict_from_files(str(images), str(output), **options)
        return output


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("raw", "preprocessed", "results"):
            (root / name).mkdir()
            patch.setenv(f"nnUNet_{name}", str(root / name))
        shorten_nnunet(partial(patch.setattr, raising=False))
        write_phantoms(root / "train", root / "reports", range(1, 6))
        write_phantoms(root / "test", root / "reports", [6, 7])
        (root / "reports" / "BraTS20_Training_002.txt").unlink()
        convert = [root / "train", "--edition", 2020, "--dataset", 1, "--reports", root / "reports"]
        assert main(["convert", *map(str, convert), "--test", str(root / "test")]) == 0
        stock.extract_fingerprints([1], num_processes=1, verbose=False)
        stock.plan_experiments([1])
        stock.preprocess([1], configurations=["3d_fullres"], num_processes=[1])
        assert main(["priors", "1", "--encoder", str(write_tiny_encoder(root / "encoder"))]) == 0
        yield Lab(root)


@pytest.fixture(scope="package")
def model(lab):
    return lab.train(lab.configure("shared", "iterations_per_epoch=8", "learning_rate=0.02"))


@pytest.fixture
def images(lab, tmp_path):
    """The two test cases with their reports, to be changed at will."""
    return shutil.copytree(lab.images, tmp_path / "images")


@pytest.fixture
def finished(lab, model):
    """The name of a configuration whose fold 0 is trained, and the model's folder."""
    name = lab.configure(lab.new_name(), "iterations_per_epoch=8", "learning_rate=0.02")
    folder = shutil.copytree(model, lab.model(name))
    plans = json.loads((folder / "plans.json").read_text())
    plans["configurations"][name] = plans["configurations"]["shared"]
    (folder / "plans.json").write_text(json.dumps(plans))
    return name, folder
