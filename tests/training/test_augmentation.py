"""The frame through cropping, rotation, scaling and flips, and the intensity changes."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from batchgeneratorsv2.transforms.intensity.contrast import ContrastTransform
from batchgeneratorsv2.transforms.intensity.gamma import GammaTransform
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nnunetv2_umcf.frame import case_frame
from nnunetv2_umcf.fusion.position import voxel_positions
from nnunetv2_umcf.training import intensity
from nnunetv2_umcf.training.batches import BatchFinisher
from nnunetv2_umcf.training.incomplete import IncompleteCopies
from nnunetv2_umcf.training.loss import Targets
from nnunetv2_umcf.training.patches import PatchSampler
from nnunetv2_umcf.training.spatial import Warps, draw_warp, place_patch, read_crop, sample_patch

CPU, PATCH, SHAPE = torch.device("cpu"), (10, 12, 14), (20, 9, 24)
LABELS = Targets([[1]], exclusive=True, ignore_label=None)
PROPERTIES = {
    "sitk_stuff": {"direction": (-1, 0, 0, 0, 1, 0, 0, 0, 1)},
    "spacing": [2.0, 1.0, 1.5],
    "shape_after_cropping_and_before_resampling": SHAPE,
    "class_locations": {1: np.array([[0, 17, 4, 3]]), 2: np.empty((0, 4))},
}


@pytest.mark.parametrize("transpose", list(itertools.permutations(range(3))))
def test_frame_agrees_with_simpleitks_physical_points(transpose):
    image = sitk.Image((7, 9, 5), sitk.sitkUInt8)
    image.SetSpacing((1.0, 2.0, 3.0))
    image.SetDirection(Rotation.random(rng=sum(transpose[:2])).as_matrix().ravel().tolist())
    shape = np.array([5, 9, 7])[list(transpose)]
    properties = {
        "sitk_stuff": {"direction": image.GetDirection()},
        "spacing": [3.0, 2.0, 1.0],
        "shape_after_cropping_and_before_resampling": shape,
    }
    offset_lps = np.subtract(*(image.TransformIndexToPhysicalPoint(index) for index in [(6, 1, 3), (3, 4, 2)]))
    found = case_frame(properties, transpose, shape) @ [*np.array([3, 1, 6])[list(transpose)], 1]
    np.testing.assert_allclose(found[:3], offset_lps * [-1, -1, 1] / 9, atol=1e-9)  # the longest side is 18 mm


def sampler(**changes):
    """Over cases whose three channels hold each voxel's patient coordinates."""
    frame = torch.tensor(case_frame(PROPERTIES, (0, 1, 2), SHAPE))[None]
    image = voxel_positions(frame, SHAPE)[0].T.reshape(3, *SHAPE).float().numpy()
    labels = np.zeros((1, *SHAPE), np.int8)
    labels[:, 1:-1, 1:-1, 1:-1] = 1
    cases = SimpleNamespace(identifiers=list("abcde"), load_case=lambda _: (image, labels, None, PROPERTIES))
    arguments = {"batch_size": 2, "rank_share": range(2), "seed": (0,), "warps": Warps()}
    return PatchSampler(cases, PATCH, PROPERTIES["spacing"], (0, 1, 2), **{**arguments, **changes})


def test_the_frame_names_the_place_that_each_voxel_came_from():
    patches, finish, kinds = sampler(), BatchFinisher(PATCH, [False] * 3, None, LABELS, None, CPU), set()
    for step in range(60):
        raw = patches[step]
        batch = finish(raw._replace(intensity_seeds=[]))
        inside = batch["target"].flatten(1) == 1
        assert inside.any(1).all()
        np.testing.assert_allclose(
            batch["data"].flatten(2).mT[inside], voxel_positions(batch["context"].frame, PATCH)[inside], atol=1e-4
        )
        kinds |= {crop.flips if crop.sampling is None else "resampled" for crop in raw.crops}
    assert len(kinds) == 9  # each of the eight flips, and a warp


@pytest.mark.parametrize("seed", range(12))
def test_patches_equal_scipys_affine_transform(seed):
    rng = np.random.default_rng(seed)
    image, labels = rng.normal(size=(1, *SHAPE)).astype(np.float32), rng.integers(0, 4, (1, *SHAPE), np.int8)
    warp = Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix() * rng.uniform(0.7, 1.4) if seed % 3 else np.eye(3)
    to_case = place_patch(rng.integers(-3, 6, 3), PATCH, warp, [seed % 3])
    found_image = torch.empty(1, *PATCH)
    found_labels = sample_patch(read_crop(image, labels, to_case, PATCH), found_image)
    common = {"matrix": to_case, "output_shape": PATCH, "mode": "grid-constant"}
    np.testing.assert_allclose(found_image[0], ndimage.affine_transform(image[0], order=1, **common), atol=1e-4)
    assert np.mean(found_labels[0].numpy() == ndimage.affine_transform(labels[0], order=0, cval=-1, **common)) > 0.998


