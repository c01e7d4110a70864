"""Scores as Markdown, which also reads well on a terminal, and as CSV."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation.compare import Comparison
from nnunetv2_umcf.evaluation.conventions import column_name, convention, title
from nnunetv2_umcf.evaluation.evaluate import MEAN, ScoreTable
from nnunetv2_umcf.evaluation.intervals import RESAMPLES, Interval
from nnunetv2_umcf.evaluation.scores import METRICS, metrics_of
from text_priors.atomic import atomic_path


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is names, set left and escaped so that they stay text; the others are set right."""
    lines = [list(header), *([_escape(name), *cells] for name, *cells in rows)]
    first, *widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    padded = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]], path: Path) -> None:
    """Write atomically, with six decimals, and so that no spreadsheet takes a name for a formula."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(map(_csv_cell, row) for row in rows)])


def write_case_scores(scores: ScoreTable, path: Path) -> None:
    rows = ([case_id, region, *values] for case_id, case in scores.cases.items() for region, values in case.items())
    write_csv(["case_id", "region", *(column_name(metric, scores.edition) for metric in METRICS)], rows, path)


def cases_table(scores: ScoreTable) -> str:
    """Each case's Dice and HD95."""
    columns = [(region, metric) for metric in ("dice", "hd95") for region in scores.regions if region != MEAN]
    cells = [[_number(value, metric) for value in scores.column(region, metric)] for region, metric in columns]
    header = ["Case", *(f"{title(metric, scores.edition)} {region}" for region, metric in columns)]
    return markdown_table(header, zip(scores.cases, *cells, strict=True))


def summary_table(tables: Mapping[str, ScoreTable]) -> str:
    """Means by region. Several tables are interleaved, and their rows end in their names."""
    first = next(iter(tables.values()))
    metrics = metrics_of(first.edition)
    rows = [
        [f"{region} {name}".strip(), *(_number(table.column(region, metric).mean(), metric) for metric in metrics)]
        for region in first.regions
        for name, table in tables.items()
    ]
    return markdown_table(["Region", *(title(metric, first.edition) for metric in metrics)], rows)


def comparison_markdown(comparison: Comparison, metrics: Sequence[str]) -> str:
    """The papers' form, models down and regions across, then the paired differences."""
    edition = comparison.edition
    if lacking := [metric for metric in metrics if metric not in metrics_of(edition)]:
        raise UmcfError(f"The scorer of {edition.title} has no {lacking[0]}. Leave it out of --metrics.")
    columns = [(region, metric) for metric in metrics for region in comparison.baseline.regions]
    cells = {model: {column: comparison.cell(model, *column) for column in columns} for model in comparison.scores}
    means = [[model, *(_number(row[column].mean, column[1]) for column in columns)] for model, row in cells.items()]
    folds = f", out of fold ({', '.join(map(str, comparison.folds))})" if comparison.folds else ""
    parts = [
        f"{edition.title}: means over {len(comparison.baseline.cases)} cases{folds}.",
        markdown_table(["Model", *(f"{title(metric, edition)} {region}" for region, metric in columns)], means),
    ]
    if comparison.unused_folds:
        parts.insert(
            1, f"Left out, as not every model has finished it: fold {', '.join(map(str, comparison.unused_folds))}."
        )
    baseline, *others = cells
    if others:
        parts.append(
            f"Differences from {_escape(baseline)}, with 95% paired bootstrap intervals over patients "
            f"({RESAMPLES:,} resamples). Bold intervals exclude 0; none is corrected for multiple comparisons."
        )
        for metric in metrics:
            regions = comparison.baseline.regions
            rows = [
                [model, *(_interval(cells[model][r, metric].difference, metric) for r in regions)] for model in others
            ]
            parts.append(markdown_table([title(metric, edition), *regions], rows))
    return "\n\n".join([*parts, convention(edition)]) + "\n"


def write_comparison(comparison: Comparison, path: Path) -> None:
    rows = []
    for model, table in comparison.scores.items():
        for metric in metrics_of(comparison.edition):
            name = column_name(metric, comparison.edition)
            for region in table.regions:
                mean, sd, difference = comparison.cell(model, region, metric)
                limits = [difference.mean, difference.low, difference.high] if difference else [None] * 3
                rows.append([model, name, region, len(table.cases), mean, sd, *limits])
    write_csv(["model", "metric", "region", "cases", "mean", "sd", "difference", "low", "high"], rows, path)


def _number(value: float, metric: str, sign: str = "") -> str:
    return f"{value:{sign}.{2 if metric.endswith('hd95') else 4}f}"


def _interval(interval: Interval | None, metric: str) -> str:
    assert interval is not None
    mean, low, high = (_number(value, metric, "+") for value in (interval.mean, interval.low, interval.high))
    if math.isnan(interval.low):
        return mean
    return f"**{mean} ({low}, {high})**" if interval.excludes_zero else f"{mean} ({low}, {high})"


def _escape(name: str) -> str:
    # Underscores between letters or digits, as in every trainer's name, have no meaning in Markdown.
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(name.split()))


def _csv_cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6f}"
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
