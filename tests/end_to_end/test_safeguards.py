"""Fine-tuning, leaks between training and validation, and life on a cluster."""

import json
import os
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from nnunetv2.run.run_training import maybe_load_checkpoint

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.training.trainer import Trainer

BASELINE = "nnUNetTrainerUMCF_baseline"


@contextmanager
def edited(path, change):
    original = path.read_bytes()
    try:
        path.write_text(json.dumps(change(json.loads(original))))
        yield
    finally:
        path.write_bytes(original)


def final(model):
    return model / "fold_0" / "checkpoint_final.pth"


def test_a_warm_start_keeps_the_trained_fusion(lab, model):
    warm = lab.trainer(lab.configure("tuning", f"warm_start={model}"))
    warm.on_train_start()
    torch.testing.assert_close(dict(warm.network.state_dict()), dict(read_checkpoint(final(model))["network_weights"]))


def test_a_warm_start_works_across_region_counts(lab, model, capsys):
    def four_regions(description):
        labels = {**description["labels"], "necrosis": [1]}
        return {**description, "labels": labels, "regions_class_order": [2, 1, 3, 1]}

    with edited(lab.preprocessed / "dataset.json", four_regions):
        warm = lab.trainer(lab.configure("regions", f"warm_start={model}"))
        warm.on_train_start()
    trained, weights = read_checkpoint(final(model))["network_weights"], warm.network.state_dict()
    anew = {name for name in weights if not torch.equal(weights[name], trained[name])}
    assert anew == {name for name in weights if "seg_layers" in name or "fusion.head" in name}
    assert "another number of regions" in capsys.readouterr().out


@pytest.mark.parametrize("trainer", ["nnUNetTrainerUMCF", BASELINE])
def test_pretrained_weights_take_all_but_the_outputs(lab, model, trainer):
    taking = lab.trainer(lab.configure("pretrained"), trainer)
    maybe_load_checkpoint(taking, False, False, str(final(model)))
    trained, weights = read_checkpoint(final(model))["network_weights"], taking.network.state_dict()
    anew = {name for name in weights if not torch.equal(weights[name], trained[name])}
    assert anew == {name for name in weights if "seg_layers" in name}


def test_pretrained_weights_of_another_network_name_the_cause(lab, model):
    taking = lab.trainer(lab.configure("unlike", "features=4"), "nnUNetTrainer3DUNet")
    with pytest.raises(UmcfError, match="another network.*warm_start"):
        maybe_load_checkpoint(taking, False, False, str(final(model)))


@pytest.mark.parametrize("options", [{"continue_training": True}, {"only_run_validation": True}, {}], ids=str)
def test_a_changed_split_never_validates_on_training_cases(lab, finished, options):
    name, folder = finished
    name = name if options else lab.configure("resplit", f"warm_start={folder}")
    with (
        edited(lab.preprocessed / "splits_final.json", lambda splits: splits[::-1]),
        pytest.raises(UmcfError, match="has seen validation cases of this fold"),
    ):
        lab.train(name, **options)


def test_a_copy_of_the_dataset_under_another_number_is_recognised(lab, model, tmp_path, monkeypatch):
    name = lab.configure("renumbered", f"warm_start={final(model)}")
    copy = shutil.copytree(lab.preprocessed, tmp_path / "Dataset002_Other")
    plans = json.loads((copy / "nnUNetPlans.json").read_text())
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path))
    trainer = lab.instance(Trainer, name, fold=1, plans={**plans, "dataset_name": copy.name})
    with pytest.raises(UmcfError, match="has seen validation cases of this fold"):
        trainer.on_train_start()


def test_a_changed_report_is_named_on_continuing(lab, finished, capsys):
    trainer = lab.trainer(finished[0], continuing=True)
    case_id = next(name for name in trainer.do_split()[0] if (lab.raw / "imagesTr" / f"{name}.txt").exists())
    report = lab.raw / "imagesTr" / f"{case_id}.txt"
    original = report.read_text()
    try:
        report.write_text("Cystic mass in the cerebellum.")
        maybe_load_checkpoint(trainer, True, False)
    finally:
        report.write_text(original)
    assert f"since that checkpoint, other reports: {case_id}" in capsys.readouterr().out


