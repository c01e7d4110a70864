"""A network that reads the answer off its input stands in, so that what is tested is where it gets to look."""

import math

import numpy as np
import pytest
import torch

from nnunetv2_umcf.fusion.position import voxel_positions
from nnunetv2_umcf.inference import two_looks
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.inference.two_looks import TwoLooks

CPU, FLIPS = torch.device("cpu"), (0, 1, 2)


def look(image, tile=(32, 32, 32), multiple=(8, 8, 8), axes=FLIPS, fast=False, glimpse=-1.0):
    """Seen whole, a lesion is only suspected. Returns the logits, the views, and their cost as a share of stock's."""
    views = []

    def forward(tiles, frames):
        views.extend(zip([tiles.shape[2:]] * len(tiles), frames, strict=True))
        return torch.where(tiles > 0, 9.0 if tiles.shape[2:] == tile else glimpse, -9.0)

    window = SlidingWindow(tile, mirror_axes=axes)
    logits = TwoLooks(window, lambda logits: logits[0].sigmoid(), multiple, fast)(forward, image, np.eye(4), CPU)
    stock = len(window.views(np.maximum(image.shape[1:], tile))) * math.prod(tile)
    return logits, views, sum(shape.numel() for shape, _ in views) / stock


def brain(lesion=(slice(5, 20), slice(22, 40), slice(8, 21))):
    """In the proportions of the BraTS plan."""
    image = torch.zeros(1, 35, 44, 35)
    image[0][lesion] = 1
    return image


def test_one_lesion_gets_every_flip_for_a_fifth_of_the_cost():
    logits, views, cost = look(brain())
    assert torch.equal(logits > 0, brain() > 0)
    assert len({tuple(frame.diagonal().tolist()) for _, frame in views[1:]}) == len(views) - 1 == 8
    assert cost <= 0.2


def test_no_lesion_costs_one_look_and_fast_costs_three():
    assert len(look(torch.zeros(1, 35, 44, 35))[1]) == 1
    assert len(look(brain(), fast=True)[1]) == 3


@pytest.mark.parametrize("seed", range(40))
def test_any_volume_is_found_whole_and_never_costs_more_than_stock(seed):
    rng = np.random.default_rng(seed)
    tile, shape = tuple((8 * rng.integers(1, 4, 3)).tolist()), rng.integers(5, 50, 3)
    image = torch.tensor(rng.random((1, *shape)) < rng.choice([0, 1e-4, 1e-2, 1.0])).float()  # specks, or all organ
    multiple, axes = [(8, 8, 8), None][seed % 2], [FLIPS, FLIPS, (1,), ()][seed // 2 % 4]
    logits, _, cost = look(image, tile, multiple, axes, fast=seed % 3 == 0, glimpse=-0.01 if axes == FLIPS else 9.0)
    assert torch.equal(logits > 0, image > 0)
    assert cost <= 1


@pytest.mark.parametrize("seed", range(10))
def test_a_large_volume_is_first_seen_in_pieces_of_bounded_size(seed, monkeypatch):
    monkeypatch.setattr(two_looks, "LARGEST_PIECE", 9000)
    rng = np.random.default_rng(seed)
    image = torch.tensor(rng.random((1, *rng.integers(20, 70, 3))) < 1e-4).float()
    logits, views, cost = look(image, (16, 16, 16), (4, 8, 16))
    assert torch.equal(logits > 0, image > 0)
    assert all(shape.numel() <= 9000 and not np.mod(shape, (4, 8, 16)).any() for shape, _ in views)
    assert cost <= 0.21


def test_a_brain_at_1_mm_is_first_seen_in_two_halves():
    _, views, _ = look(torch.zeros(1, 137, 171, 138), (128, 128, 128), (32, 32, 32))
    assert [shape for shape, _ in views] == [(160, 96, 160)] * 2


def test_every_view_gets_the_frame_of_its_own_voxels():
    def positions(tiles, frames):
        return voxel_positions(frames, tiles.shape[2:]).mT.unflatten(2, tiles.shape[2:])

    looks = TwoLooks(SlidingWindow((8, 16, 8), mirror_axes=FLIPS), lambda found: found[0] > 9, (4, 4, 4))
    found = looks(positions, torch.zeros(1, 15, 11, 21), np.eye(4), CPU)
    np.testing.assert_allclose(found, np.indices((15, 11, 21)), atol=1e-3)


def test_a_volume_that_does_not_fit_in_memory_is_first_seen_in_tiles():
    def forward(tiles, _):
        if tiles.shape[2:] != (32, 32, 32):
            raise torch.OutOfMemoryError
        return 18 * tiles - 9

    looks = TwoLooks(SlidingWindow((32, 32, 32), mirror_axes=FLIPS), lambda logits: logits[0].sigmoid(), (8, 8, 8))
    assert torch.equal(looks(forward, brain(), np.eye(4), CPU) > 0, brain() > 0)
