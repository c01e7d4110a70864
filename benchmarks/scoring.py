"""CPU time of reading, converting, scoring, post-processing and submitting full-size cases, each beside a peer."""

import argparse
import os
import shutil
import statistics
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import cc3d
import nibabel as nib
import numpy as np
from nnunetv2.dataset_conversion import Dataset137_BraTS21 as nnunet_script
from nnunetv2.evaluation.evaluate_predictions import compute_metrics
from nnunetv2.experiment_planning.verify_dataset_integrity import check_cases, verify_labels
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO, SimpleITKIOWithReorient

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.brats.editions import EDITIONS
from nnunetv2_umcf.brats.postprocess import postprocess_folder
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.brats.submit import submit
from nnunetv2_umcf.evaluation.evaluate import evaluate
from nnunetv2_umcf.evaluation.scores import score_case
from nnunetv2_umcf.files.cases import find_cases, find_masks
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.images import read_case
from nnunetv2_umcf.files.names import SEQUENCES
from tests.evaluation import organisers
from tests.evaluation.plain_scorer import plain_scores

REGIONS = [(1, 2, 3), (1, 3), (3,)]
RULES = Rules(250, 150, 100, 200)

Job = Callable[[Path], object]  # takes an empty folder, which also serves as nnU-Net's folders


def plain_evaluate(prediction: Path, reference: Path) -> None:
    masks = [np.asarray(nib.load(path).dataobj) for path in (prediction, reference)]
    for values in REGIONS:
        plain_scores(*(np.isin(mask, values) for mask in masks), (1, 1, 1))


def plain_postprocess(source: Path, target: Path) -> None:
    image = nib.load(source)
    mask = np.asarray(image.dataobj)
    for values, limit, surrounding in zip(REGIONS, (250, 150, 100), (0, 2, 1), strict=True):
        inside = np.isin(mask, values)
        mask[inside & ~cc3d.dust(inside, limit)] = surrounding
    if np.count_nonzero(mask == 3) < 200:
        mask[mask == 3] = 1
    nib.save(nib.Nifti1Image(mask, image.affine), target)


def nnunet_convert(download: Path, folder: Path, *, verify: bool) -> None:
    masks = find_masks(download)
    for case_id, images in find_cases(download, SEQUENCES).items():
        copies, label = [shutil.copy(image, folder) for image in images], str(folder / f"{case_id}.nii.gz")
        nnunet_script.copy_BraTS_segmentation_and_convert_labels_to_nnUNet(str(masks[case_id]), label)
        if verify:
            verify_labels(label, SimpleITKIO, [0, 1, 2, 3])
            check_cases(copies, label, len(SEQUENCES), SimpleITKIO)


def nnunet_submit(predictions: Path, folder: Path) -> None:
    (folder / "masks").mkdir()
    for path in predictions.glob("*.nii.gz"):
        nnunet_script.load_convert_labels_back_to_BraTS(path.name, str(predictions), str(folder / "masks"))
    shutil.make_archive(str(folder / "upload"), "zip", folder / "masks")


