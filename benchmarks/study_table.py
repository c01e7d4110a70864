"""A study's scores as two tables: each model's Dice, and what each ingredient adds."""

from collections import defaultdict

import numpy as np

from nnunetv2_umcf.brats.editions import patient_of
from nnunetv2_umcf.evaluation.intervals import paired_interval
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


def tabulate(runs: list[Scores]) -> str:
    """Runs with the same row are its seeds. Only cases that every run scored count."""
    by_row = defaultdict(list)
    for run in runs:
        for row, cases in run.items():
            by_row[row].append(cases)
    cases = sorted(set.intersection(*(set(seed) for seeds in by_row.values() for seed in seeds)))
    # (seeds, cases, WT TC ET)
    dice = {row: np.array([[seed[case][:3] for case in cases] for seed in seeds]) for row, seeds in by_row.items()}

    def interval(values: np.ndarray, baseline: np.ndarray, sign: str) -> str:
        found = paired_interval(values.mean((0, 2)), baseline.mean((0, 2)), [patient_of(case) for case in cases])
        return f"{found.mean:{sign}.3f} [{found.low:{sign}.3f}, {found.high:{sign}.3f}]"

    def row_of(name: str, values: np.ndarray) -> list[str]:
        by_seed = ", ".join(f"{mean:.3f}" for mean in values.mean((1, 2))) if len(values) > 1 else ""
        return [name, *(f"{mean:.3f}" for mean in values.mean((0, 1))), interval(values, 0 * values, ""), by_seed]

    variants = [row for row in dice if row.startswith("UMCF ") and "," not in row]
    ablations = [row for row in dice if row.startswith(("UMCF_no", "UMCF_pairwise")) and "," not in row]
    wanted = [*CONTRASTS, *((row[5:], row, "UMCF") for row in variants + ablations)]
    contrasts = [
        [what, f"{row} − {base}", interval(dice[row], dice[base], "+")]
        for what, row, base in wanted
        if {row, base} <= dice.keys()
    ]
    parts = [
        f"Dice on {len(cases)} held-out cases, with 95% bootstrap intervals over patients of the mean over seeds.",
        markdown_table(["Model", "WT", "TC", "ET", "Mean", "By seed"], (row_of(*row) for row in dice.items())),
        markdown_table(["Effect of", "Rows", "Paired difference"], contrasts) if contrasts else "",
    ]
    return "\n\n".join(filter(None, parts))
