import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec
from nnunetv2.imageio.nibabel_reader_writer import NibabelIOWithReorient
from scipy.spatial.transform import Rotation

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.images import read_case, require_itk_reads, write_mask
from nnunetv2_umcf.files.volumes import read_header, write_volume
from nnunetv2_umcf.frame import axis_directions
from tests.files.samples import LPS, load, sequence


def turned(axis, degrees):
    return from_matvec(Rotation.from_euler(axis, degrees, degrees=True).as_matrix()) @ LPS


def sheared(amount):
    return LPS @ from_matvec(np.array([[1, amount, 0], [0, 2, 0], [0, 0, 3]]))


def save_forms(path, qform, sform, kind=nib.Nifti1Image, codes=(1, 2)):
    image = kind(sequence(), sform)
    image.header["descrip"] = b"Test Patient"
    image.set_qform(qform, codes[0] if qform is not None else 0)
    image.set_sform(sform, codes[1] if sform is not None else 0)
    nib.save(image, path)
    return path


@pytest.mark.parametrize("qform", [np.diag([-1, 1, 1, 1]) @ LPS, turned("z", 180), turned("z", 90)])
@pytest.mark.parametrize("codes", [(1, 1), (1, 2)])
def test_forms_that_disagree_about_left_are_refused(tmp_path, qform, codes):
    with pytest.raises(UmcfError, match="Case a: .* disagree about left and right.*fslorient"):
        read_case("a", [save_forms(tmp_path / "a.nii.gz", qform, LPS, codes=codes)])


@pytest.mark.parametrize(
    ("qform", "sform"),
    [
        (from_matvec(np.eye(3), [30, -12, 8]) @ LPS, LPS),
        (turned("y", 10), LPS),
        (turned("x", 90), LPS),
        (sheared(0), sheared(0.2)),
        (turned("y", 10), None),
        (None, None),
    ],
    ids=["shifted", "tilted", "turned about the left-right axis", "sheared", "only a qform", "neither"],
)
@pytest.mark.parametrize("codes", [(1, 1), (1, 2)])
def test_a_mask_overlays_its_image_in_nibabel_and_in_itk(tmp_path, qform, sform, codes):
    path = save_forms(tmp_path / "a.nii.gz", qform, sform, codes=codes)
    image, properties = read_case("a", [path], "SAL")
    write_mask(image[0] % 4, predicted := tmp_path / "predicted.nii.gz", properties)
    write_volume((sequence().T % 4).astype(np.uint8), read_header(path).grid, copied := tmp_path / "copied.nii")

    for mask in (predicted, copied):
        np.testing.assert_array_equal(load(mask), (sequence() % 4).astype(np.uint8), strict=True)
        np.testing.assert_allclose(nib.load(mask).affine, nib.load(path).affine, atol=1e-4)
        for part in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
            assert part(sitk.ReadImage(mask)) == pytest.approx(part(sitk.ReadImage(path)), abs=1e-4)
        assert b"Patient" not in nib.load(mask).header.binaryblock


@pytest.mark.parametrize(
    ("kind", "shear"), [(nib.Nifti1Image, 0.002), (nib.Nifti1Image, 0.5), (nib.Nifti2Image, 0), (nib.Nifti2Image, 0.1)]
)
def test_files_that_only_nibabel_reads_equal_nnunet_and_get_their_mask(tmp_path, kind, shear):
    path = save_forms(tmp_path / "a.nii.gz", None, sheared(shear), kind)

    image, properties = read_case("a", [path])
    write_mask(image[0] % 4, mask := tmp_path / "mask.nii.gz", properties)

    expected, expected_properties = NibabelIOWithReorient().read_images([str(path)])
    np.testing.assert_array_equal(image, expected)
    assert properties["spacing"] == pytest.approx(expected_properties["spacing"])
    np.testing.assert_allclose(axis_directions(properties), axis_directions(expected_properties), atol=1e-6)
    np.testing.assert_array_equal(load(mask), sequence() % 4)
    np.testing.assert_allclose(nib.load(mask).affine, sheared(shear), atol=1e-4)
    with pytest.raises(UmcfError, match="NibabelIOWithReorient"):
        require_itk_reads([read_header(path)])
