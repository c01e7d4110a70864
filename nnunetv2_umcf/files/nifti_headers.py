"""Where a NIfTI header puts its voxels. ITK and nibabel choose differently between its qform and its sform."""

import math
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import SimpleITK as sitk
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.frame import LPS_TO_RAS

_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_QFORM = ("qform_code", *_QUATERNION, "qoffset_x", "qoffset_y", "qoffset_z")
_GEOMETRY = ("pixdim", "xyzt_units", *_QFORM, "sform_code", "srow_x", "srow_y", "srow_z")
_SAME_MM = 1e-4


def parse(file: IO[bytes], path: Path) -> Nifti1Header:
    """The NIfTI-1 or NIfTI-2 header at the start of `file`."""
    block = file.read(Nifti1Header.sizeof_hdr)
    kind: type[Nifti1Header] = Nifti2Header if block[4:8] == b"n+2\0" else Nifti1Header
    block += file.read(kind.sizeof_hdr - len(block))
    if len(block) < kind.sizeof_hdr:
        raise EOFError
    if kind is Nifti1Header and not block.endswith(b"n+1\0"):
        raise UmcfError(f"{path} is not a NIfTI image. Download it again, or export it as NIfTI.")
    return kind(block, check=False)


def require_one_left(nifti: Nifti1Header, path: Path) -> None:
    if nifti["qform_code"] <= 0 or nifti["sform_code"] <= 0:
        return
    qform, sform = (_unit_columns(form)[0] for form in (_qform(nifti), nifti.get_sform()))
    # Each is the patient's right in terms of the image's axes. An empty form has no right, and no reader uses it.
    if qform.any() and sform.any() and qform @ sform < 0.5:
        raise UmcfError(
            f"The qform and the sform of {path} disagree about left and right, so programs show it differently. "
            "Find out which is true, and copy it over the other: fslorient -copysform2qform, or -copyqform2sform."
        )


def show_to_itk(nifti: Nifti1Header, reader: sitk.ImageFileReader, path: Path) -> bool:
    """Have `reader` read the header. True if its axes are sheared, in which case ITK was not shown the sform."""
    shown = nifti.copy() if type(nifti) is Nifti1Header else _as_nifti1(nifti, "dim", "datatype", "bitpix")
    try:
        _read_copy(shown, reader, path)
    except RuntimeError as error:
        if "orthonormal" not in str(error) or not abs(np.linalg.det(_unit_columns(nifti.get_sform()))) > 0.1:
            raise
        shown["sform_code"] = shown["qform_code"] = 0
        _read_copy(shown, reader, path)
        return True
    return False


def along_sform(grid: Grid, nifti: Nifti1Header) -> Grid:
    """`grid` with the origin and the directions that nibabel gives it."""
    sform = nifti.get_sform()
    origin, direction = LPS_TO_RAS @ sform[:3, 3], LPS_TO_RAS @ _unit_columns(sform)
    return replace(grid, origin=tuple(origin.tolist()), direction=tuple(direction.ravel().tolist()))


def with_forms(grid: Grid, nifti: Nifti1Header) -> Grid:
    """`grid`, with the header's own forms wherever a mask needs them to lie on this image in both readers."""
    if nifti["sform_code"] > 0 or nifti["qform_code"] > 0:
        seen = nifti.get_sform() if nifti["sform_code"] > 0 else _qform(nifti)
        axes = _unit_columns(seen)
        if np.allclose(seen, grid.ras_affine, atol=_SAME_MM) and np.allclose(axes.T @ axes, np.eye(3), atol=1e-5):
            return grid
    return replace(grid, forms=_as_nifti1(nifti).binaryblock)


def _qform(nifti: Nifti1Header) -> np.ndarray:
    """nibabel insists on a handedness of 1 or -1, positive spacings and a unit quaternion. ITK does not."""
    tidy = nifti.copy()
    tidy["pixdim"] = [-1 if nifti["pixdim"][0] < 0 else 1, *np.abs(nifti["pixdim"][1:])]
    length = max(math.hypot(*(float(nifti[name]) for name in _QUATERNION)), 1)
    for name in _QUATERNION:
        tidy[name] = nifti[name] / length
    return tidy.get_qform()


def _unit_columns(form: np.ndarray) -> np.ndarray:
    return form[:3, :3] / np.maximum(np.linalg.norm(form[:3, :3], axis=0), 1e-30)


def _as_nifti1(nifti: Nifti1Header, *more_fields: str) -> Nifti1Header:
    """A new header with the geometry of `nifti`, and none of its free text."""
    header = Nifti1Header()
    for name in (*_GEOMETRY, *more_fields):
        header[name] = nifti[name]
    if "dim" in more_fields and not np.array_equal(header["dim"], nifti["dim"]):
        raise ValueError("an axis is longer than 32,767 voxels")
    return header


def _read_copy(nifti: Nifti1Header, reader: sitk.ImageFileReader, path: Path) -> None:
    """ITK gets a copy: it refuses endings in mixed case, and opens x.nii when asked for x.nii.gz beside it."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, "header.nii")
        copy.write_bytes(nifti.binaryblock + bytes(4))
        reader.SetImageIO("NiftiImageIO")
        reader.SetFileName(str(copy))
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            raise RuntimeError(str(error).replace(str(copy), path.name)) from None
