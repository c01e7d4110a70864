"""What a challenge's container leaves in its output folder: a mask for each case, and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nnunetv2_umcf.brats.editions import Edition, Scheme, find_edition
from nnunetv2_umcf.brats.labels import describe, recorded_edition, relabel, scheme_of
from nnunetv2_umcf.brats.postprocess import find_rules
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.files.names import NIFTI_ENDINGS, image_stem, require_folder
from nnunetv2_umcf.files.volumes import write_volume
from text_priors.errors import name_some


@dataclass(frozen=True)
class FinalMasks:
    """Turns a model's predictions into <case>.nii.gz in `output`, with its rules applied and in an edition's labels."""

    output: Path
    edition: Edition
    scheme: Scheme  # the model's
    rules: Rules

    @classmethod
    def of(cls, model: Path, output: Path, edition: str | None = None) -> "FinalMasks":
        """Refuse what would fail after the prediction. By default the edition is the one that the model names."""
        require_folder(model)
        if output.exists() and (held := [path.name for path in sorted(output.iterdir()) if image_stem(path)]):
            raise UmcfError(
                f"{output} already holds {name_some(held, 3)}, and nothing is overwritten. Name an empty folder."
            )
        description = read_json(model / "dataset.json")
        rules, fitted_for = find_rules(model) or (Rules(), None)
        facts = find_edition(edition) if edition else fitted_for or recorded_edition(description)
        if facts is None:
            raise UmcfError(f"The dataset of {model} was not made by `umcf convert`. State its edition with --edition.")
        scheme = scheme_of(description)
        if scheme is None or not set(scheme.values()) <= set(facts.labels.values()):
            raise UmcfError(
                f"The labels in {model / 'dataset.json'} ({', '.join(description['labels'])}) are not named like those "
                f"of {facts.title} ({describe(facts.labels)}). Check --edition, or rename them there."
            )
        if description["file_ending"].lower() not in NIFTI_ENDINGS:
            raise UmcfError(f"{model} writes {description['file_ending']} files, but a submission needs NIfTI.")
        output.mkdir(parents=True, exist_ok=True)
        return cls(output, facts, scheme, rules)

    @contextmanager
    def collecting(self) -> Iterator[Path]:
        """A temporary folder to predict into. Its masks are finished even if the prediction fails for other cases."""
        with TemporaryDirectory() as folder:
            try:
                yield Path(folder)
            finally:
                paths = {stem: path for path in sorted(Path(folder).iterdir()) if (stem := image_stem(path))}
                map_cases(lambda case_id: self._finish(case_id, paths[case_id]), paths, "Writing")

    def _finish(self, case_id: str, prediction: Path) -> None:
        mask, header = read_mask(prediction)
        relabel(mask, self.scheme, self.edition.labels, prediction)
        cleaned = self.rules.apply(mask, self.edition.labels, header.grid.voxel_mm3)
        write_volume(cleaned, header.grid, self.output / f"{case_id}.nii.gz")
