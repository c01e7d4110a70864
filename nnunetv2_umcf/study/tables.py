"""A study's tables, as Markdown and as CSV."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from nnunetv2_umcf.evaluation.intervals import Interval
from nnunetv2_umcf.evaluation.tables import markdown_table, write_csv
from nnunetv2_umcf.study.models import TRUE
from nnunetv2_umcf.study.results import BASELINE, UMCF, Contrast, Results, Row
from text_priors.errors import name_some

Groups = Mapping[str, Sequence[str]]  # the cases under each column's title
METRICS = {"dice": "Dice", "iou": "IoU", "volume_similarity": "VS"}


def study_markdown(results: Results, groups: Groups) -> str:
    """With several `groups`, each has a column beside that of all cases."""
    columns: Groups = {f"All ({len(results.cases)})": results.cases}
    if len(groups) > 1:
        columns = {**columns, **{f"{name} ({len(cases)})": cases for name, cases in groups.items()}}
    parts = [
        "## Dice",
        f"The mean is over {', '.join(results.averaged)} and the seeds. Brackets hold 95% bootstrap intervals over "
        "patients, which leave out the variation between trainings.",
        _dice_table(results),
        *(["## Mean Dice by group", _group_table(results, columns)] if len(groups) > 1 else []),
        *(_effects(results, columns) if results.contrasts else []),
        *(["## Ablations", _ablation_table(results)] if results.ablations else []),
        "## Dice, intersection over union (IoU) and volume similarity (VS)",
        _metrics_table(results),
        *_costs(results),
    ]
    if results.doubtful:
        parts.append(f"Scored although their scans looked doubtful: {name_some(results.doubtful)}.")
    return "\n\n".join(parts)


def write_scores(results: Results, groups: Groups, path: Path) -> None:
    group_of = {case: name for name, cases in groups.items() for case in cases}
    lines = (
        [*row, seed, group_of[case], case, region, *(getattr(overlap, metric) for metric in METRICS)]
        for row, seeds in results.overlaps.items()
        for seed, cases in seeds.items()
        for case, regions in cases.items()
        for region, overlap in regions.items()
    )
    write_csv([*Row._fields, "seed", "group", "case_id", "region", *METRICS], lines, path)


def _main_rows(results: Results) -> list[Row]:
    """scores.csv has the other text models without their reports too."""
    return [row for row in results.overlaps if row.reports == TRUE or row._replace(reports=TRUE) == UMCF]


def _region_means(results: Results, row: Row, metric: str = "dice") -> list[str]:
    return [f"{mean:.3f}" for mean in results.scores(row, results.cases, results.regions, metric).mean((0, 1))]


def _dice_table(results: Results) -> str:
    seeded = any(len(seeds) > 1 for seeds in results.overlaps.values())

    def cells(row: Row) -> Iterator[str]:
        yield from (row.title, *_region_means(results, row), _text(results.mean(row, results.cases)))
        if seeded:
            by_seed = results.scores(row, results.cases, results.averaged).mean((1, 2))
            yield ", ".join(f"{mean:.3f}" for mean in by_seed)

    header = ["Model", *results.regions, "Mean", *["By seed"] * seeded]
    return markdown_table(header, (list(cells(row)) for row in _main_rows(results)))


def _group_table(results: Results, columns: Groups) -> str:
    lines = ([row.title, *(_text(results.mean(row, c)) for c in columns.values())] for row in _main_rows(results))
    return markdown_table(["Model", *columns], lines)


def _effects(results: Results, columns: Groups) -> list[str]:
    lines = (
        [contrast.effect_of, *(_text(results.difference(contrast, cases), "+") for cases in columns.values())]
        for contrast in results.contrasts
    )
    meanings = [
        f"- {contrast.effect_of}: “{contrast.row.title}” minus “{contrast.base.title}”"
        + (f", on the {len(results.with_report)} cases with a report." if contrast.of_text else ".")
        for contrast in results.contrasts
    ]
    table = markdown_table(["Effect of", *columns], lines)
    return ["## What each part adds", "Paired differences in mean Dice.", table, "\n".join(meanings)]


def _ablation_table(results: Results) -> str:
    rows = [UMCF, *(contrast.row for contrast in results.ablations), *[BASELINE] * (BASELINE in results.overlaps)]
    lines = (
        [
            row.title,
            f"{results.case_means(row, results.cases).mean():.3f}",
            *_region_means(results, row),
            "" if row == UMCF else _text(results.difference(Contrast("", row, UMCF), results.cases), "+"),
        ]
        for row in rows
    )
    return markdown_table(["Model", "Mean", *results.regions, "Against UMCF"], lines)


def _metrics_table(results: Results) -> str:
    header = [f"{title} {region}" for title in METRICS.values() for region in results.regions]
    lines = (
        [row.title, *(mean for metric in METRICS for mean in _region_means(results, row, metric))]
        for row in results.costs
    )
    return markdown_table(["Model", *header], lines)


def _costs(results: Results) -> list[str]:
    # Each column's title, its entry in a result, the unit, and the decimals.
    columns = [
        ("Parameters, millions", "parameters", 1e6, 2),
        ("Memory for a patch, MB", "patch_bytes", 1e6, 0),
        ("A patch, ms", "patch_seconds", 1e-3, 0),
        ("A case, s", "case_seconds", 1, 1),
        ("Training, min", "training_seconds", 60, 1),
    ]
    lines = (
        [row.title, *(f"{fmean(run[key] for run in runs) / unit:.{decimals}f}" for _, key, unit, decimals in columns)]
        for row, runs in results.costs.items()
    )
    devices = sorted({run["device"] for runs in results.costs.values() for run in runs})
    where = f"Measured on: {'; '.join(devices)}. Times are by the clock, so other work on the machine lengthens them."
    return ["## Parameters, memory and time", where, markdown_table(["Model", *(c[0] for c in columns)], lines)]


def _text(found: Interval | None, sign: str = "") -> str:
    if found is None:
        return "–"
    limits = "" if math.isnan(found.low) else f" [{found.low:{sign}.3f}, {found.high:{sign}.3f}]"
    return f"{found.mean:{sign}.3f}{limits}"