def test_warps_are_rigid_in_millimetres_and_come_at_nnunets_rates():
    rng, spacing = np.random.default_rng(0), np.array([3.0, 1.0, 2.0])
    in_mm = np.array([np.diag(spacing) @ draw_warp(rng, Warps(), spacing) @ np.diag(1 / spacing) for _ in range(2000)])
    scales = np.cbrt(np.linalg.det(in_mm))
    rotations = in_mm / scales[:, None, None]
    np.testing.assert_allclose(
        rotations @ rotations.transpose(0, 2, 1), np.broadcast_to(np.eye(3), in_mm.shape), atol=1e-9
    )
    angles = np.abs(Rotation.from_matrix(rotations).as_euler("xyz", degrees=True)).max(1)
    assert 14.5 < angles.max() <= 15
    assert np.mean(angles > 1e-6) == pytest.approx(0.2, abs=0.03)
    assert np.mean(abs(scales - 1) > 1e-6) == pytest.approx(0.2, abs=0.03)


def test_each_pass_sees_each_case_once_and_ranks_share_one_batch():
    whole, halves = sampler(), [sampler(rank_share=[rank]) for rank in range(2)]
    keys = [key for step in range(5) for key in whole[step].keys]
    assert sorted(keys[:5]) == sorted(keys[5:]) == list("abcde")
    assert torch.equal(torch.cat([half[3].context.frame for half in halves]), whole[3].context.frame)


def test_each_sample_gets_its_own_report_or_none():
    batches = [sampler(text=list, no_report_share=0.25)[step] for step in range(150)]
    pairs = [pair for batch in batches for pair in zip(batch.keys, batch.context.prior, strict=True)]
    assert all(report in (key, None) for key, report in pairs)
    assert np.mean([report is None for _, report in pairs]) == pytest.approx(0.25, abs=0.06)


class Fixed:
    def __init__(self, value):
        self.uniform = lambda *_: value


@pytest.mark.parametrize(
    ("change", "value", "stock"),
    [
        (intensity.apply_gamma, 0.85, GammaTransform(0.85, 0, False, 1, 1)),
        (intensity.apply_inverted_gamma, 1.15, GammaTransform(1.15, 1, False, 1, 1)),
        (intensity.scale_contrast, 1.2, ContrastTransform(1.2, True, False)),
    ],
)
def test_intensity_changes_equal_nnunets(change, value, stock):
    volume = torch.randn(PATCH, generator=torch.Generator().manual_seed(0))
    expected = stock(image=volume[None].clone())["image"][0]
    change(volume, Fixed(value))
    torch.testing.assert_close(volume, expected, atol=1e-4, rtol=0)


def test_blur_equals_scipys_away_from_the_border():
    volume = torch.randn(PATCH, generator=torch.Generator().manual_seed(0))
    expected = ndimage.gaussian_filter(volume.numpy(), 0.75)
    intensity.blur(volume, Fixed(0.75))
    np.testing.assert_allclose(volume[3:-3, 3:-3, 3:-3], expected[3:-3, 3:-3, 3:-3], atol=1e-5)


def test_an_empty_patch_stays_finite():
    for seed in range(40):
        image = torch.zeros(2, *PATCH)
        intensity.augment_intensities(image, np.random.default_rng(seed), 0.5)
        assert image.isfinite().all()


def test_an_incomplete_copy_is_its_original_without_some_sequences():
    def augment(image, rng):
        intensity.add_noise(image, rng)

    finish, kept = BatchFinisher(PATCH, [False] * 3, augment, LABELS, None, CPU, IncompleteCopies(0.4)), set()
    for step in range(40):
        batch = finish(sampler()[step])
        (_, original, copy), frames = batch["data"], batch["context"].frame
        present = copy.flatten(1).any(1)
        assert torch.equal(copy[present], original[present])
        assert torch.equal(frames[2], frames[1]) and torch.equal(batch["target"][2], batch["target"][1])
        kept.add(tuple(present.tolist()))
    assert kept == set(itertools.product([False, True], repeat=3)) - {(False,) * 3, (True,) * 3}
