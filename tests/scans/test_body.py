import numpy as np
import pytest

from nnunetv2_umcf.demo.phantoms import draw_phantom
from nnunetv2_umcf.frame import BODY_KEY, case_frame
from nnunetv2_umcf.scans.body import find_body
from tests.scans.heads import SHAPE, SPACING, brain, ellipsoid, head


def frame_of(image):
    scored = (image - image.mean(axis=(1, 2, 3), keepdims=True)) / image.std(axis=(1, 2, 3), keepdims=True)
    properties = {
        "sitk_stuff": {"direction": np.eye(3).ravel()},
        "spacing": SPACING,
        "shape_after_cropping_and_before_resampling": image.shape[1:],
        BODY_KEY: find_body(scored, np.where(image.any(axis=0), 0, -1)[None]),
    }
    return case_frame(properties, (0, 1, 2), image.shape[1:]), properties[BODY_KEY]


def ct():
    image = np.where(ellipsoid((20, 16, 22)) & ~ellipsoid((12, 8, 6), (0, 0, 9)), 40.0, -1000.0)
    image[:, 50:52] = 200  # the table
    return image[None]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["head", "one sequence", "ct"])
def test_the_frame_follows_the_body_wherever_it_lies(seed, kind):
    rng, image = np.random.default_rng(seed), {"head": head(), "one sequence": head()[:1], "ct": ct()}[kind]
    before, after = rng.integers(0, 30, (2, 3))
    placed = np.pad(image, [(0, 0), *zip(before, after, strict=True)], constant_values=image.min())
    frame, _ = frame_of(placed + rng.rayleigh(0.005 * np.ptp(image), placed.shape))

    centre = np.linalg.solve(frame, [0, 0, 0, 1])[:3]
    np.testing.assert_allclose(centre, before + (np.array(SHAPE) - 1) / 2, atol=1)
    assert 1 / np.abs(frame[:3, :3]).max() == pytest.approx(22 if kind == "ct" else 24, abs=1.5)


def test_stripped_scans_keep_the_frame_of_the_crop():
    phantom = draw_phantom(np.random.default_rng(0), "left")[0].astype(float)
    for image in (brain(), brain()[2:3], phantom, phantom[3:]):
        assert frame_of(image)[1] is None
