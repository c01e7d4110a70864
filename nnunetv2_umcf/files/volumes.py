"""One image file: its header, its voxels, and writing it.

ITK gives the geometry wherever it can, so that it is the one that nnU-Net sees. NIfTI voxels are read here, because ITK
returns a file that is cut short or damaged as if it were whole.
"""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import SimpleITK as sitk
from isal import igzip, isal_zlib
from nibabel.nifti1 import Nifti1Header
from nibabel.spatialimages import HeaderDataError

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files import nifti_headers
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.names import NIFTI_ENDINGS
from text_priors.atomic import atomic_path

MAX_VOXELS = 2**29  # per file: 512 x 512 x 2048, or sixty BraTS volumes
_GIPL_HEADER_BYTES = 256
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Header:
    path: Path
    grid: Grid
    volumes: int  # more than 1 for a 4D file
    nifti: Nifti1Header | None
    itk_reads: bool  # False for NIfTI-2 and for sheared axes, which only nibabel reads

    @property
    def shape(self) -> tuple[int, ...]:
        """(z, y, x), or (volumes, z, y, x)."""
        return self.grid.size[::-1] if self.volumes == 1 else (self.volumes, *self.grid.size[::-1])


def read_header(path: Path, volumes: int = 1) -> Header:
    """Check all that can be checked without reading the voxels."""
    with _naming_damage(path):
        reader, nifti, sheared = sitk.ImageFileReader(), None, False
        if path.name.lower().endswith(NIFTI_ENDINGS):
            with _open(path) as file:
                nifti = nifti_headers.parse(file, path)
            nifti_headers.require_one_left(nifti, path)
            sheared = nifti_headers.show_to_itk(nifti, reader, path)
        else:
            reader.SetFileName(str(path))
            reader.ReadImageInformation()
        size, dimensions = reader.GetSize(), reader.GetDimension()
        described = " x ".join(map(str, size))
        if math.prod(size) > MAX_VOXELS:
            raise UmcfError(
                f"{path} claims {described} voxels, over the limit of {MAX_VOXELS:,}. "
                "Replace it if its header is damaged, or else crop it."
            )
        if dimensions < 3 or math.prod(size[3:]) != volumes or reader.GetNumberOfComponents() != 1:
            wanted = "one 3D volume" if volumes == 1 else f"{volumes} 3D volumes"
            raise UmcfError(
                f"{path} holds {described} voxels of {reader.GetNumberOfComponents()} value(s) each, "
                f"but {wanted} of plain numbers is needed. Export it again in that form."
            )
        if nifti is not None:
            _check_length(path, _data_offset(nifti) + math.prod(size) * nifti.get_data_dtype().itemsize)
    # As when ITK reads the whole image, a negative spacing turns its axis round.
    spacing = reader.GetSpacing()[:3]
    direction = np.reshape(reader.GetDirection(), (dimensions, dimensions))[:3, :3] * np.sign(spacing)
    grid = Grid(size[:3], tuple(map(abs, spacing)), reader.GetOrigin()[:3], tuple(direction.ravel().tolist()))
    if nifti is None:
        return Header(path, grid, volumes, None, itk_reads=True)
    with _naming_damage(path):
        grid = nifti_headers.with_forms(nifti_headers.along_sform(grid, nifti) if sheared else grid, nifti)
    return Header(path, grid, volumes, nifti, itk_reads=not sheared and type(nifti) is Nifti1Header)


def read_voxels(header: Header) -> np.ndarray:
    """The file's values in `header.shape`, in the type in which they are stored unless the header scales them."""
    with _naming_damage(header.path):
        if header.nifti is None:
            voxels = sitk.GetArrayFromImage(sitk.ReadImage(str(header.path))).reshape(header.shape)
            if header.path.suffix.lower() == ".gipl":  # ITK does notice a short .nrrd or .mha
                _check_length(header.path, _GIPL_HEADER_BYTES + voxels.nbytes)
            return voxels
        voxels = np.empty(header.shape, header.nifti.get_data_dtype())
        content = voxels.reshape(-1).view(np.uint8)
        with _open(header.path) as file:
            file.read(_data_offset(header.nifti))
            for start in range(0, content.size, _CHUNK_BYTES):
                chunk = content[start : start + _CHUNK_BYTES]
                if file.readinto(chunk.data) < chunk.size:  # type: ignore[attr-defined]
                    raise EOFError
            _skip_to_end(file)  # gzip's checksum is tested there
        slope, intercept = header.nifti.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return voxels
    return (voxels.astype(np.float64) * slope + intercept).astype(np.float32)


def write_volume(voxels: np.ndarray, grid: Grid, path: Path) -> None:
    """Write (z, y, x) `voxels` atomically, in the format that the path's ending names."""
    with atomic_path(path) as draft:
        # ITK's NIfTI writer can return without an error from a full disk, so the draft is checked.
        try:
            if grid.forms and path.name.lower().endswith(NIFTI_ENDINGS):
                _write_with_forms(voxels, grid.forms, draft)
            else:
                sitk.WriteImage(_itk_image(voxels, grid), str(draft), useCompression=True)
            read_header(draft)
        except (RuntimeError, UmcfError) as error:
            raise OSError(f"{path} could not be written. Check that its disk has room.") from error


def copy_compressed(source: Path, target: Path) -> None:
    """Copy a NIfTI file as .nii.gz, with its header and voxels unchanged."""
    with atomic_path(target) as draft:
        if _is_compressed(source):
            shutil.copyfile(source, draft)
        else:
            with source.open("rb") as plain, igzip.open(draft, "wb") as packed:
                shutil.copyfileobj(plain, packed, _CHUNK_BYTES)


def _write_with_forms(voxels: np.ndarray, forms: bytes, path: Path) -> None:
    """Not through a nibabel image, which would repair the header, so that ITK placed it otherwise than its source."""
    header = Nifti1Header(forms, check=False)
    header.set_data_shape(voxels.shape[::-1])
    header.set_data_dtype(voxels.dtype)
    with igzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb") as file:
        header.write_to(file)
        file.write(voxels.astype(header.get_data_dtype(), copy=False).tobytes())


def _itk_image(voxels: np.ndarray, grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    image.SetDirection(grid.direction)
    return image


def _data_offset(nifti: Nifti1Header) -> int:
    return max(nifti.get_data_offset(), nifti.sizeof_hdr)


def _check_length(path: Path, needed: int) -> None:
    """A gzip file ends with its unpacked length, so only a file that ends otherwise has to be unpacked."""
    if _is_compressed(path):
        with path.open("rb") as packed:
            packed.seek(-4, os.SEEK_END)
            if int.from_bytes(packed.read(), "little") == needed % 2**32:
                return
        with _open(path) as file:
            length = _skip_to_end(file)
    else:
        length = path.stat().st_size
    if length < needed:
        raise EOFError


def _skip_to_end(file: IO[bytes]) -> int:
    return sum(map(len, iter(lambda: file.read(_CHUNK_BYTES), b"")))


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _open(path: Path) -> IO[bytes]:
    return igzip.open(path, "rb") if _is_compressed(path) else path.open("rb")


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise UmcfError(f"{path} is cut short. Copy or download it again.") from None
    except UmcfError:
        raise
    except (OSError, RuntimeError, ValueError, OverflowError, isal_zlib.error, HeaderDataError) as error:  # type: ignore[misc]
        cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[-1]
        raise UmcfError(f"{path} cannot be read ({cause}). Copy, download or export it again.") from None
