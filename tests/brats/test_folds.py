"""No patient is on both sides of a fold, or among both the training and the test cases."""

import json
import shutil

import numpy as np
import pytest
from nnunetv2.utilities.crossval_split import generate_crossval_split

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.brats.patients import apparent_series
from nnunetv2_umcf.brats.splits import check_splits, require_patients_apart, split_by_patient, write_missing_splits
from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from tests.files.samples import write_download

CASES = [f"BraTS20_Training_00{number}" for number in range(1, 7)]


def folds_of(dataset):
    return json.loads(dataset.splits_file.read_text())


def names_in(folder):
    return sorted(path.name.removesuffix(".nii.gz") for path in folder.iterdir())


def write_visits(folder):
    """Three patients with two scans each."""
    for patient in range(3):
        write_download(folder, numbers=[2 * patient + 1, 2 * patient + 2], case_format=f"000{patient}_2021030{{}}")
    return folder


@pytest.mark.parametrize("count", [5, 28, 369])
def test_folds_equal_nnunets_with_one_case_per_patient(count):
    cases = [f"BraTS-GLI-{number:05d}-000" for number in range(count)]
    assert split_by_patient(reversed(cases)) == generate_crossval_split(cases, seed=12345, n_splits=5)


@pytest.mark.parametrize(
    "form", ["BraTS-GLI-{:05d}-10{}", "BraTS-MEN-RT-{:04d}-{}", "{:04d}_2021030{}", "sub-{:02d}_ses-{}", "P{:03d}_{}"]
)
@pytest.mark.parametrize("seed", range(4))
def test_folds_keep_patients_together(form, seed):
    visits = np.random.default_rng(seed).integers(1, 4, 2 + 4 * seed)
    patient = {form.format(number, visit + 1): number for number, count in enumerate(visits) for visit in range(count)}
    splits = split_by_patient(patient)
    assert sorted(case for split in splits for case in split["val"]) == sorted(patient)
    for split in splits:
        assert sorted(split["train"] + split["val"]) == sorted(patient)
        assert not {patient[case] for case in split["train"]} & {patient[case] for case in split["val"]}


@pytest.mark.parametrize("form", ["case_{:03d}", "site1_{:03d}", "UCSF-PDGM-{:04d}", "BraTS-GoAT-{:05d}", "{}"])
def test_a_counter_is_not_taken_for_a_time_point(form):
    assert not apparent_series([form.format(number) for number in range(12)])


def test_names_like_time_points_need_an_answer(tmp_path, capsys):
    command = ["convert", str(write_visits(tmp_path / "src")), "--edition", "2020", "--dataset"]
    assert main([*command, "1"]) == 1
    assert "0000_20210301 and 0000_20210302 look like scans of one patient" in capsys.readouterr().err
    assert main([*command, "1", "--patient", "x(y)"]) == main([*command, "1", "--patient", "("]) == 1

    assert main([*command, "1", "--patient", "(.+)_"]) == main([*command, "2", "--patient", ".+"]) == 0

    together, apart = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("preprocessed/*/splits*")))
    assert sorted([case[:4] for case in fold["val"]] for fold in together) == [[f"000{n}"] * 2 for n in range(3)]
    assert len(apart) == 5


@pytest.mark.parametrize("lost", ["the file", "nnUNet_preprocessed", "every copy"])
def test_lost_folds_come_back_by_patient(tmp_path, lost):
    from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner

    dataset = convert(
        write_download(tmp_path / "src", numbers=range(1, 7)), "2020", 1, patient=r"[12]$|[34]$|_"
    ).dataset
    before = folds_of(dataset)
    dataset.splits_file.unlink()
    if lost == "every copy":
        (dataset.raw / "splits_final.json").unlink()
    if lost == "nnUNet_preprocessed":  # nnU-Net's planner restores them, so its own trainers get them too
        (dataset.preprocessed / "dataset_fingerprint.json").write_text("{}")
        ExperimentPlanner(dataset.name)
    else:
        assert "splits_final.json" in write_missing_splits(dataset, CASES)
    assert folds_of(dataset) == before != split_by_patient(CASES)
    assert write_missing_splits(dataset, CASES) is None


