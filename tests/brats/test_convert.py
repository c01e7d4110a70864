import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.brats.editions import find_edition
from nnunetv2_umcf.errors import UmcfError
from tests.files.samples import LAYOUTS, contents, load, save, save_as, sequence, tumour, write_download


@pytest.mark.parametrize("edition", LAYOUTS)
def test_channels_and_regions_of_each_edition(tmp_path, edition):
    raw = convert(write_download(tmp_path / "src", edition, [4]), edition, 7).dataset.raw
    case, description = LAYOUTS[edition][0].format(4), json.loads((raw / "dataset.json").read_text())

    for channel in range(4):
        np.testing.assert_array_equal(load(raw / f"imagesTr/{case}_{channel:04d}.nii.gz"), sequence(40 + channel))
    mask = load(raw / f"labelsTr/{case}.nii.gz")
    expected = {"2024-gli": (2, 3, 1, 4), "2024-ped": (4, 1, 2, 3)}.get(edition, (2, 3, 1))
    np.testing.assert_array_equal(mask, tumour(expected))
    core = {"2024-gli": [1, 3], "2024-ped": [1, 2, 3]}.get(edition, [1, 3])
    assert description["labels"]["tumor core"] == core
    assert description["labels"]["whole tumor"] == ([1, 2, 3, 4] if edition == "2024-ped" else [1, 2, 3])
    # nnU-Net paints predicted regions in this order; perfect regions must give the mask back.
    painted, regions = np.zeros_like(mask), list(description["labels"].values())[1:]
    for values, label in zip(regions, description["regions_class_order"], strict=True):
        painted[np.isin(mask, values)] = label
    np.testing.assert_array_equal(painted, mask)


def test_a_download_as_it_arrives_equals_a_clean_one(tmp_path):
    clean = write_download(tmp_path / "clean", numbers=[1, 355])
    valid = {"numbers": [1], "masks": False, "case_format": "BraTS20_Validation_{:03d}"}
    expected = convert(clean, "2020", 1, test=write_download(tmp_path / "clean_test", **valid)).dataset.raw

    messy = write_download(tmp_path / "messy/archive/Training Data", numbers=[1, 355], ending=".nii")
    write_download(tmp_path / "messy/ValidationData", **valid)
    (messy / "name_mapping.csv").write_text("a,b")
    first, odd = messy / "BraTS20_Training_001", messy / "BraTS20_Training_355"
    (first / "._BraTS20_Training_001_t1.nii").write_bytes(b"\0\5\26\7")
    save_as(sequence(12), first / "BraTS20_Training_001_t2.nii", "RAS")
    save(np.where(sequence(13), sequence(13), np.nan), first / "BraTS20_Training_001_flair.nii")
    save_as(tumour((2, 4, 1), 1).astype(np.float32), first / "BraTS20_Training_001_seg.nii", "ASL")
    (odd / "BraTS20_Training_355_seg.nii").rename(odd / "W39_1998.09.19_Segm.nii")
    for path in list(first.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    first.rename(first.with_name(first.name.lower()))
    before = contents(tmp_path / "messy")

    raw = convert(tmp_path / "messy", "BraTS 2020", 2).dataset.raw

    assert contents(tmp_path / "messy") == before
    assert contents(raw).keys() == contents(expected).keys()
    for path in expected.rglob("*.nii.gz"):
        np.testing.assert_array_equal(load(raw / path.relative_to(expected)), load(path))


def test_reports_and_test_masks(tmp_path):
    (tmp_path / "reports").mkdir()
    for number in (1, 3):
        (tmp_path / f"reports/BraTS20_Training_00{number}.txt").write_text(f"Œdema, {number} cm.", encoding="utf-8")
    source = write_download(tmp_path / "src")
    raw = convert(source, "2020", 1, tmp_path / "reports", write_download(source / "held_out", numbers=[3])).dataset.raw

    texts = {str(path.relative_to(raw)): path.read_text(encoding="utf-8") for path in raw.rglob("*.txt")}
    assert texts == {
        "imagesTr/BraTS20_Training_001.txt": "Œdema, 1 cm.",
        "imagesTs/BraTS20_Training_003.txt": "Œdema, 3 cm.",
    }
    np.testing.assert_array_equal(load(raw / "labelsTs/BraTS20_Training_003.nii.gz"), tumour(shift=3))


def test_all_faults_are_listed_and_nothing_is_written(tmp_path):
    source = write_download(tmp_path / "src", numbers=range(1, 9))

    def file(number, suffix):
        return source / f"BraTS20_Training_00{number}/BraTS20_Training_00{number}_{suffix}.nii.gz"

    file(1, "t2").unlink()
    file(2, "seg").unlink()
    file(3, "t1").write_bytes(file(3, "t1").read_bytes()[:-20])
    save(tumour((2, 3, 1)), file(4, "seg"))
    save(tumour()[1:], file(5, "seg"))
    save(sequence() * 0, file(6, "flair"))
    with pytest.raises(UmcfError, match="7 faults") as error:
        convert(source, "2020", 1, test=write_download(tmp_path / "test", numbers=[7]))

    causes = ["no T2", "no mask", "cut short", "holds label 3", "not on the grid", "0 everywhere", "is in both"]
    for number, cause in enumerate(causes, 1):
        assert any(
            f"Case BraTS20_Training_00{number}" in line and cause in line for line in str(error.value).split("\n")
        )
    assert not list(tmp_path.glob("*/Dataset*")) and not list(tmp_path.glob("raw/.partial*"))


def test_the_wrong_edition_is_refused(tmp_path):
    with pytest.raises(UmcfError, match="Use --edition 2020"):
        convert(write_download(tmp_path / "a"), "2024-gli", 1)
    with pytest.raises(UmcfError, match="None of the 20 masks holds label 4"):
        convert(write_download(tmp_path / "b", "2023", range(20), case_format="BraTS-PED-{:05d}-000"), "2024-ped", 1)
    with pytest.raises(UmcfError, match="2024-gli, 2024-ped"):
        find_edition("2024")


def test_repeating_is_harmless_and_no_dataset_is_overwritten(tmp_path):
    source = write_download(tmp_path / "src")
    raw = convert(source, "2020", 1).dataset.raw
    before = contents(raw)
    assert convert(source, "2020", 1).already_there
    with pytest.raises(UmcfError, match="already has this dataset number"):
        convert(write_download(tmp_path / "other"), "2020", 1)
    assert contents(raw) == before
    (tmp_path / "results/Dataset002_Liver").mkdir(parents=True)
    with pytest.raises(UmcfError, match="Dataset002_Liver"):
        convert(source, "2020", 2)


@pytest.mark.parametrize("last_step", ["replace", "rename"])
def test_a_killed_conversion_leaves_no_dataset_and_is_finished_by_the_next(tmp_path, monkeypatch, last_step):
    source = write_download(tmp_path / "src")

    def die(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, last_step, die)
        patch.setattr(shutil, "rmtree", lambda *arguments, **options: None)  # a kill cleans nothing up
        convert(source, "2020", 1)
    assert not list(tmp_path.glob("raw/Dataset*"))

    done = convert(source, "2020", 1)
    assert contents(done.dataset.raw) == contents(convert(source, "2020", 2).dataset.raw)
    assert len(json.loads((done.dataset.preprocessed / "splits_final.json").read_text())) == 2
