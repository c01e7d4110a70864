"""Drawing planes of (z, y, x) volumes in RAS, as radiologists read them: the patient's right is on the left."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from nnunetv2_umcf.evaluation.overlap import region_mask
from nnunetv2_umcf.files.grid import bounding_box
from text_priors.atomic import atomic_path

# For each plane: the axis that it cuts, and what lies at the picture's left and right edge.
PLANES = {"axial": (0, "R", "L"), "coronal": (1, "R", "L"), "sagittal": (2, "A", "P")}
COLOURS = ("#56B4E9", "#009E73", "#E69F00", "#CC79A7", "#F0E442", "#D55E00", "#0072B2")  # Okabe and Ito
REFERENCE_COLOUR = "#FF40FF"


def label_colour(label: int) -> str:
    return COLOURS[(label - 1) % len(COLOURS)]


def through_tumour(mask: np.ndarray) -> list[int]:
    """Along each axis, the plane that holds most of the mask; the middle one for an empty mask."""
    areas = [np.count_nonzero(mask, tuple({0, 1, 2} - {axis})) for axis in range(3)]
    return [int(area.argmax()) if area.any() else len(area) // 2 for area in areas]


def through_regions(mask: np.ndarray, values: Sequence[int]) -> list[int]:
    """As `through_tumour`, for the voxels with these values, or for all where there are none."""
    box = bounding_box(mask)
    inside = region_mask(mask[box], values)
    if not inside.any():
        return through_tumour(mask)
    return [span.start + index for span, index in zip(box, through_tumour(inside), strict=True)]


def cut(volume: np.ndarray, axis: int, index: int) -> np.ndarray:
    """A plane as it is shown, with its lowest row first."""
    return np.moveaxis(volume, axis, 0)[index, :, ::-1]


def grey_window(image: np.ndarray) -> tuple[float, float]:
    """The values that are shown as black and as white."""
    sample = image[::2, ::2, ::2]
    tissue = sample[sample != 0]
    low, high = np.percentile(tissue, [0.5, 99.8]) if tissue.size else (0, 0)
    return (float(low), float(high)) if low < high else (float(image.min()), float(image.max()))


class Plane:
    """One plane on one pair of axes, onto which volumes are laid."""

    def __init__(self, axes: Axes, name: str, point: Sequence[int], spacing: Sequence[float]) -> None:
        self.axes, (self.axis, left, right) = axes, PLANES[name]
        self.index, (height, width) = point[self.axis], np.delete(spacing, self.axis)
        self.aspect = height / width
        axes.set(xticks=[], yticks=[])
        for letter, x, align in ((left, 0.02, "left"), (right, 0.98, "right")):
            box = {"facecolor": "black", "pad": 2, "linewidth": 0}
            axes.text(x, 0.5, letter, transform=axes.transAxes, ha=align, va="center", color="white", bbox=box)

    def show(self, volume: np.ndarray, **style: Any) -> Any:
        plane = cut(volume, self.axis, self.index)
        return self.axes.imshow(plane, origin="lower", aspect=self.aspect, interpolation="nearest", **style)

    def show_scan(self, image: np.ndarray) -> None:
        low, high = grey_window(image)
        greys = colormaps["gray"].with_extremes(bad="black")
        self.show(np.ma.masked_equal(image, 0, copy=False), cmap=greys, vmin=low, vmax=high)

    def show_mask(self, mask: np.ndarray) -> None:
        top = max(int(mask.max()), 1)
        colours = ListedColormap([label_colour(label) for label in range(1, top + 1)])
        self.show(np.ma.masked_equal(mask, 0), cmap=colours, vmin=0.5, vmax=top + 0.5, alpha=0.65)

    def show_outline(self, inside: np.ndarray) -> None:
        plane = cut(inside, self.axis, self.index)
        if plane.any():
            self.axes.contour(plane, [0.5], colors=REFERENCE_COLOUR, linewidths=0.9)


def save_figure(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=110)
