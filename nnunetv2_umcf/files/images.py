"""A case's sequences and masks: checked, read and written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nnunetv2_umcf.errors import UmcfError, naming
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.cases import NO_FILE, given_files
from nnunetv2_umcf.files.grid import Grid, bounding_box, reorient
from nnunetv2_umcf.files.volumes import Header, read_header, read_voxels, write_volume

# In voxels. The sequences of one case disagree by this much on where the brain ends.
_BRAIN_RIM = 3
# Masks saved with a scale factor hold values such as 3.9999.
_LABEL_ROUNDING = 0.02
# In a case's properties: `Grid.forms` of its first file, if it has any.
_FORMS_KEY = "umcf_nifti_forms"
ONLY_WITH_DROPOUT = "Only a model that is trained with the setting sequence_dropout can do without one."


def check_headers(cases: Mapping[str, Sequence[Path]]) -> None:
    """Refuse, for all cases at once, files that are unreadable, too large, cut short or on differing grids."""
    map_cases(lambda case_id: read_headers(cases[case_id]), cases, "Checking")


def read_headers(paths: Sequence[Path]) -> list[Header]:
    """The headers of one case's files, which must lie on one grid but may differ in orientation."""
    headers, faults = [], []
    for path in given_files(paths):
        try:
            headers.append(read_header(Path(path)))
            require_same_grid(headers[-1], headers[0])
        except UmcfError as error:
            faults.append(str(error))
    if faults:
        raise UmcfError(" ".join(faults))
    return headers


def require_same_grid(header: Header, reference: Header) -> None:
    if difference := header.grid.difference_from(reference.grid):
        raise UmcfError(
            f"{header.path} is not on the grid of {reference.path}: {difference}. "
            "Check that they belong together, and register or resample it to that grid."
        )


def require_itk_reads(headers: Iterable[Header]) -> None:
    """For files that nnU-Net is to read with SimpleITK."""
    if unread := [header.path for header in headers if not header.itk_reads]:
        raise UmcfError(
            f"{unread[0]} is NIfTI-2 or has sheared axes, which SimpleITK cannot read. Save the case as NIfTI-1 with "
            'perpendicular axes, or put it in a dataset whose "overwrite_image_reader_writer" is NibabelIOWithReorient.'
        )


def read_case(
    case_id: str, paths: Sequence[Path], orientation: str = "RAS", *, may_lack: bool = False
) -> tuple[np.ndarray, dict[str, Any]]:
    """Read a case as nnU-Net's SimpleITKIOWithReorient does, but refuse what would give a wrong mask.

    With `may_lack`, a sequence whose file is 0 everywhere, or whose path is `NO_FILE`, is absent: its channel is 0.

    Returns:
        float32 (channels, z, y, x) in `orientation`, and nnU-Net's properties.
    """
    with naming(case_id):
        return read_sequences(paths, orientation, may_lack=may_lack)


def read_sequences(
    paths: Sequence[Path], orientation: str = "RAS", *, may_lack: bool = False
) -> tuple[np.ndarray, dict[str, Any]]:
    """`read_case`, for callers that name the case themselves."""
    headers = read_headers(paths)
    grid = headers[0].grid.reoriented(orientation)
    image = np.zeros((len(paths), *grid.size[::-1]), np.float32)
    for channel, header in zip((n for n, path in enumerate(paths) if path != NO_FILE), headers, strict=True):
        image[channel] = reorient(read_voxels(header), header.grid.orientation, orientation)
    clean_sequences(image, paths, may_lack=may_lack)
    stored = headers[0].grid
    return image, grid.as_properties(stored.orientation) | ({_FORMS_KEY: stored.forms} if stored.forms else {})


def clean_sequences(sequences: Iterable[np.ndarray], names: Sequence[object], *, may_lack: bool = False) -> bool:
    """Refuse values that cannot be segmented, and set NaN outside the brain to 0, in place. True if any was set."""
    channels = list(sequences)
    ranges = [(channel.min(), channel.max()) for channel in channels]
    has_nan = [bool(np.isnan(low)) for low, _ in ranges]
    brain = _inner_brain(channels) if any(has_nan) else None
    faults = []
    for channel, name, (low, high) in zip(channels, names, ranges, strict=True):
        if np.isnan(low):
            missing = np.isnan(channel)
            if inside := np.count_nonzero(missing & brain):
                faults.append(f"{name} has {inside} NaN voxel(s) inside the brain. Export it again, or set them to 0.")
            channel[missing] = 0
            low, high = channel.min(), channel.max()
        if np.isinf(low) or np.isinf(high):
            faults.append(f"{name} has infinite values. Export it again, or replace them.")
        elif low == high == 0 and not may_lack:
            faults.append(f"{name} is 0 everywhere. Replace it with the real sequence. {ONLY_WITH_DROPOUT}")
        elif low == high != 0:
            faults.append(f"{name} is {low:g} everywhere. Replace it with the real sequence.")
    if faults:
        raise UmcfError(" ".join(faults))
    return any(has_nan)


def _inner_brain(channels: list[np.ndarray]) -> np.ndarray:
    """Where any sequence has signal, with holes filled and without the rim."""
    from scipy import ndimage  # slow to import, and needed only for files with NaN

    signal = np.logical_or.reduce([np.abs(channel) > 0 for channel in channels])
    background, _ = ndimage.label(np.pad(~signal, 1, constant_values=True))
    brain = ndimage.minimum_filter(background != background[0, 0, 0], 2 * _BRAIN_RIM + 1)[1:-1, 1:-1, 1:-1]
    # A slice that every sequence lacks is no hole, as it reaches the outside.
    box = bounding_box(brain)
    if brain.any():
        for in_plane in ((0, 1), (0, 2), (1, 2)):
            brain[box] |= ~signal[box].any(axis=in_plane, keepdims=True)
    return brain


def write_mask(mask: np.ndarray, path: Path, properties: Mapping[str, Any]) -> None:
    """Write a (z, y, x) mask atomically, on the grid and in the orientation of the case that gave `properties`."""
    grid = Grid.of(mask, properties)
    original = properties["sitk_stuff"].get("original_orientation", grid.orientation)
    labels = mask.astype(np.uint8 if mask.max() < 256 else np.uint16, copy=False)
    stored = replace(grid.reoriented(original), forms=properties.get(_FORMS_KEY))
    write_volume(reorient(labels, grid.orientation, original), stored, Path(path))


def is_whole(path: Path) -> bool:
    """Whether a mask exists and can be read to its end."""
    try:
        read_voxels(read_header(Path(path)))
    except UmcfError:
        return False
    return True


def read_mask(path: Path, like: Header | None = None) -> tuple[np.ndarray, Header]:
    """Read labels as unsigned integers (z, y, x), however they are stored.

    With `like`, the mask must lie on that image's grid, and comes in that image's orientation.
    """
    header = read_header(Path(path))
    if like is not None:
        require_same_grid(header, like)
    labels = read_voxels(header)
    if labels.dtype != np.uint8:
        foreground = labels != 0
        values = labels[foreground].astype(np.float64)
        whole = np.rint(np.clip(values, 0, 2**16 - 1))
        if (odd := values[~(np.abs(values - whole) <= _LABEL_ROUNDING)]).size:
            raise UmcfError(
                f"{path} is not a label map: it holds values such as {odd[0]:g}. "
                "Give a mask of whole numbers; resample masks by nearest neighbour."
            )
        labels = np.zeros(labels.shape, np.min_scalar_type(int(whole.max(initial=0))))
        labels[foreground] = whole
    if like is None:
        return labels, header
    return reorient(labels, header.grid.orientation, like.grid.orientation), header
