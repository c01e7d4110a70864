import errno
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from nnunetv2.evaluation.evaluate_predictions import compute_metrics, load_summary_json
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.training.descent import Descent
from nnunetv2_umcf.training.trainer import Trainer
from text_priors import CACHE_NAME, load_priors

BASELINE = "nnUNetTrainerUMCF_baseline"
UMCF_VARIANTS = ["3DUNet", "noV", "noT", "noS", "noTS", "noPFUG", "pairwise", "baseline", "headOnly"]
TRAINERS = ["UMCF", *(f"UMCF_{name}" for name in UMCF_VARIANTS)]
TRAINERS += ["3DUNet", "UNETR", "ModaUNETRS", "ModaUNETRE", "SwinUNETR", "UNetPP"]


def weights_of(model, name="checkpoint_final.pth"):
    return read_checkpoint(model / "fold_0" / name)["network_weights"]


def train_until(lab, name, last_step, trainer="nnUNetTrainerUMCF", number=signal.SIGTERM, **options):
    running = lab.trainer(name, trainer, **options)

    def step_then_signal(batch):
        loss = Trainer.train_step(running, batch)
        if running.step + 1 == last_step:
            os.kill(os.getpid(), number)
        return loss

    running.train_step = step_then_signal
    with pytest.raises(SystemExit) as stopped:
        running.run_training()
    assert stopped.value.code == 128 + number


@pytest.mark.parametrize("trainer", [f"nnUNetTrainer{name}" for name in TRAINERS])
def test_every_trainer_trains_continues_validates_and_predicts(lab, trainer, tmp_path):
    sizes = ["transformer_width=48", "transformer_depth=4", "transformer_heads=2", "iterations_per_epoch=1"]
    name = lab.configure("each", *sizes, "batch_size=1", "mirror=false", f"features={12 if 'Swin' in trainer else 4}")
    train_until(lab, name, 1, trainer)
    model = lab.train(name, trainer, continue_training=True)

    checkpoint = read_checkpoint(model / "fold_0" / "checkpoint_final.pth")
    assert (checkpoint["umcf_step"], checkpoint["current_epoch"]) == (2, 2)
    optimizer = checkpoint["optimizer_state"]
    assert len(optimizer["state"]) == sum(
        len(group["params"]) for group in optimizer["param_groups"]
    )  # each had a gradient
    assert (model / "fold_0" / "validation" / "summary.json").is_file()
    assert len(list(lab.predict(model, lab.images, tmp_path).glob("*.nii.gz"))) == 2


@pytest.mark.parametrize(("last_step", "number"), [(3, signal.SIGTERM), (2, signal.SIGUSR1)])
def test_a_continued_run_has_the_rates_and_weights_of_an_unbroken_one(lab, last_step, number, monkeypatch):
    rates, step = [], Descent.__call__

    def noting_the_rate(self, loss, optimizer, scaler):
        rates.append(optimizer.param_groups[0]["lr"])
        return step(self, loss, optimizer, scaler)

    monkeypatch.setattr(Descent, "__call__", noting_the_rate)
    monkeypatch.setattr(Trainer, "perform_actual_validation", lambda *_: None)
    unbroken = lab.train(lab.configure(f"unbroken{last_step}", "epochs=4"))
    train_until(lab, lab.configure(f"broken{last_step}", "epochs=4"), last_step, number=number)
    broken = lab.train(f"broken{last_step}", continue_training=True)
    assert len(set(rates)) == 8
    assert rates[:8] == rates[8:]
    torch.testing.assert_close(weights_of(broken), weights_of(unbroken), atol=0, rtol=0)


@pytest.mark.parametrize("training", [True, False])
def test_each_case_reaches_the_network_with_its_own_report(lab, training):
    trainer = lab.trainer(lab.configure("routing", "no_report_share=0"), fold="all")
    trainer.on_train_start()
    cached, seen, keys = load_priors(lab.preprocessed / CACHE_NAME, trainer.case_ids, None).cases, [], []
    trainer.network.fusion.register_forward_pre_hook(lambda _, inputs: seen.extend(zip(*inputs[1], strict=True)))
    for batch in trainer.batches(training, range(3)):
        (trainer.train_step if training else trainer.validation_step)(batch)
        keys += batch["keys"]
    assert set(keys) - set(cached) == {"BraTS20_Training_002"}
    for key, (vectors, _, mask) in zip(keys, seen, strict=True):
        np.testing.assert_array_equal(vectors[mask], cached[key].vectors if key in cached else vectors[:0])


