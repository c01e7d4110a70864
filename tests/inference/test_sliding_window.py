import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.inference.sliding_window_prediction import compute_gaussian, compute_steps_for_sliding_window

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.frame import affine
from nnunetv2_umcf.fusion.position import voxel_positions
from nnunetv2_umcf.inference.pipeline import run_pipeline
from nnunetv2_umcf.inference.sliding_window import SlidingWindow

CPU, TILE = torch.device("cpu"), (8, 12, 10)


def test_tiles_are_nnunets():
    rng = np.random.default_rng(0)
    for _ in range(300):
        tile, step = rng.integers(8, 64, 3).tolist(), rng.choice([0.3, 0.5, 0.75, 1.0])
        shape = (tile + rng.integers(0, 90, 3)).tolist()
        starts = [sorted(set(axis)) for axis in zip(*SlidingWindow(tile, step).corners(shape), strict=True)]
        assert starts == compute_steps_for_sliding_window(shape, tile, step)


@pytest.mark.parametrize("shape", [(13, 9, 21), (8, 12, 10), (5, 25, 11)])
@pytest.mark.parametrize(("mirror_axes", "gaussian"), [((0, 1, 2), True), ((1,), False)])
def test_logits_equal_nnunets(shape, mirror_axes, gaussian):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv3d(2, 3, 3, padding=1), torch.nn.InstanceNorm3d(3))
    image = torch.randn(2, *shape)
    stock = nnUNetPredictor(device=CPU, use_gaussian=gaussian, allow_tqdm=False)
    stock.network, stock.allowed_mirroring_axes = network, mirror_axes
    stock.configuration_manager = SimpleNamespace(patch_size=TILE)
    stock.label_manager = SimpleNamespace(num_segmentation_heads=3)
    found = SlidingWindow(TILE, 0.5, mirror_axes, gaussian)(lambda tiles, _: network(tiles), image, np.eye(4), CPU)
    # nnU-Net sums in half precision, in which the weights at a tile's rim have hardly a digit.
    differences = (found - stock.predict_sliding_window_return_logits(image)).abs()
    assert differences[:, 1:-1, 1:-1, 1:-1].max() < 0.01


def test_weights_are_nnunets_before_it_rounds_them():
    expected = compute_gaussian(TILE, value_scaling_factor=10, dtype=torch.float32, device=CPU).clamp_min(2**-24)
    torch.testing.assert_close(10 * SlidingWindow(TILE).weights(CPU), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("shape", [(13, 9, 21), (5, 25, 11)])
def test_each_view_gets_the_frame_of_its_own_voxels(shape):
    frame = affine(np.random.default_rng(0).normal(size=(3, 3)), [0.3, -0.2, 0.1])

    def positions(tiles, frames):
        return voxel_positions(frames, tiles.shape[2:]).mT.unflatten(2, tiles.shape[2:])

    found = SlidingWindow(TILE, 0.5, (0, 1, 2))(positions, torch.zeros(1, *shape), frame, CPU)
    np.testing.assert_allclose(
        found, np.einsum("ij,j...->i...", frame[:3], [*np.indices(shape), np.ones(shape)]), atol=1e-4
    )


def test_the_pipeline_holds_few_cases_and_finishes_the_good_ones():
    held, most, written, lock = set(), [], [], threading.Lock()

    def read(case_id):
        if case_id in ("7", "30"):
            raise UmcfError(f"Case {case_id} is bad.")
        with lock:
            held.add(case_id)
            most.append(len(held))

    def write(case_id, _):
        with lock:
            held.remove(case_id)
            written.append(case_id)

    with pytest.raises(UmcfError, match="(?s)Case 7 is bad.*Case 30 is bad"):
        run_pipeline([str(number) for number in range(100)], read, lambda *_: None, write, 2, 2)
    assert len(written) == 98
    assert max(most) <= 5
