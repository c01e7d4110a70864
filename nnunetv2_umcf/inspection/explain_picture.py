"""The picture of an explanation."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nnunetv2_umcf.evaluation.planes import PLANES, Plane, label_colour, through_tumour
from nnunetv2_umcf.inspection.explain import Explanation

STREAM_NAMES = {"V": "visual", "T": "text", "S": "spatial", "TS": "text × spatial"}
MOST_PHRASES = 10


def draw_explanation(case: Explanation) -> Figure:
    figure = Figure(figsize=(13, 11), layout="constrained")
    figure.suptitle(case.case_id, fontsize=14, parse_math=False)
    top, middle, bottom = figure.subfigures(3, 1, squeeze=False, height_ratios=[1.1, 1, 1.1])[:, 0]
    point, brain = through_tumour(case.mask), case.image != 0

    def plane(axes: Axes, name: str, title: str) -> Plane:
        axes.set_title(title, fontsize=10, parse_math=False)
        drawn = Plane(axes, name, point, case.spacing)
        drawn.show_scan(case.image)
        return drawn

    def heat(axes: Axes, title: str, values: np.ndarray, colours: str) -> None:
        shown = plane(axes, "axial", title).show(np.ma.masked_array(values, ~brain), cmap=colours, alpha=0.8)
        axes.figure.colorbar(shown, ax=axes, shrink=0.7)

    *with_mask, for_field = top.subplots(1, 4)
    for axes, name in zip(with_mask, PLANES, strict=True):
        plane(axes, name, f"{case.channel_name}, {name}").show_mask(case.mask)
    heat(for_field, "Semantic field", case.semantic_field, "magma")
    for axes, (stream, weights) in zip(middle.subplots(1, len(case.gates)), case.gates.items(), strict=True):
        heat(axes, f"Gate weight: {STREAM_NAMES[stream]}", weights, "viridis")

    for_phrases, for_volumes = bottom.subplots(1, 2, width_ratios=[3, 2])
    _draw_phrases(for_phrases, case)
    for_volumes.axis("off")
    legend = [
        Patch(color=label_colour(_own_label(name, case)), label=f"{name}: {volume:.1f} ml")
        for name, volume in case.volumes_ml.items()
    ]
    for text in for_volumes.legend(handles=legend, title="Predicted volumes", loc="center", fontsize=11).get_texts():
        text.set_parse_math(False)
    return figure


def _own_label(region: str, case: Explanation) -> int:
    """The label that shows where a region is not covered by a smaller one inside it."""
    labels = set(case.regions[region])
    inner = [set(other) for other in case.regions.values() if set(other) < labels]
    return min(labels.difference(*inner) or labels)


def _draw_phrases(axes: Axes, case: Explanation) -> None:
    shown = case.phrases[:MOST_PHRASES]
    if not shown:
        axes.axis("off")
        axes.text(0.5, 0.5, "No report: the generic prior was used.", ha="center", fontsize=12)
        return
    texts = (textwrap.shorten(phrase.text, 70, placeholder="…") for phrase, _ in shown)
    tags = (", ".join(filter(None, [phrase.status, phrase.side])) for phrase, _ in shown)
    labels = [f"{text} [{tag}]" for text, tag in zip(texts, tags, strict=True)]
    axes.barh(range(len(shown)), [share for _, share in shown], color="#0072B2")
    axes.set_yticks(range(len(shown)), labels, fontsize=9, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(f"Share of the attention within the tumour ({len(shown)} of {len(case.phrases)} phrases)")
