"""A case's sequences as they are looked at: in RAS, on the grid of their files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nnunetv2_umcf.files.cases import NO_FILE
from nnunetv2_umcf.files.grid import Grid, bounding_box, reorient
from nnunetv2_umcf.files.images import read_headers
from nnunetv2_umcf.files.volumes import Header, read_voxels
from nnunetv2_umcf.scans.body import find_body

CLEAR_MAJORITY = 0.75  # of a tumour's volume, for it to count as lying on one side
OTHER_SIDE: dict[str | None, str] = {"left": "right", "right": "left"}
_SAMPLES_PER_AXIS = 64


@dataclass(frozen=True)
class Scan:
    channels: dict[str, np.ndarray]  # (z, y, x) in RAS; those that hold one value everywhere are left out
    header: Header  # of the first file

    @classmethod
    def read(cls, files: Mapping[str, Path]) -> "Scan":
        """Unlike prediction, this refuses no values: a faulty scan is to be seen."""
        files = {name: path for name, path in files.items() if path != NO_FILE}
        headers, channels = read_headers(list(files.values())), {}
        for name, header in zip(files, headers, strict=True):
            voxels = read_voxels(header)
            if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
                voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
            if voxels.min() < voxels.max():
                channels[name] = reorient(voxels, header.grid.orientation, "RAS")
        return cls(channels, headers[0])

    @cached_property
    def grid(self) -> Grid:
        return self.header.grid.reoriented("RAS")

    @property
    def spacing(self) -> tuple[float, ...]:
        """(z, y, x), in mm."""
        return self.grid.spacing[::-1]

    def in_ras(self, volume: np.ndarray) -> np.ndarray:
        """For a volume in the orientation of `header`."""
        return reorient(volume, self.header.grid.orientation, "RAS")

    def slice_number(self, axis: int, index: int) -> int:
        """The number, from 0, that a plane of the RAS volume has in the file."""
        runs_alike = "SAR"[axis] in self.header.grid.orientation
        return index if runs_alike else self.grid.size[::-1][axis] - 1 - index

    @cached_property
    def body(self) -> tuple[slice, ...]:
        """The box around the brain, or around the body where the scan has noisy air."""
        shape = self.grid.size[::-1]
        if not self.channels:
            return tuple(slice(0, size) for size in shape)
        box = bounding_box(np.logical_or.reduce([channel != 0 for channel in self.channels.values()]))
        sampled = tuple(slice(s.start, s.stop, max((s.stop - s.start) // _SAMPLES_PER_AXIS, 1)) for s in box)
        sample = np.array([channel[sampled] for channel in self.channels.values()], np.float32)
        shares = find_body(sample, np.where(sample.any(0, keepdims=True), 0, -1)) or [[0, 1]] * 3
        ends = (np.interp(share, [0, 1], [span.start, span.stop]) for share, span in zip(shares, box, strict=True))
        return tuple(slice(round(start), round(stop)) for start, stop in ends)

    def share_on_right(self, tumour: np.ndarray) -> float | None:
        """Of a mask in RAS, measured from the middle of `body`. None for an empty mask."""
        box = bounding_box(tumour)
        voxels = np.argwhere(tumour[box]) + [span.start for span in box]
        if not len(voxels):
            return None
        middle = [(span.start + span.stop - 1) / 2 for span in self.body]
        towards_right = self.grid.ras_affine[0, 2::-1]
        return float(np.heaviside((voxels - middle) @ towards_right, 0.5).mean())


def side_of_share(on_right: float | None) -> str | None:
    """ "left", "right" or "both"."""
    if on_right is None:
        return None
    return "right" if on_right >= CLEAR_MAJORITY else "left" if 1 - on_right >= CLEAR_MAJORITY else "both"
