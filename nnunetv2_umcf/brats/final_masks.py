"""What a challenge's container leaves in its output folder: a mask for each case, and nothing else."""

from pathlib import Path

from nnunetv2_umcf.brats.editions import Edition, find_edition
from nnunetv2_umcf.brats.labels import recorded_edition
from nnunetv2_umcf.brats.mask_folders import open_predictions
from nnunetv2_umcf.brats.postprocess import find_rules
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.names import image_stem
from nnunetv2_umcf.files.volumes import write_volume
from text_priors.errors import name_some


def check_submission(model: Path, output: Path, edition: str | None = None) -> tuple[Rules, Edition]:
    """The rules and the edition that `write_final_masks` would use. Call it first, to fail before predicting."""
    if output.exists() and (held := [path.name for path in sorted(output.iterdir()) if image_stem(path)]):
        raise UmcfError(
            f"{output} already holds {name_some(held, 3)}, and nothing is overwritten. Name an empty folder."
        )
    rules, fitted_for = find_rules(model) or (Rules(), None)
    facts = find_edition(edition) if edition else fitted_for or recorded_edition(read_json(model / "dataset.json"))
    if facts is None:
        raise UmcfError(f"The dataset of {model} was not made by `umcf convert`. State its edition with --edition.")
    return rules, facts


def write_final_masks(predictions: Path, model: Path, output: Path, edition: str | None = None) -> str:
    """Write each prediction as <case>.nii.gz, with the model's rules applied and in the edition's labels.

    Args:
        predictions: finished masks in the dataset's labels, with their dataset.json.
        edition: by default, the one that the model's rules or its dataset name.

    Returns:
        What was written, in words.
    """
    rules, facts = check_submission(model, output, edition)
    masks = open_predictions(predictions, facts)
    output.mkdir(parents=True, exist_ok=True)

    def write(case_id: str) -> None:
        mask, header = masks.read(case_id)
        write_volume(rules.apply(mask, facts.labels, header.grid.voxel_mm3), header.grid, output / f"{case_id}.nii.gz")

    map_cases(write, masks.paths, "Writing")
    return f"Wrote {len(masks.paths)} masks for {facts.title} to {output}. Rules: {rules.summary()}."
