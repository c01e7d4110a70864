import shutil
from zipfile import ZipFile

import nibabel as nib
import numpy as np
import pytest

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.brats.submit import submit
from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from tests.files.samples import (
    LAS,
    LAYOUTS,
    NNUNET_SCRIPT_JSON,
    UMCF_JSON,
    contents,
    load,
    save,
    save_as,
    tumour,
    write_download,
    write_masks,
)

CASE = "BraTS-GLI-00001-000"


def unpack(archive):
    with ZipFile(archive) as opened:
        opened.extractall(folder := archive.with_suffix(""))
    return folder


def check_round_trip(source, edition, tmp_path, originals):
    raw = convert(source, edition, 1).dataset.raw
    for images in (raw / "imagesTr", source):
        command = ["submit", raw / "labelsTr", "--images", images, "--edition", edition, "-o", tmp_path / "up.zip"]
        assert main(list(map(str, command))) == 0
        assert ZipFile(tmp_path / "up.zip").namelist() == [f"{case}.nii.gz" for case in sorted(originals)]
        for case, original in originals.items():
            mask = unpack(tmp_path / "up.zip") / f"{case}.nii.gz"
            np.testing.assert_array_equal(load(mask), load(original))
            np.testing.assert_array_equal(nib.load(mask).get_qform(), nib.load(original).affine)


@pytest.mark.parametrize("edition", LAYOUTS)
def test_converting_then_submitting_gives_the_originals(tmp_path, edition):
    source = write_download(tmp_path / "src", edition)
    originals = {path.parent.name: path for path in source.glob("*/*seg.nii.gz")}
    check_round_trip(source, edition, tmp_path, originals or {p.name[:-7]: p for p in source.glob("labelsTr/*")})


def test_converting_then_submitting_real_cases(tmp_path, real_data):
    source = real_data / "brats2020_1mm"
    check_round_trip(source, "2020", tmp_path, {path.parent.name: path for path in source.glob("*/*seg.nii.gz")})


@pytest.mark.parametrize("edition", ["2021", "2023"])
@pytest.mark.parametrize(
    ("labels", "description"),
    [
        ((2, 3, 1), UMCF_JSON),
        ((1, 3, 2), NNUNET_SCRIPT_JSON),
        ((3, 1, 2), {"labels": {"background": 0, "Enhancing": 1, "non-enhancing core": 2, "Oedema": 3}}),
    ],
)
def test_any_described_scheme_arrives_in_the_editions_labels_once(tmp_path, edition, labels, description):
    images, case = write_download(tmp_path / "images", edition, [1], masks=False), LAYOUTS[edition][0].format(1)
    predictions = write_masks(tmp_path / "pred", {case: tumour(labels)}, description)
    save_as(tumour(labels), predictions / f"{case}.nii.gz", "RAS")
    before = contents(predictions)

    submit(predictions, images, edition, tmp_path / "once.zip")
    submit(unpack(tmp_path / "once.zip"), images, edition, tmp_path / "twice.zip")

    assert contents(predictions) == before
    for name in ("once.zip", "twice.zip"):
        np.testing.assert_array_equal(load(unpack(tmp_path / name) / f"{case}.nii.gz"), tumour(LAYOUTS[edition][2]))


@pytest.mark.parametrize(
    ("labels", "description", "cause", "stated"),
    [
        ((1, 3, 2), None, "probably swapped", "nnunet"),
        ((2, 3, 1), NNUNET_SCRIPT_JSON, "probably swapped", "edition"),
        ((2, 3, 1), {"labels": {"background": 0, "a": 1, "b": 2, "c": 3}}, "do not tell", "umcf"),
    ],
)
def test_ambiguous_labels_must_be_stated(tmp_path, labels, description, cause, stated):
    images = write_download(tmp_path / "images", "2023", [1], masks=False)
    predictions = write_masks(tmp_path / "pred", {CASE: tumour(labels)}, description)
    with pytest.raises(UmcfError, match=f"{cause}.*--labels {stated}"):
        submit(predictions, images, "2023", tmp_path / "up.zip")
    submit(predictions, images, "2023", tmp_path / "up.zip", stated)
    np.testing.assert_array_equal(load(unpack(tmp_path / "up.zip") / f"{CASE}.nii.gz"), tumour((2, 3, 1)))


def test_masks_that_were_converted_beside_their_dataset_json_are_refused(tmp_path):
    predictions = write_masks(tmp_path / "pred", {"BraTS20_Training_001": tumour((2, 4, 1))}, UMCF_JSON)
    with pytest.raises(UmcfError, match="holds label 4.*--labels"):
        submit(predictions, write_download(tmp_path / "images", numbers=[1]), "2020", tmp_path / "up.zip")


def test_all_faults_are_listed_and_the_old_zip_is_kept(tmp_path):
    images = write_download(tmp_path / "images", "2023", [1, 2, 3], masks=False)
    write_download(images, "2023", [4], masks=False, case_format="mine{}")
    predictions = write_masks(tmp_path / "pred", dict.fromkeys([CASE, "extra", "mine4"], tumour()), UMCF_JSON)
    shutil.copy(save(tumour(), tmp_path / "x.nii.gz", LAS), predictions / "BraTS-GLI-00003-000.nii.gz")
    (tmp_path / "up.zip").write_text("old")
    with pytest.raises(UmcfError, match="(?s)4 faults.*00002-000.*extra.*mine4: not named.*00003-000.*not on the grid"):
        submit(predictions, images, "2023", tmp_path / "up.zip")
    assert (tmp_path / "up.zip").read_text() == "old"


def test_swapped_masks_with_label_4_are_refused_until_stated(tmp_path):
    images, case = write_download(tmp_path / "images", numbers=[1], masks=False), "BraTS20_Training_001"
    predictions = write_masks(tmp_path / "pred", {case: tumour((1, 4, 2))})
    with pytest.raises(UmcfError, match="probably swapped.*--labels '1=oedema,2=necrosis,4=enhancing tumour'"):
        submit(predictions, images, "2020", tmp_path / "up.zip")
    submit(predictions, images, "2020", tmp_path / "up.zip", "1=oedema,2=necrosis,4=enhancing tumour")
    np.testing.assert_array_equal(load(unpack(tmp_path / "up.zip") / f"{case}.nii.gz"), tumour((2, 4, 1)))


def test_a_case_without_a_mask_is_refused_whatever_else_is_left_of_it(tmp_path):
    images, refused = write_download(tmp_path / "images", "2023", masks=False), "BraTS-GLI-00002-000"
    predictions = write_masks(tmp_path / "pred", {CASE: tumour()}, UMCF_JSON)
    for leftover in (f".partial-{refused}.nii.gz", f"older/{refused}.nii.gz"):
        save(tumour(), predictions / leftover)
    with pytest.raises(UmcfError, match=f"No prediction .* for {refused}"):
        submit(predictions, images, "2023", tmp_path / "up.zip")
    assert not (tmp_path / "up.zip").exists()
