"""How often the checks of scans refuse sound cases and catch wrong ones, and what they cost.

python -m benchmarks.scans TRAINING_CASES [--others FOLDER ...] [--timing FOLDER]

Each folder holds BraTS cases. Without --others, each training case is compared with a profile of the rest.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks import scan_changes
from nnunetv2_umcf.files.cases import find_cases
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.files.images import read_case
from nnunetv2_umcf.files.names import SEQUENCES
from nnunetv2_umcf.scans.background import clear_background
from nnunetv2_umcf.scans.checker import compare
from nnunetv2_umcf.scans.measures import Measures, measure
from nnunetv2_umcf.scans.profile import Profile

ORDERS = list(permutations(range(4)))[1:]


def read_cases(folder: Path) -> Iterator[tuple[str, np.ndarray, float]]:
    for case_id, files in find_cases(folder, SEQUENCES).items():
        image, properties = read_case(case_id, files)
        yield case_id, image, properties["spacing"][0]


def measured(image: np.ndarray, spacing: float) -> Measures:
    image = image.copy()
    clear_background(image)
    return measure(image, image.any(axis=0), [spacing] * 3)


def in_order(case: Measures, order: tuple[int, ...]) -> Measures:
    """The measures of the image with its channels in `order`."""
    moved = {"histograms": case.histograms[list(order)], "relations": case.relations[np.ix_(order, order)]}
    return Measures(**vars(case) | moved)


def variants(image: np.ndarray, spacing: float, rng: np.random.Generator) -> Iterator[tuple[str, Measures, str]]:
    """Each kind of input, with the words that a refusal of it should hold."""
    case, cropped = measured(image, spacing), image[:, *bounding_box(image.any(axis=0))]
    yield "sound", case, ""
    for _ in range(3):
        yield "sound, as from another scanner", measured(scan_changes.another_scanner(cropped, rng), spacing), ""
    yield "sound, with one sequence cut off", measured(scan_changes.cut_off(cropped, rng), spacing), ""
    for order in ORDERS:
        words = "look like " + ", ".join(SEQUENCES[channel] for channel in order)
        yield "wrong order", in_order(case, order), words
        if order == (1, 0, 2, 3):
            yield "T1 and T1ce exchanged", in_order(case, order), words
    yield "T1 again as T1ce", in_order(case, (0, 0, 2, 3)), "the same image"
    again = scan_changes.resampled(cropped[[0, 0, 2, 3]], [1], 0.3) * cropped.any(axis=0)
    yield "T1 again as T1ce, resampled", measured(again, spacing), "the same image"
    yield "drawn skull", measured(scan_changes.with_skull(image, spacing, rng), spacing), "skull stripping"
    yield "half the spacing", measured(cropped, spacing / 2), "spacing"


def background_errors(image: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, float]]:
    """The voxels by which the cleared foreground differs from the true one, as a share of it."""
    brain = image.any(axis=0)
    for kind, changed in {
        "clean": image.copy(),
        "dust in one sequence": scan_changes.resampled(image, [3], 0),
        "ringing in one sequence": scan_changes.resampled(image, [3], 0.3),
        "ringing in all": scan_changes.resampled(image, [0, 1, 2, 3], 0.3),
        "z-scored": scan_changes.z_scored(image),
        "noise outside": scan_changes.with_noise_outside(image, rng),
    }.items():
        touched = any(clear_background(changed))
        yield kind, touched if kind == "clean" else np.count_nonzero(changed.any(axis=0) ^ brain) / brain.sum()


def score(training: Path, others: list[Path]) -> None:
    known = {case_id: measured(image, spacing) for case_id, image, spacing in read_cases(training)}
    rng, outcomes, errors = np.random.default_rng(0), defaultdict(Counter), defaultdict(list)
    for case_id, image, spacing in (case for folder in others or [training] for case in read_cases(folder)):
        profile = Profile.of([measures for other, measures in known.items() if other != case_id])
        for kind, case, words in variants(image, spacing, rng):
            findings = compare(case, profile, SEQUENCES, stripped=True)
            refusals = " ".join(finding.text for finding in findings if finding.plainly_wrong)
            outcomes[kind]["refused" if refusals else "flagged" if findings else "passed"] += 1
            outcomes[kind]["refused with the right cause"] += bool(words) and words in refusals
            if kind == "sound" and findings:
                print(case_id, *findings)
        for kind, error in background_errors(image, rng):
            errors[kind].append(error)
    for kind, counts in outcomes.items():
        print(f"{kind}: {dict(+counts)}")
    print(f"Clean cases that were changed: {sum(errors.pop('clean'))}")
    for kind, shares in errors.items():
        print(f"Foreground error, {kind}: median {np.median(shares):.2%}, largest {max(shares):.2%}")


def time_checks(folder: Path) -> None:
    for case_id, image, spacing in read_cases(folder):
        profile, box = Profile.of([measured(image, spacing)] * 3), bounding_box(image.any(axis=0))
        cropped = np.ascontiguousarray(image[:, *box])
        foreground, z_scored = cropped.any(axis=0), scan_changes.z_scored(image)
        start = time.process_time()
        clear_background(image)
        compare(measure(cropped, foreground, [spacing] * 3), profile, SEQUENCES, stripped=True)
        checked = time.process_time()
        clear_background(z_scored)
        print(f"{case_id}: checks {checked - start:.2f} CPU-s, clearing {time.process_time() - checked:.2f} CPU-s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("--others", type=Path, nargs="+", default=[])
    parser.add_argument("--timing", type=Path, help="only time the checks, on these cases")
    arguments = parser.parse_args()
    time_checks(arguments.timing) if arguments.timing else score(arguments.training, arguments.others)