def nnunet_folders(root: Path) -> mock._patch_dict:
    return mock.patch.dict(
        os.environ, {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")}
    )


def cpu_seconds(job: Job) -> float:
    with TemporaryDirectory() as folder, nnunet_folders(Path(folder)):
        start = time.process_time()
        job(Path(folder))
        return time.process_time() - start


def measure(data: Path, repeats: int = 3) -> dict[str, dict[str, float]]:
    """Median CPU-seconds per case, by task and contender. The contenders take turns.

    `data` holds brats2020_1mm (case folders) and metric_pairs/{prediction,reference} (masks in 2023 labels).
    """
    download, predicted, true = (
        data / "brats2020_1mm",
        data / "metric_pairs/prediction",
        data / "metric_pairs/reference",
    )
    cases, stock_reader = find_cases(download, SEQUENCES), SimpleITKIOWithReorient()
    pairs = [(path, true / path.name) for path in find_masks(predicted).values()]
    with TemporaryDirectory() as scratch, nnunet_folders(Path(scratch)):
        labels = convert(download, "2020", 1).dataset.raw / "labelsTr"
        on_cases: dict[str, dict[str, Job]] = {
            "read": {
                "umcf": lambda _: [read_case(*case)[1] for case in cases.items()],
                "nnU-Net's reader": lambda _: [stock_reader.read_images([*map(str, p)])[1] for p in cases.values()],
            },
            "convert": {
                "umcf": lambda _: convert(download, "2020", 1),
                "nnU-Net's script, no checks": lambda out: nnunet_convert(download, out, verify=False),
                "nnU-Net's script and integrity check": lambda out: nnunet_convert(download, out, verify=True),
            },
            "submit": {
                "umcf": lambda out: submit(labels, download, "2020", out / "upload.zip"),
                "nnU-Net's script and zip": lambda out: nnunet_submit(labels, out),
            },
        }
        on_pairs: dict[str, dict[str, Job]] = {
            "evaluate": {
                "umcf": lambda _: evaluate(predicted, true, "2023"),
                "the 2023 algorithm on whole volumes": lambda _: [plain_evaluate(*pair) for pair in pairs],
                "nnU-Net's evaluator, Dice and IoU only": lambda _: [
                    compute_metrics(str(reference), str(path), SimpleITKIO(), REGIONS) for path, reference in pairs
                ],
            },
            "postprocess": {
                "umcf": lambda out: postprocess_folder(predicted, RULES, EDITIONS["2023"], out / "masks"),
                "cc3d on whole volumes": lambda out: [plain_postprocess(path, out / path.name) for path, _ in pairs],
            },
        }
        seconds = {}
        for tasks, count in ((on_cases, len(cases)), (on_pairs, len(pairs))):
            for task, jobs in tasks.items():
                rounds = [{name: cpu_seconds(job) / count for name, job in jobs.items()} for _ in range(repeats)]
                seconds[task] = {name: statistics.median(times[name] for times in rounds) for name in jobs}
    return seconds


def beside_organisers(data: Path, python: Path, scripts: Path, edition: str, pairs: int) -> tuple[float, float]:
    """Our CPU-seconds per full-size case and those of the edition's own script, both from the files on."""
    with TemporaryDirectory() as name:
        folder, highest_label = Path(name), organisers.SCRIPTS[edition][3]
        for side in ("prediction", "reference"):
            (folder / side).mkdir()
            for number, path in enumerate(sorted((data / "metric_pairs" / side).iterdir())[:pairs]):
                image = nib.load(path)
                mask = np.minimum(np.asarray(image.dataobj), highest_label).astype(np.uint8)
                nib.save(nib.Nifti1Image(mask, image.affine), folder / side / f"{number}.nii.gz")
        theirs, their_seconds = organisers.their_scores(folder, edition, python, scripts)
        start = time.process_time()
        ours = organisers.our_scores(folder, edition)
        our_seconds = time.process_time() - start
    np.testing.assert_allclose([ours[key] for key in theirs], list(theirs.values()), rtol=0, atol=1e-4)
    return our_seconds / pairs, their_seconds / pairs


def crowded_pairs() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Full-size predictions and references whose cost would grow with lesions times components."""
    specks, lesions, blob, few_lesions = np.zeros((4, 240, 240, 155), np.uint8)
    for corner in np.argwhere(np.ones((20, 20, 13)))[:5000] * 12:
        lesions[tuple(slice(start, start + 4) for start in corner)] = 3
    specks[2::6, 2::6, 2::6] = 3
    blob[np.linalg.norm(np.indices(blob.shape).T - (120, 120, 77), axis=-1).T < 70] = 3
    for corner in np.argwhere(np.ones((5, 5, 2))) * 18 + (80, 80, 65):
        few_lesions[tuple(slice(start, start + 5) for start in corner)] = 3
    return {"5,000 lesions, 41,600 specks": (specks, lesions), "one blob over 50 lesions": (blob, few_lesions)}


def print_crowded() -> None:
    grid = Grid((240, 240, 155), (1, 1, 1), (0, 0, 0), tuple(np.eye(3).ravel()))
    for name, masks in crowded_pairs().items():
        for edition in ("2023", "2025-met", "2025-gli", "2025-ped"):
            arguments = *(np.ascontiguousarray(mask.T) for mask in masks), grid, EDITIONS[edition]
            start = time.process_time()
            score_case(*arguments)
            seconds = time.process_time() - start
            tracemalloc.start()  # in a second run, since tracing is slow
            score_case(*arguments)
            print(f"{name:30} {edition:10} {seconds:6.2f} CPU-s  {tracemalloc.get_traced_memory()[1] / 1e6:4.0f} MB")
            tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data that the tests take as --real-data")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=2, help="how many the organisers' slow scripts score")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--organisers", nargs=2, type=Path, metavar=("PYTHON", "SCRIPTS"), help="see evaluation.md")
    instead.add_argument("--crowded", action="store_true", help="score thousands of lesions, and a blob over many")
    args = parser.parse_args()
    if args.crowded:
        print_crowded()
    elif args.organisers:
        for edition in organisers.SCRIPTS:
            ours, theirs = beside_organisers(args.data, *args.organisers, edition, args.pairs)
            print(f"{edition:12} umcf {ours:5.2f}, theirs {theirs:6.1f} CPU-s per case: {theirs / ours:.0f} x")
    else:
        for task, seconds in measure(args.data, args.repeats).items():
            for name, value in seconds.items():
                print(f"{task:12} {name:40} {value:7.3f} CPU-s per case  {value / seconds['umcf']:6.1f} x umcf's time")


if __name__ == "__main__":
    main()
