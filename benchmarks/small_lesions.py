"""Does the default prediction find what nnU-Net's every tile and flip finds, on phantoms with many small lesions?

python -m benchmarks.small_lesions --out DIR [--seeds 0 1]
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks import trainers
from benchmarks.workspace import Workspace
from nnunetv2_umcf.files.datasets import RAW, write_json
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.files.volumes import write_volume

GRID = Grid((80, 80, 64), (2.0, 2.0, 2.0), (0.0, 0.0, 0.0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
TRAINER, CASES = "nnUNetTrainerUMCF_baseline", {"Tr": range(10), "Ts": range(10, 18)}
SCHEMES = {"exact": "--exact", "default": "", "fast": "--fast"}


def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """5 to 60 lesions with radii of 1 to 3 voxels, of which the faintest are near the noise."""
    shape = np.array(GRID.size[::-1])
    places = np.moveaxis(np.indices(tuple(shape)), 0, -1)
    brain = np.linalg.norm((places - shape / 2) / (shape / 2 - 1), axis=-1) <= 1
    image, labels = 100 + rng.normal(0, 8, brain.shape), np.zeros(brain.shape, np.uint8)
    for centre in rng.permutation(places[brain])[: rng.integers(5, 61)]:
        lesion = (np.linalg.norm(places - centre, axis=-1) <= rng.uniform(1, 3)) & brain
        image[lesion] += rng.uniform(15, 50)
        labels[lesion] = 1
    return (image * brain).astype(np.int16), labels


def write_dataset(folder: Path) -> None:
    for part, numbers in CASES.items():
        for number in numbers:
            paths = folder / f"images{part}/case{number}_0000.nii.gz", folder / f"labels{part}/case{number}.nii.gz"
            for voxels, path in zip(draw(np.random.default_rng(number)), paths, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_volume(voxels, GRID, path)
    description = {"channel_names": {"0": "T1ce"}, "labels": {"background": 0, "lesion": 1}, "file_ending": ".nii.gz"}
    write_json({**description, "numTraining": len(CASES["Tr"])}, folder / "dataset.json")


def found(masks: Path, references: Path) -> set[tuple[str, int]]:
    """The true lesions that a mask touches."""
    hits = set()
    for path in references.iterdir():
        lesions = ndimage.label(read_mask(path)[0])[0]
        hits |= {(path.name, lesion) for lesion in np.unique(lesions[read_mask(masks / path.name)[0] > 0]) if lesion}
    return hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    args = parser.parse_args()
    space = Workspace(args.out)
    dataset = space.root / RAW / "Dataset001_SmallLesions"
    if not dataset.exists():
        write_dataset(dataset)
        space.run("nnUNetv2_plan_and_preprocess -d 1 -c 3d_fullres -np 1 -npfp 1")
    for seed in args.seeds:
        space.run(f"umcf configure 1 seed{seed} --preset phantom --set seed={seed}")
        space.apart(trainers.train, 1, f"seed{seed}", TRAINER, "cpu")
        hits, model = {}, space.model(1, f"seed{seed}", TRAINER)
        for name, flag in SCHEMES.items():
            masks = space.root / f"{name}{seed}"
            command = f"umcf predict -i {{}} -o {{}} -m {{}} -f all --continue-prediction {flag}"
            space.run(command, dataset / "imagesTs", masks, model)
            hits[name] = found(masks, dataset / "labelsTs")
        print(f"Seed {seed}: {len(found(dataset / 'labelsTs', dataset / 'labelsTs'))} lesions")
        for name, own in hits.items():
            print(f"  {name} finds {len(own)}, and {len(own & hits['exact'])} of the {len(hits['exact'])} of exact")


if __name__ == "__main__":
    main()
