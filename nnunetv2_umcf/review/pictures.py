"""A case's planes as one picture, and the outlines of its masks as layers that the page lays over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from nnunetv2_umcf.evaluation.overlap import region_mask
from nnunetv2_umcf.files.names import sequence_named
from nnunetv2_umcf.inspection.planes import PLANES, REFERENCE_COLOUR, cut, grey_window, label_colour, through_regions
from nnunetv2_umcf.inspection.regions import Labels, Region
from nnunetv2_umcf.inspection.scan import Scan

TILE = 240  # pixels
COLUMNS = 4
_MARGIN = 1.08  # around the body
_JPEG_QUALITY = 75
_READ_BESIDE: dict[str | None, str] = {"FLAIR": "T2", "T1ce": "T1"}


class Tile(NamedTuple):
    row: int
    column: int
    channel: str
    plane: str
    point: Sequence[int]  # in the RAS volume
    regions: Sequence[Region]

    @property
    def axis(self) -> int:
        return PLANES[self.plane][0]


@dataclass(frozen=True)
class Pictures:
    files: dict[str, str]  # by layer: scan, and prediction and reference where there is one
    size: tuple[int, int]
    captions: list[tuple[Tile, str]]


def draw_case(
    scan: Scan, labels: Labels, mask: np.ndarray | None, reference: np.ndarray | None, stem: Path
) -> Pictures:
    """The masks are in RAS. Only pixels are written, so nothing of a header leaves with the pictures."""
    masks = {layer: each for layer, each in [("prediction", mask), ("reference", reference)] if each is not None}
    tiles = _choose_tiles(scan, labels, next((each for each in masks.values() if each.any()), None))
    size = COLUMNS * TILE, (tiles[-1].row + 1) * TILE
    windows = {name: grey_window(channel) for name, channel in scan.channels.items()}
    greys = Image.new("L", size)
    for tile in tiles:
        plane = cut(scan.channels[tile.channel], tile.axis, tile.point[tile.axis])
        grey = np.interp(plane, windows[tile.channel], [0, 255]) * (plane != 0)
        greys.paste(_fitted(grey, scan, tile.axis, Image.Resampling.BICUBIC), (tile.column * TILE, tile.row * TILE))
    files = {"scan": f"{stem.name}.jpg"}
    greys.save(stem.with_name(files["scan"]), quality=_JPEG_QUALITY, optimize=True)

    for layer, each in masks.items():
        files[layer] = f"{stem.name}-{layer}.png"
        outlines = _outlines(each, scan, labels, tiles, size, of_reference=layer == "reference")
        outlines.save(stem.with_name(files[layer]), transparency=0)
    captions = [(t, f"{t.channel}, {t.plane} {scan.slice_number(t.axis, t.point[t.axis])}") for t in tiles]
    return Pictures(files, size, captions)


def _choose_tiles(scan: Scan, labels: Labels, mask: np.ndarray | None) -> list[Tile]:
    """Three planes of each sequence that shows a region, then an axial plane of each other one."""
    shown, tiles = labels.by_channel(scan.channels), []
    others = [name for name in scan.channels if name not in shown]
    for row, (channel, regions) in enumerate(shown.items()):
        values = [value for region in regions for value in region.values]
        point = [(span.start + span.stop) // 2 for span in scan.body] if mask is None else through_regions(mask, values)
        tiles += [Tile(row, column, channel, plane, point, regions) for column, plane in enumerate(PLANES)]
        if others:
            partner = _READ_BESIDE.get(sequence_named(channel))
            other = next((name for name in others if sequence_named(name) == partner), others[0])
            others.remove(other)
            tiles.append(Tile(row, len(PLANES), other, "axial", point, regions))
    for place, other in enumerate(others, len(shown) * COLUMNS):
        tiles.append(tiles[0]._replace(row=place // COLUMNS, column=place % COLUMNS, channel=other))
    return tiles


def _outlines(
    mask: np.ndarray, scan: Scan, labels: Labels, tiles: list[Tile], size: tuple[int, int], *, of_reference: bool
) -> Image.Image:
    """A reference's are thin and of one colour, so that the prediction's still show beneath them."""
    numbers = np.zeros(size[::-1], np.uint8)
    for tile in tiles:
        plane = cut(mask, tile.axis, tile.point[tile.axis])
        place = numbers[tile.row * TILE :, tile.column * TILE :][:TILE, :TILE]
        for region in tile.regions:
            inside = np.asarray(_fitted(region_mask(plane, region.values), scan, tile.axis, Image.Resampling.NEAREST))
            outer = inside if of_reference else ndimage.maximum_filter(inside, 3)
            place[outer > ndimage.minimum_filter(inside, 3, mode="constant")] = labels.regions.index(region) + 1
    picture = Image.fromarray(numbers)
    colours = (REFERENCE_COLOUR if of_reference else label_colour(n) for n in range(len(labels.regions) + 1))
    picture.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    return picture


def _fitted(plane: np.ndarray, scan: Scan, axis: int, resampling: Image.Resampling) -> Image.Image:
    """A square around the body, at the same scale in mm for every plane and along both sides."""
    side_mm = _MARGIN * max((span.stop - span.start) * mm for span, mm in zip(scan.body, scan.spacing, strict=True))
    middle = np.delete([(span.start + span.stop) / 2 for span in scan.body], axis)
    y, x = plane.shape - middle  # `cut` turns the columns round, and a picture has its highest row first
    half_height, half_width = side_mm / 2 / np.delete(scan.spacing, axis)
    extent = x - half_width, y - half_height, x + half_width, y + half_height
    picture = Image.fromarray(np.ascontiguousarray(plane[::-1], np.uint8))
    return picture.transform((TILE, TILE), Image.Transform.EXTENT, extent, resampling)