def test_final_validation_scores_both_ways_as_nnunet_would(lab, model, tmp_path):
    fold = lab.train("shared", only_run_validation=True, export_validation_probabilities=True) / "fold_0"
    summary = load_summary_json(fold / "validation" / "summary.json")
    (case,) = summary["metric_per_case"]
    expected = compute_metrics(case["reference_file"], case["prediction_file"], SimpleITKIO(), list(case["metrics"]))
    assert summary["mean"][1, 2, 3]["Dice"] == pytest.approx(expected["metrics"][1, 2, 3]["Dice"])

    case_id = Path(case["prediction_file"]).name.removesuffix(".nii.gz")
    for path in (lab.raw / "imagesTr").glob(f"{case_id}*"):
        shutil.copy(path, tmp_path)
    lab.stock_predictor(model, mirror=True).predict_from_files(str(tmp_path), str(tmp_path / "out"), True)
    predicted, with_report, without = (
        np.load(folder / f"{case_id}.npz")["probabilities"]
        for folder in (tmp_path / "out", fold / "validation", fold / "validation_no_reports")
    )
    np.testing.assert_allclose(with_report, predicted, atol=1e-5)
    assert np.abs(with_report - without).max() > 1e-4
    assert json.loads((fold / "reports_used.json").read_text())["BraTS20_Training_002"] is False


def test_no_report_is_written_into_the_models_folder(model):
    files = [path for path in model.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"necrosis" in path.read_bytes()] == []


def test_warm_start_gives_the_stock_models_logits(lab):
    stock = lab.trainer(lab.configure("stock"), "nnUNetTrainer")
    stock.initialize()
    stock.logger.log("mean_fg_dice", np.float32(0.5), 0)  # real checkpoints hold NumPy scalars
    stock.save_checkpoint(f"{stock.output_folder}/checkpoint_final.pth")
    warm = lab.trainer(lab.configure("warm", f"warm_start={stock.output_folder_base}"))
    warm.on_train_start()
    batch = next(warm.dataloader_train)
    with torch.no_grad():
        torch.testing.assert_close(warm.forward(batch)[0], stock.network(batch["data"]), atol=1e-3, rtol=1e-3)
    leaking = lab.configure("leak", f"warm_start={stock.output_folder}/checkpoint_final.pth")
    with pytest.raises(UmcfError, match="has seen validation cases"):
        lab.trainer(leaking, fold=1).on_train_start()


def test_umcf_trains_on_resenc_plans_with_plain_labels(lab, tmp_path):
    name, description = lab.configure("resenc"), lab.preprocessed / "dataset.json"
    network = json.loads((lab.preprocessed / "nnUNetPlans.json").read_text())["configurations"][name]["architecture"]
    network["network_class_name"] = "dynamic_network_architectures.architectures.unet.ResidualEncoderUNet"
    network["arch_kwargs"]["n_blocks_per_stage"] = network["arch_kwargs"].pop("n_conv_per_stage")
    lab.edit(name, architecture=network)
    original = description.read_text()
    try:
        description.write_text(
            json.dumps({**json.loads(original), "labels": {"background": 0, "a": 1, "b": 2, "c": 3}})
        )
        model = lab.train(name)
    finally:
        description.write_text(original)
    assert "encoder.stem.convs.0.conv.weight" in weights_of(model)
    predicted = lab.predict(model, lab.images, tmp_path, save_probabilities=True)
    np.testing.assert_allclose(np.load(next(predicted.glob("*.npz")))["probabilities"].sum(0), 1, atol=1e-5)


def test_training_again_keeps_the_finished_model(lab, finished, capsys):
    name, folder = finished
    before = (folder / "fold_0" / "checkpoint_final.pth").read_bytes()
    lab.trainer(name).on_train_start()
    (kept,) = (folder / "previous").iterdir()
    assert str(kept) in capsys.readouterr().out
    assert (kept / "fold_0" / "checkpoint_final.pth").read_bytes() == before
    assert load_predictor(kept).engine.trainer_name == "nnUNetTrainerUMCF"
    assert not list((folder / "fold_0").glob("*.pth"))


def test_continuing_passes_over_a_damaged_checkpoint(lab, finished):
    name, folder = finished
    final = folder / "fold_0" / "checkpoint_final.pth"
    final.write_bytes(final.read_bytes()[:100_000])
    with pytest.raises(UmcfError, match="checkpoint_final.pth is damaged"):
        load_predictor(folder)
    lab.train(name, continue_training=True)
    assert read_checkpoint(final)["umcf_step"] == 16


