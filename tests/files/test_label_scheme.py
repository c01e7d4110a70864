from itertools import product

import numpy as np
import pytest
from nnunetv2.utilities.label_handling.label_handling import LabelManager

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.label_scheme import check_label_scheme, require_declared

REGIONS = {"background": 0, "whole": [1, 2, 3], "core": [1, 3], "enhancing": 3}


@pytest.mark.parametrize(
    "description",
    [
        {"labels": {"background": 0, "b": 2, "a": [1], "ignore": 3}},
        {"labels": {"background": 0, "whole": [1, 2, 4], "enhancing": [4]}, "regions_class_order": [2, 4]},
        {"labels": {"background": 0, "both": [1, 2], "a": 1, "b": 2}, "regions_class_order": [2, 1, 2]},
    ],
)
def test_sound_schemes_pass(description):
    assert check_label_scheme(description) is None


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ({"labels": {"background": 0, "a": 1, "b": 2, "c": 4}}, "Change 4 to 3"),
        ({"labels": {"background": 0, "a": 255}}, "Change 255 to 1"),
        ({"labels": REGIONS, "regions_class_order": [1, 2, 3]}, r'"regions_class_order": \[2, 1, 3\]'),
        ({"labels": REGIONS}, "one label for each"),
        ({"labels": dict(reversed(REGIONS.items())), "regions_class_order": [3, 1, 2]}, "List each region before"),
    ],
)
def test_schemes_that_write_wrong_labels_are_refused(description, words):
    with pytest.raises(UmcfError, match=words):
        check_label_scheme(description)


def test_an_order_passes_exactly_if_nnunet_gives_back_the_mask():
    mask = np.arange(4)
    perfect = np.array([np.isin(mask, values) for values in list(REGIONS.values())[1:]], float)
    for order in map(list, product(range(5), repeat=3)):
        description = {"labels": REGIONS, "regions_class_order": order}
        if np.array_equal(LabelManager(REGIONS, order).convert_probabilities_to_segmentation(perfect), mask):
            check_label_scheme(description)
        else:
            with pytest.raises(UmcfError):
                check_label_scheme(description)


def test_a_mask_may_hold_only_declared_labels():
    description = {"labels": {"background": 0, "a": 1, "ignore": 2}}
    require_declared(np.arange(3), description, "a.nii")
    with pytest.raises(UmcfError, match=r"a.nii holds the labels \[3\]"):
        require_declared(np.arange(4), description, "a.nii")