def test_faulty_folds_are_refused_without_advice_to_delete_them(tmp_path):
    dataset = convert(write_visits(tmp_path / "src"), "2020", 1, patient="(.+)_").dataset
    cases = names_in(dataset.raw / "labelsTr")
    assert check_splits(dataset, cases) == "3 folds of 6 cases"
    require_patients_apart(dataset, cases, cases)  # fold "all"
    faults = {
        "same patients": ([{"train": cases[1:], "val": cases[:1]}], cases),
        "In no fold.*added": (folds_of(dataset), [*cases, "added_20220101"]),
        "not a list of folds": ({"train": cases}, cases),
    }
    for cause, (folds, present) in faults.items():
        dataset.splits_file.write_text(json.dumps(folds))
        with pytest.raises(UmcfError, match=cause) as error:
            check_splits(dataset, present)
        assert "delet" not in str(error.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("folder", "held_out"),
    [
        *((name, True) for name in ("test", "Testing Data", "ValidationData", "hold-out", "train_test/test")),
        *((name, False) for name in ("latest", "contest", "train_val", "interval")),
    ],
)
def test_a_folder_named_for_testing_is_not_trained_on(tmp_path, folder, held_out):
    write_download(write_download(tmp_path / "src") / folder, numbers=[3])
    raw = convert(tmp_path / "src", "2020", 1).dataset.raw
    assert names_in(raw / "labelsTr") == CASES[: 2 if held_out else 3]
    assert (raw / f"labelsTs/{CASES[2]}.nii.gz").exists() == held_out


def test_a_lost_mask_under_latest_is_a_fault(tmp_path):
    write_download(write_download(tmp_path / "src") / "latest", numbers=[3], masks=False)
    with pytest.raises(UmcfError, match=f"{CASES[2]}: no mask"):
        convert(tmp_path / "src", "2020", 1)


@pytest.mark.parametrize("inside", [False, True])
def test_one_patient_in_training_and_test_is_refused(tmp_path, inside):
    source = write_download(tmp_path / "src", "2023")
    test = write_download((source if inside else tmp_path) / "test", "2023", [2], case_format="BraTS-GLI-{:05d}-001")
    with pytest.raises(UmcfError, match="BraTS-GLI-00002-000 and BraTS-GLI-00002-001"):
        convert(source, "2023", 1, test=None if inside else test)
    assert not list(tmp_path.glob("*/Dataset*"))


def listed(case, **more):
    return {"image": [f"{case}/{case}_flair.nii.gz", f"{case}/{case}_t1.nii.gz"], **more}


ONE_FOLD = [{"train": CASES[:3], "val": CASES[3:5]}]
TWO_FOLDS = [{"train": CASES[:3], "val": CASES[3:5]}, {"train": CASES[3:5], "val": CASES[:3]}]
PARTS = ["Train", "train", "training", "val", "Validation", "test"]


@pytest.mark.parametrize(
    ("name", "content", "folds"),
    [
        ("nnunet.json", TWO_FOLDS, TWO_FOLDS),
        ("lists.json", {**ONE_FOLD[0], "test": CASES[5:]}, ONE_FOLD),
        ("train.json", {"train": CASES[:5]}, generate_crossval_split(CASES[:5], seed=12345, n_splits=5)),
        ("monai.json", {"training": [listed(case, fold=int(n < 3)) for n, case in enumerate(CASES[:5])]}, TWO_FOLDS),
        ("a.csv", "case,split\n" + "\n".join(map(",".join, zip(CASES, PARTS, strict=True))), ONE_FOLD),
        ("c.tsv", "My split\n\n" + "\n \n".join(map("\t".join, zip(PARTS, CASES, strict=True))), ONE_FOLD),
        ("b.csv", "\r\n".join(f"{case};{int(n < 3)}" for n, case in enumerate(CASES[:5])), TWO_FOLDS),
    ],
)
def test_a_published_split_decides_the_folds(tmp_path, name, content, folds):
    (split := tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    dataset = convert(write_download(tmp_path / "src", numbers=range(1, 7)), "2020", 1, split=split).dataset

    assert folds_of(dataset) == folds
    assert (names_in(dataset.raw / "labelsTr"), names_in(dataset.raw / "labelsTs")) == (CASES[:5], CASES[5:])
    assert check_splits(dataset, CASES).endswith("of 5 cases; 1 held out")
    shutil.rmtree(dataset.preprocessed)
    write_missing_splits(dataset, CASES[:5])
    assert folds_of(dataset) == folds


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"train": CASES[:2], "val": CASES[1:3]}, "both sides of fold 0"),
        ({"train": CASES[:2], "test": CASES[1:3]}, "for testing and also for training"),
        ({"train": ["another_dataset_1"]}, "belongs to this download"),
        ({"cases": CASES}, "does not say which cases"),
        ([1, 2], "does not say which cases"),
        (f"case,part\n{CASES[0]},tarin\n{CASES[1]},train", "Row 2 .* has 'tarin' beside"),
        (f"{CASES[0]},train,0\n{CASES[1]},train,1", "has 3 columns"),
    ],
)
def test_a_faulty_split_is_refused(tmp_path, content, cause):
    split = tmp_path / ("split.csv" if isinstance(content, str) else "split.json")
    split.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UmcfError, match=cause):
        convert(write_download(tmp_path / "src", numbers=[1, 2, 3]), "2020", 1, split=split)