@pytest.mark.parametrize("options", [{"continue_training": True}, {"fold": 1}], ids=["continue", "fold"])
def test_new_settings_refused(lab, finished, options):
    name, folder = finished
    plans = (folder / "plans.json").read_bytes()
    lab.edit(name, umcf_tau=0.7)
    with pytest.raises(UmcfError, match=r"umcf_tau: 0\.1, not 0\.7"):
        lab.train(name, **options)
    assert (folder / "plans.json").read_bytes() == plans


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 9}, "format version 9.*up to 3"),
        ({"encoder": {"name": "b", "revision": "c", "pooling": "cls"}}, "encoder: .*'b'.*, not"),
    ],
)
def test_unlike_folds_refused(lab, finished, change, message, tmp_path):
    _, folder = finished
    other = shutil.copytree(folder / "fold_0", folder / "fold_1") / "checkpoint_final.pth"
    checkpoint = read_checkpoint(other, mapped=False)
    checkpoint["network_weights"]._metadata[""]["umcf_record"]["umcf_model"].update(change)
    torch.save(checkpoint, other)
    with pytest.raises(UmcfError, match=message):
        lab.stock_predictor(folder, (0, 1)).predict_from_files(str(lab.images), str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_checkpoint(lab, finished, monkeypatch):
    name, folder = finished
    final, trainer = folder / "fold_0" / "checkpoint_final.pth", lab.trainer(name)
    before = final.read_bytes()
    trainer.initialize()

    def no_room(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(UmcfError, match="No space left.*--c"):
        trainer.save_checkpoint(final)
    assert final.read_bytes() == before


def test_a_case_in_no_fold_is_named(lab, capsys):
    path = lab.preprocessed / "splits_final.json"
    original = path.read_text()
    splits = json.loads(original)
    dropped = splits[0]["train"].pop()
    try:
        path.write_text(json.dumps(splits))
        lab.trainer(lab.configure("splits"), BASELINE).initialize()
    finally:
        path.write_text(original)
    assert any("WARNING" in line and dropped in line for line in capsys.readouterr().out.splitlines())


def test_a_prepared_cache_is_enough_to_train(lab, monkeypatch):
    monkeypatch.delenv("nnUNet_raw")
    monkeypatch.setitem(sys.modules, "text_priors.model", None)
    lab.edit("node", inherits_from="3d_fullres", umcf_d=8)
    trainer = lab.trainer("node")
    trainer.initialize()
    assert len(trainer.reports.priors) == 4


def test_2d_and_cascade_are_refused(lab):
    lab.edit("cascade", inherits_from="3d_fullres", previous_stage="3d_fullres")
    for name in ("2d", "cascade"):
        with pytest.raises(UmcfError, match=f"{name} configuration"):
            lab.trainer(name).initialize()


def test_the_mati_preset_has_the_papers_geometry(lab):
    assert main(["configure", "1", "mati-paper", "--set", "transformer_width=48", "transformer_depth=4"]) == 0
    trainer = lab.trainer("mati-paper", "nnUNetTrainerUNETR")
    trainer.initialize()
    np.testing.assert_allclose(np.multiply(trainer.configuration_manager.spacing, 128), [38 * 4, 42 * 4, 48 * 4])
    assert trainer.preprocessed_dataset_folder.endswith("nnUNetPlans_mati-paper")
    assert (trainer.batch_size, trainer.num_iterations_per_epoch, trainer.num_epochs) == (1, 4, 100)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Runs:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"network_weights": Runs()}, tmp_path / "checkpoint.pth")
    with pytest.raises(UmcfError, match="objects other than weights"):
        read_checkpoint(tmp_path / "checkpoint.pth")
    assert not (tmp_path / "ran").exists()


RANK = """
import sys, torch
from nnunetv2.run.run_training import get_trainer_from_args
rank, folder, name, trainers = int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:]
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
for trainer_name in trainers:
    trainer = get_trainer_from_args("1", name, 0, trainer_name, device=torch.device("cpu"))
    trainer.on_train_start()
    gradients = []
    trainer.optimizer.register_step_pre_hook(
        lambda *_: gradients.append([p.grad.clone() for p in trainer.network.parameters()]))
    trainer.run_training()
    trainer.perform_actual_validation()
    torch.save(gradients, f"{folder}/{trainer_name}{rank}.pt")
"""


