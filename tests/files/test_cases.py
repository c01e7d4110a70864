import pytest

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.cases import case_ids, find_cases, find_masks, try_find_cases
from nnunetv2_umcf.files.datasets import find_dataset

CHANNELS = ["T1", "T1ce", "T2", "FLAIR"]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def names(cases):
    return {case: [path.name for path in paths] for case, paths in cases.items()}


def test_nnunet_names_in_any_ending_among_other_files(tmp_path):
    touch(tmp_path, "a.1_0001.nii", "a.1_0000.NII.GZ", "b_0000.nii.gz", "b_0001.nii.gz")
    touch(tmp_path, "._b_0000.nii.gz", "b_seg.nii.gz", "x_seg.nii.gz", "b.txt", ".partial-1/c_0000.nii.gz")
    assert case_ids(tmp_path) == ["a.1", "b"]
    assert names(find_cases(tmp_path, ["CT", "PET"])) == {
        "a.1": ["a.1_0000.NII.GZ", "a.1_0001.nii"],
        "b": ["b_0000.nii.gz", "b_0001.nii.gz"],
    }


def test_a_dataset_that_is_not_nifti_keeps_its_ending(tmp_path):
    touch(tmp_path, "a_0000.nrrd", "a_0000.nii.gz")
    assert names(find_cases(tmp_path, ["CT"], ".nrrd")) == {"a": ["a_0000.nrrd"]}


def test_every_channel_fault_is_listed(tmp_path):
    layouts = {"gap": (0, 2, 3, 4), "short": (0, 1, 2), "long": range(5), "twice": range(4), "good": range(4)}
    touch(tmp_path, *(f"{case}_{n:04d}.nii.gz" for case, numbers in layouts.items() for n in numbers))
    touch(tmp_path, "twice_0002.nii", "odd_01.nii.gz")
    with pytest.raises(UmcfError, match="5 faults") as error:
        find_cases(tmp_path, CHANNELS)
    for words in ("gap lacks gap_0001 (T1ce) and has extra gap_0004", "short lacks short_0003", "long has extra"):
        assert words in str(error.value)
    assert "twice: channel 2 is stored twice" in str(error.value) and "odd_01.nii.gz" in str(error.value)


def test_complete_cases_are_returned_beside_the_faults(tmp_path):
    touch(tmp_path / "numbered", "a_0001.nii", "a_0000.nii.gz", "b_0000.nii", "odd.nii")
    cases, faults = try_find_cases(tmp_path / "numbered", ["T1", "T2"])
    assert names(cases) == {"a": ["a_0000.nii.gz", "a_0001.nii"], "b": []}
    assert len(faults) == 2 and "b lacks b_0001" in faults[0] and "odd.nii" in faults[1]
    touch(tmp_path / "brats", "a/a_t1.nii", "a/a_t2.nii", "b/b_t1.nii")
    cases, (fault,) = try_find_cases(tmp_path / "brats", ["T1", "T2"])
    assert names(cases) == {"a": ["a_t1.nii", "a_t2.nii"], "b": []} and "Case b: no T2" in fault


@pytest.mark.parametrize(("name", "content"), [("1.DCM", b""), ("study/series/IM0001", bytes(128) + b"DICM")])
def test_a_dicom_folder_is_named_with_a_converter(tmp_path, name, content):
    (touch(tmp_path, name, "notes.txt") / name).write_bytes(content)
    with pytest.raises(UmcfError, match="holds DICOM files.*dcm2niix"):
        find_cases(tmp_path, CHANNELS)


def test_no_cases_is_refused(tmp_path):
    with pytest.raises(UmcfError, match="No cases"):
        find_cases(touch(tmp_path, "._a_0000.nii.gz", "a_seg.nii.gz"), CHANNELS)
    with pytest.raises(UmcfError, match="unpack an archive"):
        find_cases(touch(tmp_path, "a.zip") / "a.zip", CHANNELS)


def test_brats_folders_follow_the_models_channel_order(tmp_path):
    touch(tmp_path, *(f"x/y/brats2021_00005/BRATS2021_00005_{s}.NII" for s in ("T1", "T1CE", "T2", "FLAIR", "SEG")))
    touch(tmp_path, *(f"BraTS-GLI-00001-000-{s}.nii.gz" for s in ("t1n", "t1c", "t2w", "t2f")))
    touch(tmp_path, *(f"mine/{s}.nii.gz" for s in ("t1", "t1_ce", "t2", "t2_flair")), "__MACOSX/z/z_t1.nii.gz")
    (tmp_path / "x/loop").symlink_to(tmp_path)
    assert names(find_cases(tmp_path, ["T2-FLAIR", "t1gd"])) == {
        "BraTS-GLI-00001-000": ["BraTS-GLI-00001-000-t2f.nii.gz", "BraTS-GLI-00001-000-t1c.nii.gz"],
        "BraTS2021_00005": ["BRATS2021_00005_FLAIR.NII", "BRATS2021_00005_T1CE.NII"],
        "mine": ["t2_flair.nii.gz", "t1_ce.nii.gz"],
    }
    with pytest.raises(UmcfError, match="not all BraTS sequences"):
        find_cases(tmp_path, ["CT"])


def test_brats_cases_that_are_incomplete_or_stored_twice(tmp_path):
    touch(tmp_path, "a/a_t1.nii", "b/b_t2.nii", "b/b_t1.nii", "fix/b/b_t1.nii.gz")
    with pytest.raises(UmcfError, match=r"(?s)Case a: no T2.*Case b: its T1 is stored twice"):
        find_cases(tmp_path, ["T1", "T2"])


def test_loose_masks_are_never_replaced_by_a_download_below_them(tmp_path):
    touch(tmp_path, "a.nii.gz", "b-seg.nii", "data/a/a_t1.nii", "data/a/a_seg.nii")
    assert find_masks(tmp_path) == {"a": tmp_path / "a.nii.gz", "b": tmp_path / "b-seg.nii"}
    assert find_masks(tmp_path / "data") == find_masks(tmp_path / "data/a") == {"a": tmp_path / "data/a/a_seg.nii"}


def test_datasets_by_number_or_name(tmp_path, monkeypatch):
    for variable in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(UmcfError, match="nnUNet_raw is not set"):
        find_dataset(5)
    monkeypatch.setenv("nnUNet_raw", str(touch(tmp_path, "Dataset005_A/x", "Dataset0050_B/x", "Dataset006_C/x")))
    monkeypatch.setenv("nnUNet_preprocessed", str(touch(tmp_path / "pre", "Dataset006_D/x")))
    assert find_dataset(5) == find_dataset("005") == find_dataset("Dataset005_A")
    assert find_dataset(5).preprocessed == tmp_path / "pre/Dataset005_A"
    with pytest.raises(UmcfError, match="Dataset006_C or Dataset006_D"):
        find_dataset(6)
    with pytest.raises(UmcfError, match="no dataset 7.*Dataset005_A"):
        find_dataset(7)
