"""Trains the papers' models and our controls at equal steps, and writes one table of their Dice.

    python -m benchmarks.study TRAIN TEST --reports PATH --out DIR [--preset cpu-small] [--models NAME ...]
    python -m benchmarks.study TRAIN --reports PATH --out DIR --models UMCF --vary tau=0.3 learning_rate=0.001

TRAIN and TEST are BraTS folders with masks. Without TEST, half of TRAIN's patients are held out: choose settings that
way. The same command continues a stopped study, and trains nothing twice.
"""

import argparse
import csv
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import trainers
from benchmarks.study_table import NO_REPORTS, SHUFFLED, Scores, Study
from benchmarks.workspace import STOCK, Workspace
from nnunetv2_umcf.brats.editions import find_edition, patient_of
from nnunetv2_umcf.brats.sources import find_sources
from nnunetv2_umcf.evaluation.planes import save_figure
from nnunetv2_umcf.files.batch import refuse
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
# The options that all rows of one study must share.
DESIGN = ("train", "test", "reports", "edition", "encoder", "preset", "epochs", "half", "disable_tta")


class Run(NamedTuple):
    model: str
    seed: int
    change: str = ""  # KEY=VALUE

    @property
    def row(self) -> str:
        return f"{self.model} {self.change}".strip()

    @property
    def name(self) -> str:
        return f"{self.row}-{self.seed}".replace(" ", "-")


def train_and_score(space: Workspace, args: argparse.Namespace, run: Run) -> Scores:
    """Train on all training cases, and predict the test cases with nnU-Net's tiles."""
    trainer = STOCK if run.model == "stock" else "nnUNetTrainer" + run.model.removesuffix("-half")
    small = args.preset == "cpu-small"
    epochs = args.epochs or (20 if small else 1000)
    settings = f"seed={run.seed} epochs={max(epochs // 2, 1) if run.model.endswith('-half') else epochs} {run.change}"
    if run.model in MATI_PAPER:
        settings += f" halving_epochs={max(epochs // (2 if small else 10), 1)}"
        settings += f" {SMALL_TRANSFORMER}" if small and run.model in TRANSFORMERS else ""
    space.run(f"umcf configure 1 {run.name} --set {settings}" + (f" --preset {args.preset}" if args.preset else ""))
    space.apart(trainers.train, 1, run.name, trainer, args.device)

    table, flips = space.root / f"{run.name}.csv", " --disable-tta" * args.disable_tta
    command = f"umcf text-effect -m {{}} -f all -i {{}} --csv {{}} --device {args.device}{flips}"
    space.run(command, space.model(1, run.name, trainer), find_dataset(1).raw / "imagesTs", table)
    suffixes = {"true": ""} | ({"shuffled": SHUFFLED, "none": NO_REPORTS} if run.model in WITH_TEXT else {})
    scores: Scores = defaultdict(lambda: defaultdict(list))
    with table.open(encoding="utf-8") as file:
        for line in csv.DictReader(file):
            if line["reports"] in suffixes:
                scores[run.row + suffixes[line["reports"]]][line["case_id"]].append(float(line["dice"]))
    return scores


def split_in_halves(source: Path, edition: str, root: Path) -> list[Path]:
    """Two folders of links to the cases. Patients go to each by turns."""
    cases, faults = find_sources(source, None, find_edition(edition))
    refuse(faults)
    labelled = {case_id: case for case_id, case in cases.items() if case.mask}
    patients, halves = sorted(set(map(patient_of, labelled))), [root / "half0", root / "half1"]
    for case_id, case in labelled.items():
        for path in case.files:
            link = halves[patients.index(patient_of(case_id)) % 2] / path.relative_to(source.absolute())
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(path)
    return halves


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path, nargs="?")
    parser.add_argument("--reports", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--edition", default="2020")
    parser.add_argument("--encoder", default="biomedclip")
    parser.add_argument("--preset", choices=["cpu-small"], help="default: nnU-Net's own 3d_fullres plan")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--models", nargs="*", choices=[*EVERY_MODEL, "all"], default=CONTROLS + TRANSFORMERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help=f"all but the first are for {SEEDED} only")
    parser.add_argument(
        "--vary", nargs="+", default=[], metavar="KEY=VALUE", help="a row of UMCF for each; quote several for one row"
    )
    parser.add_argument("--half", type=int, choices=(0, 1), default=0, help="without TEST: which half is held out")
    parser.add_argument("--disable-tta", action="store_true", help="predict without flips")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    space = Workspace(args.out)
    design = {name: getattr(args, name) for name in DESIGN}
    design = {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in design.items()}
    begun = space.remembered("design", design.copy)
    if changed := [f"{name} {begun[name]}, not {value}" for name, value in design.items() if begun[name] != value]:
        raise SystemExit(f"The study in {args.out} was begun with {'; '.join(changed)}. Name another --out.")
    train, test = args.train, args.test
    if test is None:
        halves = split_in_halves(train, args.edition, space.root)
        train, test = halves[1 - args.half], halves[args.half]
    space.prepare(1, train, args.edition, args.encoder, reports=args.reports, test=test)

    models, first_seed = EVERY_MODEL if "all" in args.models else args.models, args.seeds[0]
    runs = [Run(model, seed) for model in models for seed in args.seeds if seed == first_seed or model in SEEDED]
    runs += [Run("UMCF", first_seed, change) for change in args.vary]
    study = Study([space.remembered(run.name, partial(train_and_score, space, args, run)) for run in runs])
    tables = study.tables()
    (space.root / "study.md").write_text(tables + "\n", encoding="utf-8")
    if study.contrasts:
        save_figure(study.picture(), space.root / "study.png")
    print(tables)


if __name__ == "__main__":
    main()
