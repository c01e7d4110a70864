"""How well `umcf review` finds the bad masks and the wrong reports, and how long its page takes.

    python -m benchmarks.review ranking MODEL DATA --out DIR [--folds all]
    python -m benchmarks.review speed DATA --out DIR [--cases 219]

DATA is the folder of real cases that docs/architecture.md describes. MODEL must not have been trained on its test,
low-grade or African cases.
"""

import argparse
import csv
import time
from itertools import cycle
from pathlib import Path
from statistics import fmean

from nnunetv2_umcf.cli.main import main as umcf
from nnunetv2_umcf.evaluation.evaluate import MEAN, evaluate
from nnunetv2_umcf.files.cases import find_cases, find_masks
from nnunetv2_umcf.files.names import SEQUENCES
from tests.review.browser import chromium
from text_priors import read_reports, swap_sides, tumour_side

GROUPS = {"brats2020_2mm/test": "2020", "brats2020_2mm/low_grade": "2020", "africa_2mm": "2023"}
WORST, FIRST, EXCHANGED = 5, 10, 10


def run(*words: object) -> None:
    if umcf([str(word) for word in words]):
        raise SystemExit(1)


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target.resolve())


def predict_and_review(args: argparse.Namespace, name: str, reports: dict[str, str]) -> dict[str, list[str]]:
    """Each case's flags, in the review's order. The model reads the same reports as the review does."""
    images, folder = args.out / "images", args.out / name
    (folder / "reports").mkdir(parents=True, exist_ok=True)
    for case_id, text in reports.items():
        (folder / "reports" / f"{case_id}.txt").write_text(text, encoding="utf-8")
    given = ["-i", images, "--reports", folder / "reports"]
    run("predict", *given, "-o", args.out / "masks", "-m", args.model, "-f", *args.folds, "--continue-prediction")
    run("review", args.out / "masks", *given, "-o", folder / "review")
    with (folder / "review" / "cases.csv").open(encoding="utf-8") as file:
        return {row["case_id"]: row["flags"].split() for row in csv.DictReader(file)}


def ranking(args: argparse.Namespace) -> None:
    cases = [case for group in GROUPS for case in sorted((args.data / group).iterdir())]
    for case in cases:
        link(args.out / "images" / case.name, case)
    reports = read_reports(args.data / "textbrats_reports.csv", [case.name for case in cases])
    true = predict_and_review(args, "true", reports.texts)
    dice = {}
    for group, edition in GROUPS.items():
        scores = evaluate(args.out / "masks", args.data / group, edition).scores
        dice |= dict(zip(scores.cases, scores.column(MEAN, "dice"), strict=True))

    # The first by name of those that exchanging changes: a report of both sides stays what it is.
    one_sided = [case for case in sorted(reports.phrases) if tumour_side(reports.phrases[case]) in ("left", "right")]
    chosen = one_sided[:EXCHANGED]
    wrong = predict_and_review(args, "exchanged", reports.texts | {c: swap_sides(reports.texts[c]) for c in chosen})

    print("\nPlace, case, mean Dice, flags")
    for place, (case_id, flags) in enumerate(true.items(), 1):
        print(f"{place:3} {case_id:22} {dice[case_id]:.3f} {' '.join(flags)}")
    places = [list(true).index(case_id) + 1 for case_id in sorted(dice, key=dice.__getitem__)[:WORST]]
    print(f"Of the {WORST} worst, {sum(place <= FIRST for place in places)} are among the first {FIRST}: {places}")
    for name, group in (("Flagged", [c for c in true if true[c]]), ("Not flagged", [c for c in true if not true[c]])):
        print(f"{name}: {len(group)} cases, mean Dice {fmean([dice[case_id] for case_id in group] or [0]):.3f}")
    print(f"Reports: {len(reports.phrases)}, of which {len(one_sided)} give the tumour one side")
    print(f"Exchanged reports that are flagged: {sum('side' in wrong[c] for c in chosen)} of {len(chosen)}")
    print(f"True reports that are flagged: {sum('side' in flags for flags in true.values())} of {len(reports.phrases)}")


def speed(args: argparse.Namespace) -> None:
    """The full-size cases under many names, each with its report, and its own mask as prediction and reference."""
    source = args.data / "brats2020_1mm"
    files, masks = find_cases(source, SEQUENCES), find_masks(source)
    texts = read_reports(args.data / "textbrats_reports.csv", list(files)).texts
    for number, case_id in zip(range(args.cases), cycle(files)):
        name = f"case{number:04d}"
        link(args.out / "masks" / f"{name}.nii.gz", masks[case_id])
        for channel, path in enumerate(files[case_id]):
            link(args.out / "images" / f"{name}_{channel:04d}.nii.gz", path)
        (args.out / "images" / f"{name}.txt").write_text(texts[case_id], encoding="utf-8")

    review, started = args.out / "review", time.process_time()
    given = ["-i", args.out / "images", "--references", args.out / "masks", "--edition", "2020"]
    run("review", args.out / "masks", *given, "-o", review)
    print(f"CPU-seconds a case: {(time.process_time() - started) / args.cases:.2f}")
    print(f"The folder: {sum(path.stat().st_size for path in review.rglob('*')) / 1e6:.1f} MB")
    with chromium() as browser:
        started = time.perf_counter()
        browser.get((review / "index.html").resolve().as_uri())
        browser.get_screenshot_as_png()
        print(f"Seconds until the page is loaded and drawn: {time.perf_counter() - started:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    of_ranking, of_speed = commands.add_parser("ranking"), commands.add_parser("speed")
    of_ranking.add_argument("model", type=Path)
    of_ranking.add_argument("--folds", nargs="+", default=["all"])
    of_speed.add_argument("--cases", type=int, default=219)
    for command, measure in ((of_ranking, ranking), (of_speed, speed)):
        command.add_argument("data", type=Path)
        command.add_argument("--out", type=Path, required=True)
        command.set_defaults(measure=measure)
    args = parser.parse_args()
    args.measure(args)


if __name__ == "__main__":
    main()
