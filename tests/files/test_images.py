import gzip
import os
import struct

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIOWithReorient
from scipy.spatial.transform import Rotation

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.images import check_headers, is_whole, read_case, read_mask, write_mask
from tests.files.samples import LPS, load, save, save_as, sequence, tumour


@pytest.fixture
def case(tmp_path):
    return [save(sequence(channel), tmp_path / f"a_{channel:04d}.nii.gz") for channel in range(3)]


def oblique_affine(seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=random).as_matrix() * random.uniform(0.5, 3, 3) * random.choice([-1, 1], 3)
    affine[:3, 3] = random.uniform(-100, 100, 3)
    return affine


@pytest.mark.parametrize("seed", range(16))
def test_reading_and_writing_equal_nnunet_on_any_grid(tmp_path, seed):
    orientation, stock = ["RAS", "LPS", "SAL", "PIR"][seed % 4], SimpleITKIOWithReorient()
    paths = [save(sequence(n), tmp_path / f"{n}.nii.gz", oblique_affine(seed)) for n in range(2)]

    image, properties = read_case("a", paths, orientation)
    expected, expected_properties = stock.read_images(list(map(str, paths)), orientation)

    np.testing.assert_array_equal(image, expected, strict=True)
    assert properties["spacing"] == expected_properties["spacing"]
    for key, value in expected_properties["sitk_stuff"].items():
        assert properties["sitk_stuff"][key] == pytest.approx(value, abs=1e-9)
    write_mask(image[0] % 4, tmp_path / "ours.nii.gz", properties)
    stock.write_seg(image[0] % 4, str(tmp_path / "stock.nii.gz"), properties)
    for name in ("ours.nii.gz", "stock.nii.gz"):
        np.testing.assert_array_equal(load(tmp_path / name), (sequence(0) % 4).astype(np.uint8), strict=True)
        np.testing.assert_allclose(nib.load(tmp_path / name).affine, oblique_affine(seed), atol=1e-3)


@pytest.mark.parametrize(("stored", "endianness"), [("u1", "<"), ("i2", ">"), ("u2", "<"), ("f4", ">"), ("f8", "<")])
def test_scaled_and_byte_swapped_files_equal_nnunet(tmp_path, stored, endianness):
    image = nib.Nifti1Image(sequence() * 0.37 - 5, LPS, nib.Nifti1Header(endianness=endianness), dtype=stored)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"moves the voxels further back"))
    nib.save(image, path := tmp_path / "a.nii.gz")

    np.testing.assert_array_equal(read_case("a", [path])[0], SimpleITKIOWithReorient().read_images([str(path)])[0])


def test_a_negative_spacing_equals_nnunet(tmp_path):
    content = bytearray(save(sequence(), path := tmp_path / "a.nii").read_bytes())
    struct.pack_into("<f", content, 84, -1)
    path.write_bytes(content)
    image, properties = read_case("a", [path])
    expected, expected_properties = SimpleITKIOWithReorient().read_images([str(path)])
    np.testing.assert_array_equal(image, expected)
    assert {key: properties[key] for key in expected_properties} == expected_properties
    write_mask(image[0] % 4, mask := tmp_path / "mask.nii.gz", properties)
    np.testing.assert_array_equal(SimpleITKIOWithReorient().read_seg(str(mask))[0], expected % 4)


def test_real_cases_equal_nnunet(real_data):
    paths = sorted(real_data.glob("brats2020_1mm/*007/*_[tf]*.nii.gz"))
    image, properties = read_case("a", paths)
    expected, expected_properties = SimpleITKIOWithReorient().read_images(list(map(str, paths)))
    assert np.array_equal(image, expected)
    assert properties == expected_properties


def test_other_ways_to_store_a_sequence_give_the_same_case(tmp_path, case):
    expected, _ = read_case("a", case)
    plain = gzip.decompress(case[1].read_bytes())
    variants = {
        "b.nii": plain,
        "c.Nii.GZ": case[1].read_bytes(),
        "never packed.nii.gz": plain,
        "two mémbers.nii.gz": gzip.compress(plain[:999]) + gzip.compress(plain[999:]),
    }
    for name, content in variants.items():
        (tmp_path / name).write_bytes(content)
    rounded = LPS.copy()
    rounded[:3] += 1e-5
    sitk.WriteImage(sitk.ReadImage(case[1]), tmp_path / "d.nrrd")
    others = [
        save_as(sequence(1), tmp_path / "turned.nii.gz", "SRA"),
        save(sequence(1), tmp_path / "rounded.nii.gz", rounded),
        save(sequence(1)[..., None], tmp_path / "4d.nii.gz"),
        save(np.where(sequence(1), sequence(1), np.nan), tmp_path / "nan_outside.nii.gz"),
        tmp_path / "d.nrrd",
    ]
    for path in [*(tmp_path / name for name in variants), *others]:
        np.testing.assert_array_equal(read_case("a", [case[0], path, case[2]])[0], expected, err_msg=path.name)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha", ".gipl"])
