"""What can be known of the CUDA path on a machine without a GPU. Speed, cuDNN and NCCL cannot."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from nnunetv2_umcf import rehearsal
from nnunetv2_umcf.inference import tile_batches
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.networks.classic_unet import ClassicUNet
from nnunetv2_umcf.networks.precision import half_precision, mixed_precision
from nnunetv2_umcf.training import intensity
from nnunetv2_umcf.training.descent import Descent
from nnunetv2_umcf.training.incomplete import IncompleteCopies
from nnunetv2_umcf.training.optimizers import OPTIMIZERS

CUDA, META = torch.device("cuda", 0), torch.device("meta")
PATCH, FEATURES = rehearsal.PLANS["brats"]
needs_cuda_build = pytest.mark.skipif(not torch.version.cuda, reason="fake CUDA tensors need torch's CUDA build")


@pytest.fixture
def fake_gpu(monkeypatch, request):
    """Its tensors have no values, so reading one on the host fails, as does mixing it with a CPU's."""
    capability = getattr(request, "param", (8, 0))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr(intensity, "_normal", lambda shape, device, _: torch.empty(shape, device=device))
    monkeypatch.setattr(intensity, "CHANGES", [(change, 1, 1) for change, *_ in intensity.CHANGES])
    monkeypatch.setattr(FakeTensorMode, "avoid_device_init", True)
    return FakeTensorMode(allow_non_fake_inputs=True)


def on_fake_gpu(fake_gpu):
    with META:
        network = rehearsal.umcf_unet(FEATURES).requires_grad_(False)
    with fake_gpu:
        weights = {name: torch.empty(weight.shape, device=CUDA) for name, weight in network.state_dict().items()}
    network.load_state_dict(weights, assign=True)
    return network


@needs_cuda_build
@pytest.mark.parametrize(
    ("fake_gpu", "dtype"), [((8, 0), torch.bfloat16), ((7, 0), torch.float16)], indirect=["fake_gpu"]
)
def test_a_full_size_batch_and_its_loss_stay_on_the_gpu_and_wait_for_nothing(fake_gpu, dtype):
    stage = rehearsal.Rehearsal("brats", CUDA)
    warped = next(raw for step in range(99) if (raw := stage.sampler[step]).crops[0].sampling is not None)
    warped = tree_map_only(torch.Tensor, fake_gpu.from_tensor, warped)
    network, seen = on_fake_gpu(fake_gpu), []
    with fake_gpu, torch.no_grad():
        network.decoder.register_forward_hook(lambda _, __, logits: seen.append(logits[0].dtype))
        loss = stage.loss_of(network, stage.finisher(CUDA)(warped))
        with pytest.raises(Exception, match="_local_scalar_dense"):  # what a wait would have raised
            loss.item()
    assert (loss.device.type, loss.dtype, seen) == ("cuda", torch.float32, [dtype])


@needs_cuda_build
def test_the_sliding_window_stays_on_the_gpu_and_waits_for_nothing(fake_gpu):
    network, text = on_fake_gpu(fake_gpu).eval(), rehearsal.made_up_reports([0])
    with fake_gpu:
        text = tree_map_only(torch.Tensor, fake_gpu.from_tensor, text).to(CUDA)
        network.decoder.deep_supervision = False
        forward = mixed_precision(CUDA)(lambda tiles, frames: network(tiles, text.expand(len(tiles)), frames))
        window = SlidingWindow(PATCH, mirror_axes=(0, 2), batch_size=8)
        logits = window(forward, torch.empty(4, 120, 170, 128, device=CUDA), np.eye(4), CUDA)
    assert (logits.device.type, logits.shape) == ("cuda", (3, 120, 170, 128))


