import numpy as np
import pytest

from benchmarks.scan_changes import resampled, with_noise_outside, z_scored
from benchmarks.scans import read_cases
from nnunetv2_umcf.scans.background import clear_background
from tests.scans.heads import brain, head


def normalised(image):
    """What the network sees."""
    inside = image.any(axis=0)
    return np.array([(channel - channel[inside].mean()) / channel[inside].std() * inside for channel in image])


def scored_within(image):
    return normalised(image).astype(np.float32)


CHANGES = {
    "dust": lambda image: resampled(image, [0], 0),
    "z-scored": z_scored,
    "a negative level": lambda image: image - 1024,
    "noise": lambda image: with_noise_outside(image, np.random.default_rng(0)),
    "z-scored noise": lambda image: z_scored(with_noise_outside(image, np.random.default_rng(0))),
    "dust on a z-scored brain": lambda image: resampled(scored_within(image), [0], 0),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("channels", [1, 4])
def test_the_network_sees_the_clean_case(change, channels):
    clean = brain(channels)[:channels]
    image = CHANGES[change](clean)

    changed = clear_background(image)

    assert changed == [channel == 0 or "dust" not in change for channel in range(channels)]
    assert np.count_nonzero(image.any(axis=0) != clean.any(axis=0)) <= (20 if "noise" in change else 0)
    assert np.abs(normalised(image) - normalised(clean)).mean() < (0.003 if "noise" in change else 1e-5)
    assert not any(clear_background(image))


@pytest.mark.parametrize("channels", [[2], [0, 1, 2, 3]])
@pytest.mark.parametrize("stored", [lambda x: x, np.rint, lambda x: np.rint(x).clip(0)], ids=["f4", "i2", "u2"])
def test_ringing_is_removed_and_the_brain_is_kept(channels, stored):
    inside = brain().any(axis=0)
    ringing = stored(resampled(brain(), channels, 0.3))
    image = ringing.copy()

    assert np.flatnonzero(clear_background(image)).tolist() == channels

    assert np.count_nonzero(ringing.any(axis=0)) > 1.15 * inside.sum()
    assert np.count_nonzero(image.any(axis=0)) < 1.1 * inside.sum()
    assert np.mean(image[:, inside] == ringing[:, inside]) > 0.995


@pytest.mark.parametrize(
    "draw",
    [
        brain,
        lambda: scored_within(brain()),
        lambda: brain()[:, 8:40, 8:48, 8:42],
        lambda: brain()[:, :24, :28, :25],
        head,
        lambda: head(air=0.03),
        lambda: np.pad(head(air=0.03), [(0, 0), *[(12, 12)] * 3]),
        lambda: np.random.default_rng(0).normal(100, 20, (2, 9, 1, 30)),
    ],
    ids=["clean", "z-scored brain", "cropped", "in a corner", "head", "in air", "padded", "no background"],
)
def test_other_scans_are_left_as_they_are(draw):
    image = draw()
    assert not any(clear_background(image))
    np.testing.assert_array_equal(image, draw())


def test_published_cases_are_left_as_they_are(real_data):
    """Some have a soft edge, which must not be taken for ringing."""
    for case_id, image, _ in read_cases(real_data / "brats2020_2mm/train"):
        assert not any(clear_background(image)), case_id
