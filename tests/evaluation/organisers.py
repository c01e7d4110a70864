"""Our scores beside those of the organisers' own scripts, which are not part of this repository.

    python -m tests.evaluation.organisers PYTHON SCRIPTS [--pairs 50] [--record]

PYTHON has the scripts' old dependencies, and SCRIPTS holds their checkouts: see docs/evaluation.md.
"""

import argparse
import csv
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from scipy import ndimage

from nnunetv2_umcf.evaluation.evaluate import evaluate

# edition: the checkout, the script, its name for the challenge, and how many labels there are
SCRIPTS = {
    "2023": ("2023", "metrics", "BraTS-GLI", 3),
    "2023-men": ("2023", "metrics", "BraTS-MEN", 3),
    "2023-met": ("2023", "metrics", "BraTS-MET", 3),
    "2024-met": ("2024", "metrics_MET", "BraTS-MET", 3),
    "2025-gli": ("2025", "metrics_GLI", "BraTS-GLI", 4),
    "2025-ped": ("2025", "metrics_PED", "BraTS-PED", 4),
    "2025-ssa": ("2025", "metrics_SSA", "BraTS-SSA", 3),
    "2025-met": ("2025", "metrics_MET", "BraTS-MET", 4),
    "2025-men": ("2025", "metrics_MEN", "BraTS-MEN", 3),
    "2025-men-rt": ("2025", "metrics_MEN_RT", "BraTS-MEN-RT", 1),
}
COLUMNS = {
    "lesion_dice": "LesionWise_Score_Dice",
    "lesion_hd95": "LesionWise_Score_HD95",
    "lesion_nsd_0.5": "LesionWise_Score_NSD @ 0.5",
    "lesion_nsd_1.0": "LesionWise_Score_NSD @ 1.0",
}
RECORDED = Path(__file__).with_name("organisers_scores.csv")
RECORDED_SEEDS = (0, 1, 3, 6, 13, 15, 22, 30)  # 6 and 13 have an empty mask; in the last three, tissues join lesions
_DRIVER = """
import importlib, json, sys, time
checkout, script, challenge, *files = sys.argv[1:]
sys.path.insert(0, checkout)
score, tables = importlib.import_module(script).get_LesionWiseResults, []
start = time.process_time()
for prediction, reference in zip(files[::2], files[1::2]):
    table = score(prediction, reference, challenge)
    tables.append((table[0] if isinstance(table, tuple) else table).set_index("Labels").to_dict("index"))
json.dump([tables, time.process_time() - start], open("result.json", "w"))
"""


def seeded_pair(seed, labels):
    """A prediction, its reference and their affine: ragged lesions of mixed tissues, missed, false, tiny or cut off."""
    random = np.random.RandomState(seed)  # whose stream never changes
    shape = random.randint(26, 44, 3)
    spacing = random.choice([0.5, 0.8, 0.9375, 1, 1.2, 3], 3) if seed % 2 else np.ones(3)
    prediction, reference = masks = np.zeros((2, *shape), np.uint8)
    voxels = np.moveaxis(np.indices(shape), 0, -1)
    for _ in range(random.randint(1, 7)):
        centre, radii = random.rand(3) * shape, random.uniform(0.6, 1.4, 3) * random.choice([1.2, 2, 3, 5, 9])
        tissues = ndimage.gaussian_filter(random.randn(labels, *shape), (0, 2, 2, 2))
        tissues += 0.08 * random.randn(labels, 1, 1, 1)
        for mask in masks:
            if random.rand() < 0.85:
                depth = np.linalg.norm((voxels - centre - 0.8 * random.randn(3)) / radii, axis=-1)
                inside = depth + ndimage.gaussian_filter(random.randn(*shape), 1) < 1
                mask[inside] = 1 + (tissues + 0.005 * random.randn(*tissues.shape)).argmax(axis=0)[inside]
    for _ in range(random.randint(5)):
        speck = tuple(slice(start, start + random.randint(1, 4)) for start in random.randint(shape))
        prediction[speck] = random.randint(labels) + 1
    if seed % 7 == 6:
        masks[seed % 2] = 0
    return prediction, reference, np.diag([*(spacing * random.choice([-1, 1], 3)), 1])


def write_pairs(folder, edition, seeds):
    for seed in seeds:
        *masks, affine = seeded_pair(seed, SCRIPTS[edition][3])
        for name, mask in zip(("prediction", "reference"), masks, strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(mask, affine), folder / name / f"{seed}.nii.gz")
    return folder


def our_scores(pairs, edition):
    """By case, region and metric, for a folder that holds prediction/ and reference/."""
    stated = {"labels": "edition", "reference_labels": "edition"}
    table = evaluate(pairs / "prediction", pairs / "reference", edition, **stated).scores
    return {
        (case_id, region, metric): value
        for region in table.edition.region_values
        for metric in COLUMNS
        for case_id, value in zip(table.cases, table.column(region, metric), strict=True)
    }


def their_scores(pairs, edition, python, scripts):
    """As `our_scores`, and the CPU-seconds that the script took after its imports."""
    checkout, script, challenge, _ = SCRIPTS[edition]
    names = sorted(path.name for path in pairs.glob("reference/*.nii.gz"))
    files = [pairs.absolute() / side / name for name in names for side in ("prediction", "reference")]
    command = [python.absolute(), "-W", "ignore", "-c", _DRIVER, scripts.absolute() / checkout, script, challenge]
    with TemporaryDirectory() as folder:  # the scripts write working files where they run
        subprocess.run([*command, *files], cwd=folder, check=True)
        tables, seconds = json.loads(Path(folder, "result.json").read_text())
    renamed = {"NETC": "NET"} if challenge == "BraTS-PED" else {}
    scores = {
        (name.removesuffix(".nii.gz"), renamed.get(region, region), metric): row[column]
        for name, table in zip(names, tables, strict=True)
        for region, row in table.items()
        for metric, column in COLUMNS.items()
        if column in row
    }
    return scores, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    parser.add_argument("scripts", type=Path)
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("--record", action="store_true", help=f"keep some of their scores in {RECORDED.name}")
    args, rows = parser.parse_args(), []
    for edition in SCRIPTS:
        with TemporaryDirectory() as folder:
            pairs = write_pairs(Path(folder), edition, range(args.pairs))
            ours, (theirs, _) = our_scores(pairs, edition), their_scores(pairs, edition, args.python, args.scripts)
        gaps = {key: abs(ours[key] - value) for key, value in theirs.items()}
        apart = [key for key, gap in gaps.items() if not gap <= 1e-4]
        print(f"{edition}: {len(gaps)} values, at most {max(gaps.values()):.1e} apart; over 1e-4: {apart}", flush=True)
        for seed, region in dict.fromkeys(key[:2] for key in theirs if int(key[0]) in RECORDED_SEEDS):
            values = [theirs.get((seed, region, metric)) for metric in COLUMNS]
            rows.append([edition, seed, region, *("" if value is None else round(value, 6) for value in values)])
    if args.record:
        with RECORDED.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([["edition", "case_id", "region", *COLUMNS], *rows])


if __name__ == "__main__":
    main()