@pytest.mark.parametrize("no_report_share", [0.5, 1.0])
def test_two_ranks_get_the_gradients_of_one_process(lab, tmp_path, no_report_share):
    sizes = ["transformer_width=48", "transformer_depth=4", "transformer_heads=2", "features=4", "epochs=1"]
    name = lab.configure(f"ddp{no_report_share}", *sizes, f"no_report_share={no_report_share}")
    names = ["nnUNetTrainerUMCF", "nnUNetTrainerModaUNETRE"][: 2 if no_report_share < 1 else 1]
    command, environment = [sys.executable, "-c", RANK], {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*command, str(rank), tmp_path, name, *names], env=environment) for rank in range(2)]
    assert [rank.wait(300) for rank in ranks] == [0, 0]
    for trainer_name in names:
        single = lab.trainer(name, trainer_name)
        single.on_train_start()
        single.train_step(next(single.dataloader_train))
        expected = torch.cat([parameter.grad.flatten() for parameter in single.network.parameters()])
        for rank in range(2):
            found = torch.cat([part.flatten() for part in torch.load(tmp_path / f"{trainer_name}{rank}.pt")[0]])
            assert (found - expected).norm() < 1e-3 * expected.norm()


def spoil(path, change):
    image = nib.load(path)
    nib.save(nib.Nifti1Image(change(image.get_fdata(dtype=np.float32)), image.affine), path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-2000]), "003_0001.nii.gz"),
        (lambda path: path.unlink(), "003_0001"),
        (lambda path: spoil(path, np.zeros_like), "003_0001.nii.gz is 0 everywhere"),
        (lambda path: spoil(path, lambda data: np.where(data == 0, np.nan, data)), "003: its background is NaN"),
    ],
)
def test_training_refuses_raw_files_that_nnunet_preprocesses_in_silence(lab, damage, message):
    path = lab.raw / "imagesTr" / "BraTS20_Training_003_0001.nii.gz"
    original = path.read_bytes()
    try:
        damage(path)
        with pytest.raises(UmcfError, match=message):
            lab.train(lab.configure("damaged"), BASELINE)
    finally:
        path.write_bytes(original)


def test_a_compiled_network_and_loss_train_as_one_graph_each(lab, monkeypatch):
    """What a GPU does, but for the code generator."""
    graphs = []

    def count(graph, _inputs):
        graphs.append(graph)
        return graph.forward

    plain = lab.trainer(lab.configure("compiled", "fusion_iterations=1"))
    plain.on_train_start()
    monkeypatch.setattr(Trainer, "_do_i_compile", lambda _: True)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=count, fullgraph=True))
    compiled = lab.trainer("compiled")
    compiled.on_train_start()
    for batch in plain.batches(True, range(3)):
        torch.testing.assert_close(
            compiled.train_step(batch)["loss"], plain.train_step(batch)["loss"], atol=0.01, rtol=0
        )
    assert len(graphs) == 2
    compiled.save_checkpoint(Path(compiled.output_folder, "checkpoint_final.pth"))
    assert weights_of(lab.model("compiled")).keys() == plain.network.state_dict().keys()


def test_loader_workers_give_the_same_batches_and_outlive_a_signal(lab, monkeypatch):
    trainer = lab.trainer(lab.configure("workers"))
    trainer.initialize()
    expected = list(trainer.batches(True, range(5, 11)))
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")
    others = set(multiprocessing.active_children())
    with closing(trainer.batches(True, range(5, 12))) as batches:
        first = next(batches)
        (worker,) = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, signal.SIGTERM)
        for step, batch in enumerate([first, *islice(batches, 5)], 5):
            torch.testing.assert_close(batch["context"].frame, expected[step - 5]["context"].frame)
    assert not worker.is_alive()


WITH_WORKERS = """
import multiprocessing, sys, torch
from nnunetv2.run.run_training import get_trainer_from_args

def train():
    global trainer
    trainer = get_trainer_from_args("1", sys.argv[1], 0, "nnUNetTrainerUMCF_baseline", device=torch.device("cpu"))
    trainer.train_step = lambda _: sys.exit(7)
    trainer.run_training()

rank = multiprocessing.get_context("fork").Process(target=train)
rank.start()
rank.join()
assert rank.exitcode == 7
train()
"""


def test_a_training_that_is_cut_short_does_not_wait_for_its_workers(lab, monkeypatch):
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")
    assert subprocess.run([sys.executable, "-c", WITH_WORKERS, lab.configure("cut")], timeout=120).returncode == 7