def test_a_file_cut_anywhere_is_refused(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    sitk.WriteImage(sitk.GetImageFromArray(sequence()), path)
    assert is_whole(path)
    size = path.stat().st_size
    for length in (size - 1, size - 8, size // 2, 200, 1, 0):
        os.truncate(path, length)
        assert not is_whole(path)
        with pytest.raises(UmcfError, match=f"Case a: .*a{ending}"):
            read_case("a", [path])
        if "nii" in ending:
            with pytest.raises(UmcfError, match="cut short"):
                check_headers({"a": [path]})


def test_damage_inside_a_packed_file_is_refused(case):
    content = bytearray(case[0].read_bytes())
    content[len(content) // 2] ^= 1
    case[0].write_bytes(content)
    with pytest.raises(UmcfError, match="a_0000.nii.gz"):
        read_case("a", case)


def test_an_absurd_size_is_refused_from_the_header(tmp_path):
    content = bytearray(save(sequence(), path := tmp_path / "a.nii").read_bytes())
    struct.pack_into("<3h", content, 42, 30000, 30000, 30000)
    path.write_bytes(content)
    with pytest.raises(UmcfError, match="30000 x 30000 x 30000 voxels, over the limit of 536,870,912"):
        check_headers({"a": [path]})


def test_all_faults_are_listed_at_once(tmp_path, case):
    moved, stretched, tilted = LPS.copy(), LPS @ np.diag([1, 1.1, 1, 1]), LPS.copy()
    moved[0, 3] += 0.5
    tilted[:3, :3] = Rotation.from_euler("z", 3, degrees=True).as_matrix() @ LPS[:3, :3]
    (tmp_path / "page.nii.gz").write_text("<html>Please log in</html>" * 30)
    bad = {
        "origin": save(sequence(), tmp_path / "1.nii.gz", moved),
        "spacing": save(sequence(), tmp_path / "2.nii.gz", stretched),
        "direction": save(sequence(), tmp_path / "3.nii.gz", tilted),
        "size": save(sequence()[1:], tmp_path / "4.nii.gz"),
        "one 3D volume": save(np.stack([sequence()] * 2, -1), tmp_path / "5.nii.gz"),
        "not a NIfTI": tmp_path / "page.nii.gz",
        "No such file": tmp_path / "gone.nii.gz",
    }
    with pytest.raises(UmcfError) as error:
        check_headers({"good": case} | {f"c{n}": [case[0], path] for n, path in enumerate(bad.values())})
    lines = str(error.value).splitlines()[1:]
    for n, (line, (cause, path)) in enumerate(zip(lines, bad.items(), strict=True)):
        assert f"Case c{n}: {path}" in line and cause in line


@pytest.mark.parametrize(
    ("where", "value", "channels", "cause"),
    [
        (np.s_[...], 7, [1], "is 7 everywhere"),
        (np.s_[...], np.nan, [1], "NaN"),
        (np.s_[0, 0, 0], -np.inf, [1], "infinite"),
        (np.s_[10, 10, 10], np.nan, [1], "1 NaN voxel"),
        (np.s_[10, 10, 10], np.nan, [0, 1, 2], "1 NaN voxel"),
        (np.s_[:, :, 10], np.nan, [1], "inside the brain"),
        (np.s_[:, :, 10], np.nan, [0, 1, 2], "inside the brain"),
    ],
)
def test_unusable_values_are_refused(case, where, value, channels, cause):
    for channel in channels:
        voxels = sequence(channel).astype(np.float32)
        voxels[where] = value
        save(voxels, case[channel])
    with pytest.raises(UmcfError, match=f"Case a: .*a_0001.nii.gz [^.]*{cause}"):
        read_case("a", case)


def test_masks_of_any_type_give_the_same_labels(tmp_path):
    nib.save(nib.Nifti1Image(tumour().astype(float), LPS, dtype="i2"), scaled := tmp_path / "scaled.nii.gz")
    for path in [scaled, *(save(tumour().astype(t), tmp_path / f"{t}.nii") for t in ("u1", "i2", "u2", "f4", "f8"))]:
        np.testing.assert_array_equal(read_mask(path)[0], tumour().T, strict=True)


@pytest.mark.parametrize("value", [0.5, -1, np.nan, np.inf, 1e9])
def test_a_mask_that_holds_no_labels_is_refused(tmp_path, value):
    mask = tumour().astype(np.float32)
    mask[1, 1, 1] = value
    with pytest.raises(UmcfError, match="not a label map"):
        read_mask(save(mask, tmp_path / "a.nii.gz"))


def test_a_write_that_is_cut_short_keeps_the_old_mask(tmp_path, case, monkeypatch):
    image, properties = read_case("a", case)
    write_mask(image[0] > 0, path := tmp_path / "out.nii.gz", properties)
    before, write = path.read_bytes(), sitk.WriteImage

    def write_to_full_disk(image, name, **options):
        write(image, name, **options)
        os.truncate(name, os.path.getsize(name) // 2)

    monkeypatch.setattr(sitk, "WriteImage", write_to_full_disk)
    with pytest.raises(OSError, match="disk has room"):
        write_mask(image[0] % 3, path, properties)
    assert path.read_bytes() == before