def test_a_full_size_step_reaches_every_weight_without_reading_a_value(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # which knows no meta device
    stage = rehearsal.Rehearsal("brats", META)
    with META:
        network = rehearsal.umcf_unet(FEATURES)
    batch = stage.finisher(META)(stage.sampler[0]._replace(intensity_seeds=[]))
    logits, *head = network(batch["data"], *batch["context"])
    (stage.loss(logits, batch["target"]) + stage.loss.head(*head, batch["target"])).backward()
    assert all(weight.grad is not None for weight in network.parameters())


class Largest(TorchFunctionMode):
    elements = 0

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.elements = max(self.elements, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize(
    ("build", "free_gb", "expected"),
    [
        (lambda: rehearsal.plain_unet(FEATURES, training=False), 80, 8),
        (lambda: rehearsal.plain_unet(FEATURES, training=False), 6, 2),
        (lambda: ClassicUNet(4, 3).eval(), 80, 4),
        (lambda: ClassicUNet(4, 3).eval(), 1, 1),
    ],
)
def test_tile_batches_fit_the_free_memory_and_32_bit_indices(monkeypatch, build, free_gb, expected):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_gb * 10**9, 0))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    with META:
        network = build()
        size = tile_batches.tiles_per_batch(lambda: network(torch.empty(1, 4, *PATCH)), 128**3, CUDA)
        with Largest() as largest:
            network(torch.empty(size, 4, *PATCH))
    assert size == expected
    assert largest.elements < 2**31


def test_a_batch_of_tiles_is_halved_when_memory_runs_out():
    sizes, image = [], torch.randn(2, 9, 9, 9)

    def forward(tiles, _):
        sizes.append(len(tiles))
        if len(tiles) > 2:
            raise torch.OutOfMemoryError
        return tiles

    result = SlidingWindow((6, 6, 6), batch_size=8)(forward, image, np.eye(4), rehearsal.CPU)
    assert sizes == [8, 4, 2, 2, 2, 2]
    torch.testing.assert_close(result, image)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_float16_overflow_is_skipped_and_lowers_the_scale(name):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv3d(1, 4, 3), torch.nn.BatchNorm3d(4), torch.nn.Conv3d(4, 1, 1))
    descend, scaler = Descent(network), torch.GradScaler("cpu", init_scale=16)
    optimizer, image = OPTIMIZERS[name](network, Settings()), torch.randn(2, 1, 5, 5, 5)

    def step(gain):
        before = {key: value.clone() for key, value in network.state_dict().items() if value.is_floating_point()}
        with torch.autocast("cpu", torch.float16):
            _, skipped = descend(lambda: network(gain * image).float().square().mean(), optimizer, scaler)
        unchanged = all(torch.equal(value, network.state_dict()[key]) for key, value in before.items())
        return bool(skipped), unchanged, scaler.get_scale()

    assert [step(gain) for gain in (1e6, 1, 1e6, 1)] == [
        (True, True, 8),
        (False, False, 8),
        (True, True, 4),
        (False, False, 4),
    ]
    assert all(value.isfinite().all() for value in network.state_dict().values())


@pytest.mark.parametrize("has_it", [True, False])
def test_a_cpu_computes_in_bfloat16_only_if_it_has_it_and_that_is_wanted(monkeypatch, has_it):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)
    assert half_precision(rehearsal.CPU, cpu_bfloat16=True) == (torch.bfloat16 if has_it else None)
    assert half_precision(rehearsal.CPU) is None


def test_incomplete_copies_keep_one_batch_size():
    assert [IncompleteCopies(share).sources(2) for share in (0, 0.1, 0.4, 0.5)] == [[], [1], [1], [1, 0]]


def test_the_rehearsal_runs_without_nnunet_and_simpleitk():
    code = (
        "import sys; sys.modules.update(nnunetv2=None, SimpleITK=None); from nnunetv2_umcf.rehearsal import *; "
        "PLANS['tiny'] = (16, 16, 16), (4, 8); print(*Rehearsal('tiny', CPU).run(1), sep='\\n')"
    )
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert len(lines) == 4 and lines[2] == "1 more losses are finite"
