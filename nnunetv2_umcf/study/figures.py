"""A study's two figures: the paired differences, and references beside predictions."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.inspection.planes import Plane, label_colour, through_tumour
from nnunetv2_umcf.inspection.scan import Scan
from nnunetv2_umcf.study.cases import HeldOut
from nnunetv2_umcf.study.results import Results, Row

QUANTILES = {"worst": 0, "lower third": 1 / 3, "upper third": 2 / 3, "best": 1}


def draw_differences(results: Results) -> Figure:
    contrasts = [*results.contrasts, *results.ablations]
    figure = Figure(figsize=(9, 1.2 + 0.4 * len(contrasts)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="black", linewidth=0.8)
    for place, contrast in enumerate(contrasts):
        gains = list(results.differences(contrast, results.cases).values())
        axes.plot(gains, np.full(len(gains), place), "|", color="0.6", markersize=10)
        if found := results.difference(contrast, results.cases):
            axes.plot([found.low, found.mean, found.high], [place] * 3, "o-", color="#0072B2", markevery=[1])
    axes.set_yticks(range(len(contrasts)), [contrast.effect_of for contrast in contrasts], parse_math=False)
    axes.set_ylim(len(contrasts) - 0.5, -0.5)
    axes.set_xlabel("Change in mean Dice, with its 95% interval. Grey: single cases")
    return figure


def typical_cases(results: Results) -> dict[str, str]:
    """By rank in the mean Dice of all models, so that the choice favours none."""
    means = np.mean([results.case_means(row, results.cases) for row in results.costs], axis=0)
    ranked = [results.cases[index] for index in np.argsort(means, kind="stable")]
    return {ranked[round(share * (len(ranked) - 1))]: rank for rank, share in QUANTILES.items()}


def draw_cases(held_out: HeldOut, ranks: Mapping[str, str], masks: Mapping[str, Mapping[Row, Path]]) -> Figure:
    """A line for each case: its sequences, its reference, and the prediction of each row of `masks`."""
    labels = held_out.labels
    channels, rows = list(labels.by_channel(held_out.channels)), list(next(iter(masks.values())))
    columns = len(channels) + 1 + len(rows)
    figure = Figure(figsize=(2.1 * columns, 0.6 + 2.3 * len(ranks)), layout="constrained")
    lines = figure.subplots(len(ranks), columns, squeeze=False)
    for line, (case_id, rank) in zip(lines, ranks.items(), strict=True):
        group = held_out.group_of(case_id)
        scan = Scan.read(dict(zip(held_out.channels, group.files[case_id], strict=True)))
        reference = scan.in_ras(group.references.read(case_id, scan.header))
        point = through_tumour(labels.tumour(reference))
        panels = [(name, name, None) for name in channels] + [("Reference", channels[0], reference)]
        for row, path in masks[case_id].items():
            panels.append((row.title, channels[0], scan.in_ras(read_mask(path, scan.header)[0])))
        for axes, (title, channel, mask) in zip(line, panels, strict=True):
            plane = Plane(axes, "axial", point, scan.spacing)
            if channel in scan.channels:
                plane.show_scan(scan.channels[channel])
            if mask is not None:
                plane.show_mask(labels.painted(mask))
            if mask is not None and mask is not reference:
                dice = (f"{name} {overlap.dice:.2f}" for name, overlap in labels.overlaps(mask, reference).items())
                axes.set_xlabel(textwrap.fill(", ".join(dice), 30), fontsize=8, parse_math=False)
            if axes in lines[0]:
                axes.set_title(textwrap.fill(title, 22), fontsize=10, parse_math=False)
        line[0].set_ylabel(f"{case_id}\n{rank}, slice {scan.slice_number(0, point[0])}", fontsize=9, parse_math=False)
    patches = [Patch(color=label_colour(n), label=region.long_name) for n, region in enumerate(labels.regions, 1)]
    for text in figure.legend(handles=patches, loc="outside lower center", ncols=len(patches)).get_texts():
        text.set_parse_math(False)
    return figure
