import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from benchmarks.scans import in_order, measured, read_cases
from nnunetv2_umcf.demo.phantoms import draw_phantom
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.scans.checker import ScanChecker, compare
from nnunetv2_umcf.scans.profile import Profile, measure_preprocessed
from tests.scans.heads import NAMES, SPACING, brain, head

PLANS = {"original_median_spacing_after_transp": [2, 2, 2], "original_median_shape_after_transp": [70, 85, 68]}


def preprocessed(image):
    inside = image.any(axis=0)
    data = np.array([(channel - channel[inside].mean()) / channel[inside].std() * inside for channel in image])
    return data, np.where(inside, 0, -1)[None]


def checker_for(images, names=NAMES, *, stripped=True):
    cases = [measure_preprocessed(*preprocessed(image), SPACING) for image in images]
    stored = json.dumps(Profile.of(cases).as_json())
    configuration = {"spacing": SPACING, "use_mask_for_norm": [stripped] * len(names)}
    return ScanChecker(PLANS, configuration, names, Profile.from_json(json.loads(stored)))


@pytest.fixture(scope="module")
def checker():
    return checker_for(map(brain, range(4)))


def check(checker, image):
    return checker.check_preprocessed(*preprocessed(image))


def test_sound_cases_pass_without_a_doubt(checker):
    assert [check(checker, brain(seed) ** power) for seed, power in [(5, 1), (6, 0.8), (7, 1.2)]] == [[]] * 3


def test_every_wrong_order_is_refused_and_named(checker):
    for order in list(permutations(range(4)))[1:]:
        with pytest.raises(UmcfError, match=f"wrong order: they look like {', '.join(NAMES[n] for n in order)}, but"):
            check(checker, brain(5)[list(order)])


def test_the_advice_restores_the_order_and_trust_makes_it_a_doubt(checker):
    (doubt,) = check(replace(checker, trust=True), brain(5)[[3, 0, 1, 2]])
    assert "rename T1ce (_0001) to T1 (_0000), T2 (_0002) to T1ce (_0001), FLAIR (_0003) to T2 (_0002), T1" in doubt


@pytest.mark.parametrize("with_profile", [True, False])
def test_a_repeated_channel_is_refused_however_it_is_scaled(checker, with_profile):
    image = brain(5)
    image[1] = 3 * image[0] ** 0.9
    with pytest.raises(UmcfError, match=r"0 \(T1\) and 1 \(T1ce\) are the same image.*--trust-inputs"):
        check(checker if with_profile else replace(checker, profile=None), image)


def test_a_shared_flat_background_is_no_repeat(checker):
    image = np.pad(brain(5), [(0, 0), *[(10, 10)] * 3]) + 5
    assert check(replace(checker, profile=None), image) == []


def test_a_model_that_was_trained_on_a_repeat_takes_one():
    assert check(checker_for([brain(seed)[[0, 0]] for seed in range(3)], ["a", "b"]), brain(5)[[0, 0]]) == []


@pytest.mark.parametrize("options", [{}, {"air": 0.03}, {"bone": 0}, {"bone": 1.5}])
def test_a_skull_is_refused(checker, options):
    with pytest.raises(UmcfError, match="skull stripping"):
        check(checker, head(5, **options))


def test_a_model_of_heads_takes_a_head_and_leaves_its_air():
    checker, image = checker_for([head(seed, 0.03) for seed in range(3)], stripped=False), head(5, 0.03)
    assert checker.clear_background(image) == [] and check(checker, image) == []


def test_only_a_model_that_normalises_within_the_mask_clears_the_background(checker):
    assert replace(checker, configuration={"use_mask_for_norm": [False] * 4}).clear_background(brain() - 1000) == []
    assert checker.clear_background(brain() - 1000) == NAMES


def test_half_a_brain_is_a_doubt(checker):
    assert "cut off" in check(checker, brain(5)[:, :24])[0]


def test_a_sequence_with_a_smaller_field_of_view_is_sound(checker):
    for channel in range(4):
        image = brain(5)
        image[channel, :20] = 0
        assert check(checker, image) == []


def test_one_channel():
    checker = checker_for([brain(seed)[:1] for seed in range(3)], ["T1"])
    assert check(checker, brain(5)[:1]) == []
    assert "unlike those of the training scans" in check(checker, brain(5)[2:3])[0]


def test_many_channels():
    def eight(seed):
        return np.concatenate([brain(seed), brain(seed)[:, ::-1, ::-1, ::-1] ** 2])

    checker = checker_for(map(eight, range(3)), list("abcdefgh"))
    assert check(checker, eight(5)) == []
    with pytest.raises(UmcfError, match="look like c, b, a, d, e, f, g, h"):
        check(checker, eight(5)[[2, 1, 0, 3, 4, 5, 6, 7]])


def test_four_demo_phantoms_know_the_others():
    images = [draw_phantom(np.random.default_rng(seed), "left")[0] for seed in range(10)]
    checker = checker_for(images[:4], stripped=False)
    assert [check(checker, image) for image in images[4:]] == [[]] * 6
    with pytest.raises(UmcfError, match="look like FLAIR, T1, T1ce, T2"):
        check(checker, images[4][[3, 0, 1, 2]])


def test_two_cases_give_no_profile_and_a_later_format_is_refused(checker):
    assert Profile.of([measured(brain(seed), 4) for seed in range(2)]) is None
    with pytest.raises(UmcfError, match="Upgrade"):
        Profile.from_json(checker.profile.as_json() | {"format": 2})


def grid(spacing, size=(240, 240, 155)):
    return Grid(size, (spacing,) * 3, (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))


def test_spacings_are_judged_from_the_header(checker):
    for sound in (grid(1), grid(0.4, (600, 600, 400)), grid(7, (30, 30, 25)), grid(2, (20, 20, 20))):
        assert checker.check_header(sound) == []
    for wrong in (grid(0.1), grid(10)):
        with pytest.raises(UmcfError, match="Correct the spacing"):
            checker.check_header(wrong)
        assert len(replace(checker, trust=True).check_header(wrong)) == 1
    for impossible in (grid(1000), grid(0.001)):
        with pytest.raises(UmcfError, match="spacing and its unit"):
            replace(checker, trust=True).check_header(impossible)


def test_real_low_grade_cases_pass_and_their_wrong_orders_do_not(real_data):
    profile = Profile.of([measured(*case[1:]) for case in read_cases(real_data / "brats2020_2mm/test")])
    for case_id, image, spacing in read_cases(real_data / "brats2020_2mm/low_grade"):
        case = measured(image, spacing)
        assert not any(found.plainly_wrong for found in compare(case, profile, NAMES, stripped=True)), case_id
        assert compare(in_order(case, (3, 0, 1, 2)), profile, NAMES, stripped=True)[-1].plainly_wrong, case_id
