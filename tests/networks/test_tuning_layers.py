"""Each tuned layer against the stock one in float64."""

import copy
import random
import threading

import pytest
import torch
from torch import nn

from nnunetv2_umcf.networks.tuned import memory, tiles, winograd
from nnunetv2_umcf.networks.tuning import tune


def results(layer, x):
    """The output, then the gradients of the input and of each parameter."""
    x = x.detach().requires_grad_()
    out = layer(x)
    direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out.dtype)
    return [out.detach(), *torch.autograd.grad(out, [x, *layer.parameters()], direction)]


def assert_like_stock(layer, x, dtype=torch.float64, tolerance=1e-11):
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    tuned = tune(copy.deepcopy(layer)).to(dtype)
    actual, expected = results(tuned, x.to(dtype)), results(layer.double(), x.double())
    for ours, stock in zip([*actual, *tuned.buffers()], [*expected, *layer.buffers()], strict=True):
        assert ours.shape == stock.shape
        assert (ours - stock).double().norm() <= tolerance * stock.double().norm()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def small_boxes(monkeypatch):
    """Winograd's kernel for every shape, in boxes so small that tiny volumes hold many."""
    monkeypatch.setattr(winograd, "pays", lambda weight, x: True)
    monkeypatch.setattr(tiles, "_BOX_VALUES", 0)
    monkeypatch.setattr(tiles, "_FEWEST_TILES", 6)
    tiles.boxes.cache_clear()
    yield
    tiles.boxes.cache_clear()


@pytest.mark.parametrize("seed", range(16))
def test_winograd_convolution_on_random_shapes(seed, small_boxes):
    draw = random.Random(seed)
    size = [draw.choice([1, 2, 3, 4, 5, 8, 9, 14]) for _ in range(3)]
    layer = nn.Conv3d(draw.choice([1, 3, 8]), draw.choice([2, 16, 17]), 3, padding=1, bias=seed % 2 == 0)
    assert_like_stock(layer, torch.randn(draw.randint(1, 3), layer.in_channels, *size))


def test_winograd_convolution_rounds_little_in_float32():
    layer, x = nn.Conv3d(32, 32, 3, padding=1), torch.randn(1, 32, 11, 14, 17) + 1
    assert winograd.pays(layer.weight, x)
    assert_like_stock(layer, x, torch.float32, 5e-6)


def test_threads_share_the_boxes_and_leave_the_thread_count_alone(small_boxes):
    before, seen = torch.get_num_threads(), []
    torch.set_num_threads(2)
    try:
        assert_like_stock(nn.Conv3d(2, 16, 3, padding=1), torch.randn(2, 2, 9, 10, 11))
        later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        later.start()
        later.join()
        assert [torch.get_num_threads(), *seen] == [2, 2]
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv3d(16, 3, 1),
        nn.Conv3d(16, 1, 1, bias=False),
        nn.Conv3d(16, 4, 1, padding=1),
        nn.Conv3d(16, 16, 3),
        nn.Conv3d(16, 16, 3, padding="same"),
        nn.Conv3d(16, 16, 3, (1, 2, 2), 1),
        nn.Conv3d(16, 16, (1, 3, 3), padding=(0, 1, 1)),
        nn.Conv3d(16, 16, 3, padding=1, dilation=2),
        nn.Conv3d(16, 16, 3, padding=1, groups=2),
        nn.Conv3d(16, 16, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose3d(16, 5, 2, 2),
        nn.ConvTranspose3d(16, 5, (1, 2, 3), (1, 2, 3), bias=False),
        nn.ConvTranspose3d(16, 96, 2, 2),  # several slabs
        nn.ConvTranspose3d(16, 2, 2, 2, output_padding=1),
        nn.ConvTranspose3d(16, 2, 3, 2),
        nn.InstanceNorm3d(16),
        nn.InstanceNorm3d(16, affine=True, eps=0.1),
        nn.InstanceNorm3d(16, affine=True, track_running_stats=True),
        nn.BatchNorm3d(16),
        nn.BatchNorm3d(16, affine=False, momentum=None),
        nn.BatchNorm3d(16).eval(),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d], ids=["stock", "last"])
def test_layer(layer, layout):
    assert_like_stock(copy.deepcopy(layer), torch.randn(2, 16, 9, 10, 13).contiguous(memory_format=layout) + 1)


@pytest.mark.parametrize("layer", [nn.InstanceNorm3d(2, affine=True), nn.BatchNorm3d(2)], ids=str)
def test_statistics_of_a_million_voxels_stay_accurate(layer):
    x = (torch.randn(1, 2, 100, 100, 100) + 3).contiguous(memory_format=torch.channels_last_3d)
    assert_like_stock(layer, x, torch.float32, 1e-5)


@pytest.mark.parametrize("layer", [nn.Conv3d(2, 3, 1), nn.ConvTranspose3d(2, 3, 2, 2), nn.InstanceNorm3d(2)], ids=str)
def test_input_without_a_batch_axis(layer):
    assert_like_stock(layer, torch.randn(2, 3, 4, 5))


def test_wrong_channel_count_gets_the_stock_message():
    with pytest.raises(RuntimeError, match="to have 16 channels, but got 15"):
        tune(nn.Conv3d(16, 16, 3, padding=1))(torch.randn(1, 15, 16, 16, 16))


def test_outputs_on_huge_pages_can_be_changed_in_place(monkeypatch):
    monkeypatch.setattr(memory, "_LARGEST_HEAP_BLOCK", 0)
    layers = nn.Conv3d(16, 16, 3, padding=1), nn.ReLU(True), nn.InstanceNorm3d(16), nn.ReLU(True)
    assert_like_stock(
        nn.Sequential(*layers, nn.ConvTranspose3d(16, 2, 2, 2), nn.ReLU(True)), torch.randn(1, 16, 8, 12, 12)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("batch", [1, 2])
def test_instance_norm_keeps_layout_and_type(batch, dtype):
    x = torch.randn(batch, 3, 4, 5, 6).to(dtype, memory_format=torch.channels_last_3d)
    out = tune(nn.InstanceNorm3d(3, affine=True))(x)
    assert (out.dtype, out.stride()) == (dtype, x.stride())


def test_direct_convolution_of_one_small_sample_in_float32():
    assert_like_stock(nn.Conv3d(4, 8, (1, 3, 3), (1, 2, 2), (0, 1, 1)), torch.randn(1, 4, 5, 6, 7), torch.float32, 1e-6)
