"""Trains the papers' models and our controls at equal steps, and writes one table of their test Dice.

    python -m benchmarks.study TRAIN TEST --reports PATH --out DIR [--preset cpu-small] [--models NAME ...]

TRAIN and TEST are BraTS folders with masks. The same command continues a stopped study.
"""

import argparse
import csv
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import trainers
from benchmarks.workspace import STOCK, Workspace
from nnunetv2_umcf.brats.editions import patient_of
from nnunetv2_umcf.evaluation.intervals import paired_interval
from nnunetv2_umcf.evaluation.tables import markdown_table
from nnunetv2_umcf.files.datasets import find_dataset

CONTROLS = ["stock", "UMCF_baseline", "UMCF_headOnly", "UMCF", "UMCF-half"]
TRANSFORMERS = ["UNETR", "ModaUNETRS", "ModaUNETRE"]
ABLATIONS = [f"UMCF_{name}" for name in ("noV", "noT", "noS", "noTS", "noPFUG", "pairwise", "3DUNet")]
MATI_PAPER = [*TRANSFORMERS, "SwinUNETR", "UNetPP"]
EVERY_MODEL = [*CONTROLS, *ABLATIONS, "3DUNet", *MATI_PAPER]
WITH_TEXT = ["UMCF", "UMCF-half", *ABLATIONS]
SEEDED = ["UMCF", "UMCF_baseline"]
# The paper's transformer has 100 million parameters, and its schedule is made for 30,000 steps.
SMALL_TRANSFORMER = "transformer_width=96 transformer_depth=4 transformer_heads=4 features=8 learning_rate=0.002"
# Each line of the second table: what it isolates, a row, and the row that it is set against.
CONTRASTS = [
    ("The recipe", "UMCF_baseline", "stock"),
    ("The head's loss", "UMCF_headOnly", "UMCF_baseline"),
    ("The fusion, without text", "UMCF, no reports", "UMCF_baseline"),
    ("The text", "UMCF", "UMCF, no reports"),
    ("The right text", "UMCF", "UMCF, shuffled reports"),
    ("MATI at the skips", "ModaUNETRS", "UNETR"),
    ("MATI in the encoder", "ModaUNETRE", "UNETR"),
]
Scores = dict[str, dict[str, list[float]]]  # by row and case, the Dice of each region


def run_one(space: Workspace, args: argparse.Namespace, model: str, seed: int) -> Scores:
    """Train on all of TRAIN, and predict TEST with nnU-Net's tiles and flips."""
    trainer = STOCK if model == "stock" else "nnUNetTrainer" + model.removesuffix("-half")
    small = args.preset == "cpu-small"
    epochs = args.epochs or (20 if small else 1000)
    settings = f"seed={seed} epochs={epochs // 2 if model.endswith('-half') else epochs}"
    if model in MATI_PAPER:
        settings += f" halving_epochs={max(epochs // (2 if small else 10), 1)}"
        settings += f" {SMALL_TRANSFORMER}" if small and model in TRANSFORMERS else ""
    name = f"{model}-{seed}"
    space.run(f"umcf configure 1 {name} --set {settings}" + (f" --preset {args.preset}" if args.preset else ""))
    space.apart(trainers.train, 1, name, trainer, args.device)
    raw, table = find_dataset(1).raw, space.root / f"{name}.csv"
    command = f"umcf text-effect -m {{}} -f all -i {{}} --csv {{}} --device {args.device}"
    space.run(command, space.model(1, name, trainer), raw / "imagesTs", table)
    suffixes = (
        {"true": "", "shuffled": ", shuffled reports", "none": ", no reports"} if model in WITH_TEXT else {"true": ""}
    )
    scores: Scores = defaultdict(lambda: defaultdict(list))
    with table.open(encoding="utf-8") as file:
        for line in csv.DictReader(file):
            if line["reports"] in suffixes:
                scores[model + suffixes[line["reports"]]][line["case_id"]].append(float(line["dice"]))
    return scores


def tabulate(runs: list[Scores]) -> str:
    by_row = defaultdict(list)
    for run in runs:
        for row, cases in run.items():
            by_row[row].append(cases)
    cases = sorted(set.intersection(*(set(seed) for seeds in by_row.values() for seed in seeds)))
    dice = {row: np.array([[seed[case] for case in cases] for seed in seeds]) for row, seeds in by_row.items()}

    def interval(row: str, against: str | None = None) -> str:
        """Over patients, of the mean over seeds and regions."""
        baseline = dice[against].mean((0, 2)) if against else np.zeros(len(cases))
        found = paired_interval(dice[row].mean((0, 2)), baseline, [patient_of(case) for case in cases])
        sign = "+" if against else ""
        return f"{found.mean:{sign}.3f} [{found.low:{sign}.3f}, {found.high:{sign}.3f}]"

    rows = [
        [
            row,
            *(f"{v:.3f}" for v in values.mean((0, 1))[:3]),
            interval(row),
            ", ".join(f"{v:.3f}" for v in values.mean((1, 2))),
        ]
        for row, values in dice.items()
    ]
    contrasts = [
        [what, f"{row} − {base}", interval(row, base)] for what, row, base in CONTRASTS if {row, base} <= dice.keys()
    ]
    return "\n\n".join(
        [
            f"Dice on {len(cases)} test cases, with 95% bootstrap intervals over patients.",
            markdown_table(["Model", "WT", "TC", "ET", "Mean", "By seed"], rows),
            markdown_table(["Effect of", "Rows", "Paired difference"], contrasts) if contrasts else "",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--reports", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--edition", default="2020")
    parser.add_argument("--encoder", default="biomedclip")
    parser.add_argument("--preset", choices=["cpu-small"], help="default: nnU-Net's own 3d_fullres plan")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--models", nargs="+", choices=[*EVERY_MODEL, "all"], default=CONTROLS + TRANSFORMERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help=f"all but 0 are for {SEEDED} only")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    args = parser.parse_args()
    space = Workspace(args.out)
    space.prepare(1, args.train, args.edition, args.encoder, reports=args.reports, test=args.test)
    models = EVERY_MODEL if "all" in args.models else args.models
    jobs = [(model, seed) for model in models for seed in args.seeds if seed == 0 or model in SEEDED]
    table = tabulate([space.remembered(f"{job[0]}-{job[1]}", partial(run_one, space, args, *job)) for job in jobs])
    (space.root / "study.md").write_text(table + "\n", encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main()
