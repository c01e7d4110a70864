"""The picture of an explanation."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from nnunetv2_umcf.evaluation.overlap import region_mask
from nnunetv2_umcf.inspection.explain import Explanation
from nnunetv2_umcf.inspection.planes import (
    PLANES,
    REFERENCE_COLOUR,
    Plane,
    label_colour,
    through_regions,
    through_tumour,
)
from nnunetv2_umcf.inspection.wording import tags_of
from text_priors import Phrase

STREAM_NAMES = {"V": "visual", "T": "text", "S": "spatial", "TS": "text × spatial"}
MOST_PHRASES = 10
INCHES_A_ROW = 3.1
_TITLE: dict[str, Any] = {"fontsize": 10, "parse_math": False}


def draw_explanation(case: Explanation) -> Figure:
    """A row of three planes for each sequence that shows a region, a row of maps, and the phrases."""
    shown = case.labels.by_channel(case.scan.channels)
    figure = Figure(figsize=(13, INCHES_A_ROW * (len(shown) + 2)), layout="constrained")
    figure.suptitle(case.case_id, fontsize=14, parse_math=False)
    top, middle, bottom = figure.subfigures(3, 1, squeeze=False, height_ratios=[len(shown), 1, 1])[:, 0]
    painted, rows = case.labels.painted(case.mask), top.subplots(len(shown), 4, squeeze=False)
    for row, (channel, regions) in zip(rows, shown.items(), strict=True):
        values = [value for region in regions for value in region.values]
        point = through_regions(case.mask if case.mask.any() or case.reference is None else case.reference, values)
        numbers = [case.labels.regions.index(region) + 1 for region in regions]
        for axes, name in zip(row, PLANES, strict=False):
            plane = _plane(axes, case, channel, name, point)
            axes.set_title(f"{channel}, {name} slice {case.scan.slice_number(plane.axis, plane.index)}", **_TITLE)
            plane.show_mask(np.where(region_mask(case.mask, values), np.minimum(painted, max(numbers)), 0))
            for region in regions if case.reference is not None else ():
                plane.show_outline(region_mask(np.asarray(case.reference), region.values))
        row[-1].axis("off")
    _draw_legend(rows[0, -1], case)
    _draw_maps(middle.subplots(1, 1 + len(case.gates)), case, next(iter(shown)))
    draw_phrases(bottom.subplots(), case.phrases)
    return figure


def _plane(axes: Axes, case: Explanation, channel: str, name: str, point: list[int]) -> Plane:
    plane = Plane(axes, name, point, case.scan.spacing)
    plane.show_scan(case.scan.channels[channel])
    return plane


def _draw_legend(axes: Axes, case: Explanation) -> None:
    entries: list[Artist] = [
        Patch(color=label_colour(number), label=f"{name}: {volume:.1f} ml")
        for number, (name, volume) in enumerate(case.volumes_ml.items(), 1)
    ]
    if case.reference is not None:
        entries.append(Line2D([], [], color=REFERENCE_COLOUR, label="the reference's outline"))
    for text in axes.legend(handles=entries, title="Predicted volumes", loc="center", fontsize=11).get_texts():
        text.set_parse_math(False)


def _draw_maps(row: np.ndarray, case: Explanation, channel: str) -> None:
    """The scales are the same for every case, so that a map that hardly varies looks flat."""
    point, outside = through_tumour(case.mask), case.scan.channels[channel] == 0
    number, equal_share = case.scan.slice_number(0, point[0]), 1 / len(case.gates)

    def heat(axes: Axes, title: str, values: np.ndarray, colours: str, top: float) -> ScalarMappable:
        axes.set_title(f"{title}\naxial slice {number}", **_TITLE)
        plane = _plane(axes, case, channel, "axial", point)
        return plane.show(np.ma.masked_array(values, outside), cmap=colours, vmin=0, vmax=top, alpha=0.8)

    for_field, *for_gates = row
    for_field.figure.colorbar(heat(for_field, "Semantic field", case.semantic_field, "magma", 1), shrink=0.7)
    for axes, (stream, weights) in zip(for_gates, case.gates.items(), strict=True):
        scale = heat(axes, f"Gate weight: {STREAM_NAMES[stream]}", weights, "coolwarm", 2 * equal_share)
    label = f"{equal_share:.2f} is an equal share"
    for_field.figure.colorbar(scale, ax=for_gates, shrink=0.7, extend="max", label=label)


def draw_phrases(axes: Axes, phrases: list[tuple[Phrase, float]]) -> None:
    shown = phrases[:MOST_PHRASES]
    if not shown:
        axes.axis("off")
        axes.text(0.5, 0.5, "No report: the generic prior was used.", ha="center", fontsize=12)
        return
    texts = (textwrap.shorten(phrase.text, 70, placeholder="…") for phrase, _ in shown)
    tags = (tags_of(phrase) for phrase, _ in shown)
    labels = [f"{text} [{tag}]" for text, tag in zip(texts, tags, strict=True)]
    axes.barh(range(len(shown)), [share for _, share in shown], color="#0072B2")
    axes.set_yticks(range(len(shown)), labels, fontsize=9, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.set_xlabel(f"Share of the attention within the tumour ({len(shown)} of {len(phrases)} phrases)")
