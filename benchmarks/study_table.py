"""A study's scores as two tables and a picture: each model's Dice, and what each ingredient adds."""

from collections import defaultdict
from itertools import starmap

import numpy as np
from matplotlib.figure import Figure

from nnunetv2_umcf.brats.editions import patient_of
from nnunetv2_umcf.evaluation.intervals import Interval, paired_interval
from nnunetv2_umcf.evaluation.tables import markdown_table

SHUFFLED, NO_REPORTS = ", shuffled reports", ", no reports"
# What each line of the second table isolates, a row, and the row that it is set against.
CONTRASTS = [
    ("Everything", "UMCF", "stock"),
    ("Everything, at half the steps", "UMCF-half", "stock"),
    ("The recipe", "UMCF_baseline", "stock"),
    ("The head's loss", "UMCF_headOnly", "UMCF_baseline"),
    ("The fusion with its head, without text", "UMCF" + NO_REPORTS, "UMCF_baseline"),
    ("The text", "UMCF", "UMCF" + NO_REPORTS),
    ("The right text", "UMCF", "UMCF" + SHUFFLED),
    ("MATI at the skips", "ModaUNETRS", "UNETR"),
    ("MATI in the encoder", "ModaUNETRE", "UNETR"),
]
Scores = dict[str, dict[str, list[float]]]  # by row and case, the Dice of each region


class Study:
    """Runs with the same row are its seeds. Only cases that every run scored count."""

    def __init__(self, runs: list[Scores]) -> None:
        by_row = defaultdict(list)
        for run in runs:
            for row, cases in run.items():
                by_row[row].append(cases)
        self.cases = sorted(set.intersection(*(set(seed) for seeds in by_row.values() for seed in seeds)))
        # Each is (seeds, cases, WT TC ET).
        self.dice = {row: np.array([[seed[c][:3] for c in self.cases] for seed in by_row[row]]) for row in by_row}
        changed = [row for row in self.dice if row.startswith(("UMCF ", "UMCF_no", "UMCF_pair")) and "," not in row]
        wanted = [*CONTRASTS, *((row[len("UMCF ") :], row, "UMCF") for row in changed)]
        self.contrasts = [(what, row, base) for what, row, base in wanted if {row, base} <= self.dice.keys()]

    def interval(self, row: str, base: str | None = None) -> Interval:
        baseline = self.dice[base].mean((0, 2)) if base else np.zeros(len(self.cases))
        return paired_interval(self.dice[row].mean((0, 2)), baseline, [patient_of(case) for case in self.cases])

    def tables(self) -> str:
        def text(found: Interval, sign: str = "") -> str:
            return f"{found.mean:{sign}.3f} [{found.low:{sign}.3f}, {found.high:{sign}.3f}]"

        def line(row: str, dice: np.ndarray) -> list[str]:
            by_seed = ", ".join(f"{mean:.3f}" for mean in dice.mean((1, 2))) if len(dice) > 1 else ""
            return [row, *(f"{mean:.3f}" for mean in dice.mean((0, 1))), text(self.interval(row)), by_seed]

        effects = [[what, f"{row} − {base}", text(self.interval(row, base), "+")] for what, row, base in self.contrasts]
        parts = [
            f"Dice on {len(self.cases)} held-out cases, with 95% bootstrap intervals over patients of the seeds' mean.",
            markdown_table(["Model", "WT", "TC", "ET", "Mean", "By seed"], starmap(line, self.dice.items())),
            markdown_table(["Effect of", "Rows", "Paired difference"], effects) if effects else "",
        ]
        return "\n\n".join(filter(None, parts))

    def picture(self) -> Figure:
        """Each contrast's interval, over the cases' own differences."""
        figure = Figure(figsize=(8, 1.2 + 0.4 * len(self.contrasts)), layout="constrained")
        axes = figure.subplots()
        axes.axvline(0, color="black", linewidth=0.8)
        for place, (_, row, base) in enumerate(self.contrasts):
            found, cases = self.interval(row, base), self.dice[row].mean((0, 2)) - self.dice[base].mean((0, 2))
            axes.plot(cases, np.full(len(cases), place), "|", color="0.6", markersize=10)
            axes.plot([found.low, found.mean, found.high], [place] * 3, "o-", color="#0072B2", markevery=[1])
        axes.set_yticks(range(len(self.contrasts)), [what for what, _, _ in self.contrasts])
        axes.invert_yaxis()
        axes.set_xlabel("Change in mean Dice, with its 95% interval. Grey: single cases")
        return figure
