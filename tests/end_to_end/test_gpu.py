"""Training and prediction on a real GPU, against float32 on the CPU."""

import numpy as np
import pytest
import torch
from torch import distributed

from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.training.optimizers import OPTIMIZERS
from tests.end_to_end.test_training import TRAINERS, train_until

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CPU, GPU = torch.device("cpu"), torch.device("cuda")
SMALL = ["transformer_width=48", "transformer_depth=4", "transformer_heads=2"]


@pytest.fixture(autouse=True)
def eager_with_one_worker(monkeypatch):
    monkeypatch.setenv("nnUNet_compile", "false")
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")


def probabilities(lab, model, device, **options):
    predictor = load_predictor(model, [0], device=device.type, **options)
    return np.stack([found for _, found in predictor.predict_from_files(str(lab.images), None, True)])


def started(lab, *settings, device=GPU):
    trainer = lab.trainer(lab.configure(lab.new_name(), *settings), device=device)
    trainer.on_train_start()
    return trainer


def flat_weights(trainer):
    return torch.cat([weight.detach().flatten() for weight in trainer.network.parameters()])


@pytest.mark.parametrize("trainer", [f"nnUNetTrainer{name}" for name in TRAINERS])
def test_every_trainer_continues_and_predicts_as_on_the_cpu(lab, trainer):
    name = lab.configure(lab.new_name(), *SMALL, "mirror=[0]", f"features={12 if 'Swin' in trainer else 4}")
    train_until(lab, name, 1, trainer, device=GPU)
    model = lab.train(name, trainer, device=GPU, continue_training=True)
    checkpoint = read_checkpoint(model / "fold_0" / "checkpoint_final.pth")
    assert (checkpoint["umcf_step"], checkpoint["umcf_skipped_steps"]) == (4, 0)
    found, expected = (probabilities(lab, model, device, exact=True) for device in (GPU, CPU))
    assert np.abs(found - expected).mean() < 0.003


@pytest.mark.parametrize("options", [{}, {"fast": True}], ids=["default", "fast"])
def test_the_two_looks_are_those_of_the_cpu(lab, options):
    model = lab.train(lab.configure(lab.new_name(), "iterations_per_epoch=20", one_tile=False), device=GPU)
    found, expected = (probabilities(lab, model, device, **options) for device in (GPU, CPU))
    assert np.abs(found - expected).mean() < 0.003


@pytest.mark.parametrize(("first", "then"), [(GPU, CPU), (CPU, GPU)], ids=["to the CPU", "to the GPU"])
def test_a_training_goes_on_on_another_device(lab, first, then):
    train_until(lab, name := lab.configure(lab.new_name()), 3, device=first)
    model = lab.train(name, device=then, continue_training=True)
    assert read_checkpoint(model / "fold_0" / "checkpoint_final.pth")["umcf_step"] == 4


@pytest.mark.parametrize("compiled", ["false", "true"], ids=["eager", "compiled"])
def test_the_loss_and_the_gradient_are_those_of_the_cpu(lab, compiled, monkeypatch):
    def step(device):
        trainer = started(lab, device=device)
        loss = trainer.train_step(next(trainer.batches(False, [0])))["loss"]
        return float(loss), torch.cat([weight.grad.flatten().cpu() for weight in trainer.network.parameters()])

    expected_loss, expected = step(CPU)
    monkeypatch.setenv("nnUNet_compile", compiled)
    loss, found = step(GPU)
    assert loss == pytest.approx(expected_loss, rel=0.01)
    assert torch.cosine_similarity(found, expected, dim=0) > 0.98


@pytest.mark.parametrize("setting", ["optimizer=muon", "optimizer=adamw", "sequence_dropout=0.4"])
def test_no_step_waits_for_the_gpu(lab, setting):
    trainer = started(lab, setting)
    trainer.train_step(next(trainer.dataloader_train))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [trainer.train_step(next(trainer.dataloader_train))["loss"] for _ in range(30)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("capability", [(8, 0), (7, 0)], ids=["bfloat16", "float16"])
def test_an_overflow_is_skipped(lab, optimizer, capability, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    trainer = started(lab, f"optimizer={optimizer}")
    before, batch = flat_weights(trainer), next(trainer.dataloader_train)
    assert trainer.train_step({**batch, "data": batch["data"] * torch.inf})["skipped"]
    assert torch.equal(flat_weights(trainer), before)
    skipped = [bool(trainer.train_step(batch)["skipped"]) for _ in range(10)]  # a scaler has to come down first
    assert not skipped[-1]
    assert flat_weights(trainer).isfinite().all() and not torch.equal(flat_weights(trainer), before)


def test_one_rank_trains_over_nccl(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    distributed.init_process_group("nccl", f"file://{tmp_path}/rendezvous", rank=0, world_size=1)
    try:
        trainer = lab.trainer(name := lab.configure(lab.new_name()), device=GPU)
        trainer.run_training()
        trainer.perform_actual_validation()
    finally:
        distributed.destroy_process_group()
    assert trainer.is_ddp
    assert (lab.model(name) / "fold_0" / "validation" / "summary.json").is_file()
