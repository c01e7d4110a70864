import json

import numpy as np
import pytest

from nnunetv2_umcf.brats.editions import EDITIONS, THREE_LABELS
from nnunetv2_umcf.brats.postprocess import load_rules, postprocess_folder, save_rules
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.errors import UmcfError
from tests.files.samples import NNUNET_SCRIPT_JSON, load, tumour, write_masks


def row(text):
    return np.array([[list(map(int, text))]], np.uint8)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (Rules(), "2302133302212"),
        (Rules(wt_component_mm3=4), "2302133302212"),
        (Rules(wt_component_mm3=5), "0002133302212"),
        (Rules(tc_component_mm3=3), "2202133302222"),
        (Rules(et_component_mm3=3), "2102133302212"),
        (Rules(et_total_mm3=8), "2302133302212"),
        (Rules(et_total_mm3=9), "2102111102212"),
        (Rules(wt_component_mm3=5, et_total_mm3=8), "0002111102212"),
    ],
)
def test_each_rule_on_a_row_of_2_mm3_voxels(rules, expected):
    np.testing.assert_array_equal(rules.apply(row("2302133302212"), THREE_LABELS, 2), row(expected))


def test_a_folder_keeps_its_labels_and_nothing_is_overwritten(tmp_path):
    predictions = write_masks(tmp_path / "pred", {"a": tumour((1, 3, 2)), "b": tumour([])}, NNUNET_SCRIPT_JSON)
    changes = postprocess_folder(predictions, Rules(et_total_mm3=1000), EDITIONS["2020"], tmp_path / "out")

    assert changes == {"a": 8 * 9 * 7 - 6 * 7 * 5, "b": 0}
    np.testing.assert_array_equal(load(tmp_path / "out/a.nii.gz"), tumour((1, 2, 2)))
    assert json.loads((tmp_path / "out/dataset.json").read_text()) == NNUNET_SCRIPT_JSON
    with pytest.raises(UmcfError, match="nothing is overwritten"):
        postprocess_folder(predictions, Rules(), EDITIONS["2020"], predictions)


@pytest.mark.parametrize("edit", [{"format": 2}, {"et_total_mm3": -1}, {"et_total_mm3": "200"}, {"et_totl": 1}])
def test_a_rules_file_is_checked(tmp_path, edit):
    save_rules(Rules(1, 2, 3, 4), EDITIONS["2023"], path := tmp_path / "rules.json")
    assert load_rules(path) == (Rules(1, 2, 3, 4), EDITIONS["2023"])
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(UmcfError, match="does not hold rules of format 1"):
        load_rules(path)
