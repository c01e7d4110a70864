import json

import numpy as np
import pytest

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import Dataset
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.scans.survey import Survey, survey_training_cases
from tests.files.samples import save
from tests.scans.heads import NAMES, SHAPE, SPACING, brain, head


def grid(spacing=SPACING):
    return Grid(SHAPE[::-1], spacing, (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))


def test_each_faulty_case_is_named_among_the_sound_ones():
    survey = Survey(NAMES)
    for seed in range(12):
        survey.add(f"sound{seed}", brain(seed), grid())
    survey.add("background", brain() + 5, grid())
    survey.add("order", brain()[[1, 0, 2, 3]], grid())
    survey.add("same image", brain()[[0, 0, 2, 3]], grid())
    survey.add("skull", head(), grid())
    survey.add("spacing", brain(), grid((0.4, 0.4, 0.4)))

    refusals, doubts = survey.verdict()

    assert not doubts
    for refusal, cause in zip(refusals, ["background", "order", "same image", "skull", "spacing"], strict=True):
        assert refusal.startswith(f"Case {cause}: ") and refusal.count(cause) > 1
    assert tuple(map(len, survey.verdict(trust=True))) == (0, 5)


def test_a_large_dataset_shares_one_profile():
    survey = Survey(NAMES)
    for seed in range(4):
        survey.add(f"sound{seed}", brain(seed), grid())
    survey.cases.update({f"copy{number}": survey.cases[f"sound{number % 4}"] for number in range(110)})
    survey.add("a", brain(5)[::-1], grid())
    (refusal,), doubts = survey.verdict()
    assert refusal.startswith("Case a: Its sequences are in the wrong order") and not doubts


def test_a_raw_dataset_is_surveyed_and_its_labels_are_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("nnUNet_raw", str(tmp_path))
    dataset = Dataset("Dataset001_A")
    assert survey_training_cases(dataset).verdict() == ([], [])
    for channel in range(2):
        save(brain()[0], dataset.raw / f"imagesTr/a_000{channel}.nii")
    save(np.zeros(SHAPE, np.uint8), dataset.raw / "labelsTr/a.nii")
    description = {"channel_names": {"0": "T1", "1": "T2"}, "file_ending": ".nii", "labels": {"background": 0, "x": 1}}
    (dataset.raw / "dataset.json").write_text(json.dumps(description))
    assert "the same image" in survey_training_cases(dataset).verdict()[0][0]

    (dataset.raw / "dataset.json").write_text(json.dumps(description | {"labels": {"background": 0, "x": 2}}))
    with pytest.raises(UmcfError, match="Change 2 to 1"):
        survey_training_cases(dataset)
