"""The validation after training, in nnU-Net's layout. A text model is predicted with its reports and without."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from nnunetv2_umcf.files.batch import available_cpus
from nnunetv2_umcf.files.results import VALIDATION, VALIDATION_WITHOUT_REPORTS
from nnunetv2_umcf.inference.engine import Engine, Prepared
from nnunetv2_umcf.inference.export import Segmented, save
from nnunetv2_umcf.inference.pipeline import run_pipeline
from nnunetv2_umcf.training.cases import CaseReports
from nnunetv2_umcf.training.patches import Cases, opened


def predict_validation(
    engine: Engine, cases: Cases, share: Sequence[str], reports: CaseReports | None, fold: Path, probabilities: bool
) -> list[Path]:
    """Predict this rank's `share` of the cases, and return the folders that hold the masks."""
    plan, outputs = engine.plan, [fold / VALIDATION, *([fold / VALIDATION_WITHOUT_REPORTS] if engine.encoder else [])]
    priors = reports.priors if reports else {}
    for folder in outputs:
        folder.mkdir(exist_ok=True)
        (folder / "summary.json").unlink(missing_ok=True)

    def read(case_id: str) -> Prepared:
        with opened(cases, case_id) as (data, _, properties):
            return Prepared(torch.tensor(data[:]), properties)

    def compute(case_id: str, case: Prepared) -> tuple[list[Tensor], dict]:
        print(f"predicting {case_id}", flush=True)
        logits = engine.predict_case(case, priors.get(case_id)).logits
        return [logits, engine.predict_case(case, None).logits if case_id in priors else logits], case.properties

    def write(case_id: str, predicted: tuple[list[Tensor], dict]) -> None:
        for folder, logits in zip(outputs, predicted[0], strict=False):
            result = Segmented(*plan.restore(logits, predicted[1], probabilities), predicted[1])
            for ending in (".npz", ".pkl"):  # of an earlier validation, perhaps with another checkpoint
                (folder / f"{case_id}{ending}").unlink(missing_ok=True)
            save(result, folder / case_id, plan.dataset_json["file_ending"], plan.write_mask)

    run_pipeline(share, read, compute, write, writers=1 if engine.device.type == "cpu" else min(4, available_cpus()))
    return outputs
