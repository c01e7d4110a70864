"""Tiny cases in each edition's layout, written with nibabel, and facts typed in apart from the product's table."""

import json

import nibabel as nib
import numpy as np

SHAPE = (22, 26, 20)
LPS = np.array([[-1.0, 0, 0, 0], [0, -1, 0, 239], [0, 0, 1, 0], [0, 0, 0, 1]])
LAS = np.array([[-1.0, 0, 0, 90], [0, 1, 0, -126], [0, 0, 1, -72], [0, 0, 0, 1]])
OLD, NEW = ("_t1", "_t1ce", "_t2", "_flair", "_seg"), ("-t1n", "-t1c", "-t2w", "-t2f", "-seg")

# edition: case id, suffixes, the labels of oedema, enhancing tumour, necrosis and any fourth tissue
LAYOUTS = {
    "2020": ("BraTS20_Training_{:03d}", OLD, (2, 4, 1)),
    "2021": ("BraTS2021_{:05d}", OLD, (2, 4, 1)),
    "2023": ("BraTS-GLI-{:05d}-000", NEW, (2, 3, 1)),
    "2023-men": ("BraTS-MEN-{:05d}-000", NEW, (2, 3, 1)),
    "2023-met": ("BraTS-MET-{:05d}-000", NEW, (2, 3, 1)),
    "2024-gli": ("BraTS-GLI-{:05d}-100", NEW, (2, 3, 1, 4)),
    "2024-ped": ("BraTS-PED-{:05d}-000", NEW, (4, 1, 2, 3)),
    "decathlon": ("BRATS_{:03d}", None, (1, 3, 2)),
}
NNUNET_SCRIPT_JSON = {
    "labels": {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}
}
UMCF_JSON = {
    "labels": {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [1, 3], "enhancing tumor": [3]},
    "umcf": {"format": 1, "edition": "2020"},
}


def save(voxels, path, affine=LPS):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, affine), path)
    return path


def load(path):
    return np.asarray(nib.load(path).dataobj)


def save_as(voxels, path, axes, affine=LPS):
    """Save the same anatomy with its axes stored in another order."""
    image = nib.Nifti1Image(voxels, affine)
    turn = nib.orientations.ornt_transform(nib.io_orientation(affine), nib.orientations.axcodes2ornt(axes))
    nib.save(image.as_reoriented(turn), path)
    return path


def sequence(seed=0):
    voxels = np.zeros(SHAPE, np.int16)
    voxels[2:-2, 2:-2, 2:-2] = np.random.default_rng(seed).integers(1, 900, np.subtract(SHAPE, 4))
    return voxels


def tumour(labels=(2, 3, 1), shift=0):
    """Nested boxes, outermost first, off the centre so that a flip shows."""
    mask = np.zeros(SHAPE, np.uint8)
    for depth, label in enumerate(labels):
        mask[3 + depth : 13 - depth, 4 + depth : 15 - depth, 5 + depth : 14 - depth] = label
    return np.roll(mask, shift, axis=0)


def write_download(root, edition="2020", numbers=(1, 2), *, masks=True, ending=".nii.gz", case_format=None):
    pattern, suffixes, labels = LAYOUTS[edition]
    affine = LAS if edition == "2024-gli" else LPS
    for number in numbers:
        case = (case_format or pattern).format(number)
        images, mask = [sequence(10 * number + channel) for channel in range(4)], tumour(labels, number % 4)
        if suffixes is None:
            stack = np.stack([images[index] for index in (3, 0, 1, 2)], axis=-1).astype(np.float32)
            save(stack, root / ("imagesTr" if masks else "imagesTs") / f"{case}{ending}", affine)
            if masks:
                save(mask, root / "labelsTr" / f"{case}{ending}", affine)
        else:
            for voxels, suffix in zip([*images, mask] if masks else images, suffixes, strict=False):
                save(voxels, root / case / f"{case}{suffix}{ending}", affine)
    return root


def write_masks(folder, masks, dataset_json=None):
    for case, mask in masks.items():
        save(mask, folder / f"{case}.nii.gz")
    if dataset_json:
        (folder / "dataset.json").write_text(json.dumps(dataset_json))
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