def test_lost_splits_are_made_again_by_patient(lab, model):
    def pairs(description):
        return {**description, "umcf_patient": "_00(?=[12])|_00[345]"}  # 001 and 002 are one patient

    path = lab.preprocessed / "splits_final.json"
    with edited(path, list), edited(lab.raw / "dataset.json", pairs):
        path.unlink()
        lab.trainer(lab.configure("lost"), BASELINE).initialize()
        assert ["BraTS20_Training_001", "BraTS20_Training_002"] in [
            fold["val"] for fold in json.loads(path.read_text())
        ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": {"background": 0, "a": 1, "b": 2, "c": 4}}, "without a gap"),
        ({"regions_class_order": [1, 2, 3]}, "would write label"),
    ],
)
def test_labels_that_would_be_written_wrongly_are_refused_before_the_first_step(lab, change, message):
    with edited(lab.preprocessed / "dataset.json", lambda old: old | change), pytest.raises(UmcfError, match=message):
        lab.trainer(lab.configure("labels"), BASELINE).initialize()


def test_a_second_start_of_a_running_fold_is_refused_and_moves_nothing(lab, finished):
    name, folder = finished
    running = lab.trainer(name, continuing=True)
    with running.folder.in_use(), pytest.raises(UmcfError, match="Another process is training"):
        lab.train(name)
    assert final(folder).exists() and not (folder / "previous").exists()


def test_training_again_leaves_the_live_wandb_run_in_place(lab, finished):
    trainer = lab.trainer(finished[0])
    (live := Path(trainer.output_folder, "wandb")).mkdir()
    trainer.on_train_start()
    assert live.is_dir() and (finished[1] / "previous").is_dir()


def test_a_signal_after_the_last_step_is_obeyed(lab, monkeypatch):
    trainer = lab.trainer(lab.configure("late", "epochs=1"), BASELINE)
    trainer.on_validation_epoch_start = lambda: os.kill(os.getpid(), signal.SIGUSR1)
    with pytest.raises(SystemExit) as stopped:
        trainer.run_training()
    assert stopped.value.code == 128 + signal.SIGUSR1
    assert Path(trainer.output_folder, "checkpoint_final.pth").exists()


PARENT = """
import multiprocessing, signal, sys, time
from pathlib import Path

def rank(ready):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    ready.set()
    signal.sigwait([signal.SIGUSR1])
    time.sleep(0.3)
    Path("saved").touch()

ready = multiprocessing.Event()
multiprocessing.get_context("fork").Process(target=rank, args=[ready], daemon=True).start()
ready.wait()
print(flush=True)
time.sleep(60)
"""


def test_the_parent_of_several_gpus_passes_a_signal_on_and_waits(tmp_path):
    (tmp_path / "nnUNetv2_train").write_text(PARENT)
    command = [sys.executable, "nnUNetv2_train", "-num_gpus", "2"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.send_signal(signal.SIGUSR1)
        assert parent.wait(20) == -signal.SIGUSR1
    assert (tmp_path / "saved").exists()


def test_a_damaged_b2nd_is_named_with_its_remedy(lab):
    path = lab.preprocessed / "nnUNetPlans_3d_fullres" / "BraTS20_Training_003.b2nd"
    original = path.read_bytes()
    try:
        path.write_bytes(original[: len(original) // 2])
        with pytest.raises(UmcfError, match="003.b2nd.*damaged.*nnUNetv2_preprocess"):
            lab.train(lab.configure("b2nd"), BASELINE)
    finally:
        path.write_bytes(original)


def test_no_deprecation_warning_comes_from_our_code(lab, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lab.predict(lab.train(lab.configure("quiet", "epochs=1")), lab.images, tmp_path)
    ours = [
        warning
        for warning in caught
        if Path(warning.filename).is_relative_to(Path(sys.modules["nnunetv2_umcf"].__file__).parent)
    ]
    assert [str(warning.message) for warning in ours] == []


def test_importing_and_using_our_networks_changes_nothing_process_wide():
    code = """
import ctypes, gc, signal, sys, torch
def state():
    backends = torch.backends.cudnn.benchmark, torch.backends.mkldnn.enabled, torch.get_float32_matmul_precision()
    return backends, torch.get_num_threads(), gc.isenabled(), sys.excepthook, signal.getsignal(signal.SIGTERM)
torch.set_num_threads(2)
before = state()
from nnunetv2_umcf import rehearsal
ctypes.CDLL = None  # as for mallopt
network = rehearsal.umcf_unet((16, 32))
network(torch.randn(1, 4, 32, 32, 32), rehearsal.made_up_reports([0]), torch.eye(4)[None]).logits[0].sum().backward()
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
