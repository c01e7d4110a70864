"""CPU time of reading, converting, scoring, post-processing and submitting full-size cases, each beside a peer."""

import argparse
import os
import runpy
import shutil
import statistics
import time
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
from nnunetv2_umcf.files.cases import find_cases, find_masks
from nnunetv2_umcf.files.images import read_case
from nnunetv2_umcf.files.names import SEQUENCES

plain_scores = runpy.run_path(str(Path(__file__).parents[1] / "tests/evaluation/plain_scorer.py"))["plain_scores"]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data that the tests take as --real-data")
    parser.add_argument("--repeats", type=int, default=3)
    for task, seconds in measure(**vars(parser.parse_args())).items():
        for name, value in seconds.items():
            print(f"{task:12} {name:40} {value:7.3f} CPU-s per case  {value / seconds['umcf']:6.1f} x umcf's time")


if __name__ == "__main__":
    main()
