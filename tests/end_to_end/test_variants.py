"""A researcher's subclass: each of nnU-Net's attributes and hooks takes effect, or is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation.nnUNetTrainerNoMirroring import nnUNetTrainerNoMirroring
from nnunetv2_umcf.trainers import umcf_paper_trainers
from nnunetv2_umcf.trainers.umcf_paper_trainers import nnUNetTrainerUMCF

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.networks.tuned.norm import InstanceNorm3d


@pytest.fixture
def variant(lab):
    """Makes a trainer whose subclass sets `attributes` in __init__, and has `body`."""

    def make(*settings, attributes=None, bases=(nnUNetTrainerUMCF,), **body):
        def __init__(self, plans, configuration, fold, dataset_json, device):
            nnUNetTrainerUMCF.__init__(self, plans, configuration, fold, dataset_json, device)
            for name, value in (attributes or {}).items():
                setattr(self, name, value)

        name = lab.configure(lab.new_name(), "patch_size=16", *settings, one_tile=False)
        return lab.instance(type("Mine", bases, {"__init__": __init__, **body}), name)

    return make


def started(trainer):
    trainer.on_train_start()
    return trainer


def record(trainer):
    plans = json.loads(Path(trainer.output_folder_base, "plans.json").read_text())
    return plans["configurations"][trainer.configuration_name]


def rates_of_a_run(trainer):
    rates = []
    trainer.initialize()
    trainer.optimizer.register_step_pre_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"]))
    trainer.run_training()
    return rates


@pytest.mark.parametrize("in_body", [False, True])
def test_length_rate_and_decay_are_used_and_recorded(variant, in_body, capsys):
    given = {"num_epochs": 4, "num_iterations_per_epoch": 5, "initial_lr": 0.0004, "weight_decay": 0.3}
    trainer = variant(**given) if in_body else variant(attributes=given)
    rates = rates_of_a_run(trainer)
    assert (len(rates), max(rates)) == (20, pytest.approx(0.0004))
    assert {group["weight_decay"] for group in trainer.optimizer.param_groups} == {0.3}
    assert [record(trainer)[f"umcf_{key}"] for key in ("epochs", "learning_rate", "weight_decay")] == [4, 0.0004, 0.3]
    assert "the plans give epochs=2, but the trainer sets 4, which is used" in capsys.readouterr().out


@pytest.mark.parametrize(("share", "least", "most"), [(1, 1, 1), (0, 0, 0.8)])
def test_the_foreground_share_and_the_batch_size(variant, share, least, most):
    trainer = started(variant(attributes={"oversample_foreground_percent": share, "batch_size": 3}))
    centres = [
        batch["target"][0][:, 0, 4:-4, 4:-4, 4:-4].flatten(1).any(1) for batch in trainer.batches(False, range(9))
    ]
    assert torch.stack(centres).shape == (9, 3)
    assert least <= torch.cat(centres).float().mean() <= most


def test_deep_supervision_can_be_turned_off(variant):
    trainer = started(variant(attributes={"enable_deep_supervision": False}))
    logits, _ = trainer.forward(next(trainer.dataloader_train))
    assert isinstance(logits, torch.Tensor)


def test_a_loss_of_nnunets_is_the_one_that_is_descended(variant):
    trainer = started(variant("head_weight=1e-9", "field_weight=0", _build_loss=nnUNetTrainer._build_loss))
    batch = next(trainer.dataloader_train)
    logits, loss = trainer.forward(batch)
    expected = nnUNetTrainer._build_loss(trainer)([level.float() for level in logits], batch["target"])
    assert loss.item() == pytest.approx(expected.item(), abs=5e-3)
    assert record(trainer)["umcf_model"]["replaced"] == {"_build_loss": "DeepSupervisionWrapper(DC_and_BCE_loss)"}
    assert record(trainer)["umcf_coarse_weight"] is None


def test_sgd_with_nnunets_scheduler(variant):
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.network.parameters(), 0.02, momentum=0.99, nesterov=True)
        return optimizer, PolyLRScheduler(optimizer, 0.02, self.num_epochs)

    trainer = variant(configure_optimizers=configure_optimizers)
    assert rates_of_a_run(trainer) == pytest.approx([0.02] * 2 + [0.02 * 0.5**0.9] * 2)
    assert record(trainer)["umcf_model"]["replaced"] == {"configure_optimizers": "SGD, PolyLRScheduler"}
    assert (record(trainer)["umcf_optimizer"], record(trainer)["umcf_learning_rate"]) == (None, 0.02)


@pytest.mark.parametrize(("setting", "kind"), [("muon", "Muon"), ("adamw", "AdamW"), ("sgd", "SGD")])
def test_the_optimizer_setting(variant, setting, kind):
    assert type(started(variant(f"optimizer={setting}")).optimizer).__name__ == kind


def handedness_and_tilt(trainer):
    axes = torch.cat([batch["context"].frame[:, :3, :3] for batch in trainer.batches(True, range(25))])
    return set(axes.det().sign().tolist()), bool(((axes.abs() > 1e-6).sum((1, 2)) > 3).any())


def test_flips_and_rotation_follow_the_hook_and_the_setting(variant):
    assert handedness_and_tilt(started(variant())) == ({-1, 1}, True)
    hook = {"configure_rotation_dummyDA_mirroring_and_inital_patch_size": lambda _: ((0, 0), False, None, None)}
    unflipped = [started(variant(**hook)), started(variant("mirror=false"))]
    unflipped.append(started(variant(bases=(nnUNetTrainerNoMirroring, nnUNetTrainerUMCF))))
    found = [handedness_and_tilt(trainer) for trainer in unflipped]
    assert [(len(signs), tilted) for signs, tilted in found] == [(1, False), (1, True), (1, True)]
    assert not any(trainer.inference_allowed_mirroring_axes for trainer in unflipped)


def test_a_model_without_flips_at_test_time_validates_and_predicts(variant):
    trainer = variant(attributes={"inference_allowed_mirroring_axes": None})
    trainer.run_training()
    trainer.perform_actual_validation()
    assert (
        read_checkpoint(Path(trainer.output_folder, "checkpoint_final.pth"))["inference_allowed_mirroring_axes"] is None
    )
    assert load_predictor(Path(trainer.output_folder_base)).engine.window.flips == [()]  # without the subclass


def test_the_intensity_hook_changes_training_patches_only(variant):
    trainer = started(variant(augment_intensities=lambda _, image, rng: torch.full_like(image, 7)))
    assert next(trainer.dataloader_train)["data"].max() == 7 != next(trainer.dataloader_val)["data"].max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"get_training_transforms": staticmethod(lambda *_: None)}, "patient frame. Override augment_intensities"),
        ({"bases": (nnUNetTrainerUMCF, nnUNetTrainerNoMirroring)}, "Name nnUNetTrainerNoMirroring first"),
        ({"attributes": {"num_epochs": 0}}, "epochs is 0"),
        ({"gate": "none"}, "gate is 'none'"),
        ({"on_epoch_start": lambda self: setattr(self, "initial_lr", 1)}, "Set it in __init__"),
        ({"get_dataloaders": lambda _: [iter([{"keys": ["a"], "data": torch.zeros(1)}])] * 2}, "self.batches"),
    ],
)
def test_what_cannot_work_is_refused(variant, options, message):
    with pytest.raises(UmcfError, match=message):
        variant(**options).run_training()


def test_patch_size_and_tuned_layers(variant):
    def has_tuned_layers(trainer):
        return any(isinstance(module, InstanceNorm3d) for module in trainer.network.modules())

    tuned, plain = started(variant("patch_size=16,24,32")), started(variant("tuned_layers=false"))
    assert next(tuned.dataloader_train)["data"].shape[2:] == (16, 24, 32)
    assert has_tuned_layers(tuned) and not has_tuned_layers(plain)
    assert main(["configure", "1", tuned.configuration_name, "--set", "patch_size=20"]) == 1


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs a CPU with bfloat16")
@pytest.mark.parametrize(("patch", "dtype"), [("24", torch.bfloat16), ("24,24,16", torch.float32)])
def test_a_cpu_trains_in_bfloat16_with_float32s_gradient_unless_the_bottleneck_is_too_small(variant, patch, dtype):
    gradients = []
    for wanted in ("false", "true"):
        trainer = started(variant(f"patch_size={patch}", f"cpu_bfloat16={wanted}"))
        logits, loss = trainer.forward(next(trainer.dataloader_train))
        loss.backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in trainer.network.parameters()]))
    assert logits[0].dtype == dtype
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95


def test_the_rate_follows_the_optimizer_and_presets_name_the_papers_recipe(lab):
    assert main(["configure", "1", "umcf-paper"]) == main(["configure", "1", "quick"]) == 0
    paper, quick = (lab.trainer(name).settings for name in ("umcf-paper", "quick"))
    assert (paper.optimizer, paper.learning_rate, paper.field_weight, paper.epochs) == ("adamw", 0.003, 0, 1000)
    assert (quick.optimizer, quick.learning_rate, quick.epochs) == ("muon", 0.009, 250)


ABLATIONS = {
    "noV": (("T", "S", "TS"), "uncertainty"),
    "noT": (("V", "S", "TS"), "uncertainty"),
    "noS": (("V", "T", "TS"), "uncertainty"),
    "noTS": (("V", "T", "S"), "uncertainty"),
    "noPFUG": (("V", "T", "S", "TS"), "equal"),
    "pairwise": (("V", "T", "S", "TS"), "pairwise"),
}


@pytest.mark.parametrize("name", ABLATIONS)
def test_each_ablation_computes_something_else_with_the_same_weights_also_once_stored(variant, name):
    full, ablated = (
        started(variant()),
        started(variant(bases=(getattr(umcf_paper_trainers, f"nnUNetTrainerUMCF_{name}"),))),
    )
    ablated.save_checkpoint(f"{ablated.output_folder}/checkpoint_final.pth")
    stored, batch = load_predictor(Path(ablated.output_folder_base)).engine.network, next(full.dataloader_val)
    torch.testing.assert_close(dict(full.network.state_dict()), dict(stored.state_dict()))
    whole, trained, loaded = (
        network.segment(batch["data"], *batch["context"])[1].features
        for network in (full.network, ablated.network, stored)
    )
    assert (stored.fusion.options.streams, stored.fusion.options.gate) == ABLATIONS[name]
    assert (whole - trained).abs().max() > 1e-4
    torch.testing.assert_close(loaded, trained)


@pytest.mark.parametrize(
    ("name", "parts", "encoder"),
    [
        ("UMCF_baseline", set(), "PlainConvEncoder"),
        ("UMCF_headOnly", {"head"}, "PlainConvEncoder"),
        ("UMCF_3DUNet", {"fusion"}, "Classic"),
        ("3DUNet", set(), "Classic"),
    ],
)
def test_each_control_has_its_own_network(variant, name, parts, encoder):
    network = started(variant("features=4", bases=(getattr(umcf_paper_trainers, f"nnUNetTrainer{name}"),))).network
    assert {name for name, _ in network.named_children()} == {"encoder", "decoder", *parts}
    assert (type(network.encoder).__name__ == "PlainConvEncoder") == (encoder == "PlainConvEncoder")


def overflowing(trainer, steps):
    trainer.initialize()
    trainer.network.encoder.register_forward_pre_hook(lambda _, x: x[0] * (np.inf if trainer.step in steps else 1))
    return trainer


def test_one_overflow_is_skipped_and_counted(variant, capsys):
    trainer = overflowing(variant("iterations_per_epoch=4"), [5])
    trainer.run_training()
    checkpoint = read_checkpoint(Path(trainer.output_folder, "checkpoint_final.pth"))
    assert (checkpoint["umcf_step"], checkpoint["umcf_skipped_steps"]) == (8, 1)
    assert all(tensor.isfinite().all() for tensor in checkpoint["network_weights"].values())
    assert "Step 5, on BraTS20" in capsys.readouterr().out


def test_a_persistent_overflow_stops_with_the_last_good_checkpoint(variant):
    trainer = overflowing(variant("epochs=6", "iterations_per_epoch=2"), range(3, 99))
    with pytest.raises(UmcfError, match="3 steps in a row, up to step 5"):
        trainer.run_training()
    (kept,) = Path(trainer.output_folder).glob("*.pth")
    assert all(tensor.isfinite().all() for tensor in read_checkpoint(kept)["network_weights"].values())
