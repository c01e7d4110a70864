"""The validation after training, in nnU-Net's layout. A text model is scored with its reports and without."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.evaluation.evaluate_predictions import compute_metrics, save_summary_json
from nnunetv2.utilities.json_export import recursive_fix_for_json_export
from torch import Tensor, distributed

from nnunetv2_umcf.files.batch import available_cpus, map_cases
from nnunetv2_umcf.files.results import VALIDATION, VALIDATION_WITHOUT_REPORTS
from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.export import restore, save
from nnunetv2_umcf.inference.model_record import unwrap
from nnunetv2_umcf.inference.pipeline import run_pipeline
from text_priors import Prior
from text_priors.atomic import atomic_path


def validate(trainer: Any, priors: Mapping[str, Prior] | None, save_probabilities: bool) -> dict[str, dict]:
    """Predict and score the fold's validation cases. Rank 0 returns each folder's summary."""
    engine = Engine(device=trainer.device, allow_tqdm=False)
    engine.manual_initialization(
        unwrap(trainer.network),
        trainer.plans_manager,
        trainer.configuration_manager,
        None,
        trainer.dataset_json,
        type(trainer).__name__,
        trainer.inference_allowed_mirroring_axes,
    )
    engine.prepare()
    cases, ending = trainer.validation_cases, trainer.dataset_json["file_ending"]
    names = [VALIDATION] if priors is None else [VALIDATION, VALIDATION_WITHOUT_REPORTS]
    outputs = [Path(trainer.output_folder, name) for name in names]
    for folder in outputs:
        folder.mkdir(exist_ok=True)
        (folder / "summary.json").unlink(missing_ok=True)

    def read(case_id: str) -> tuple[Tensor, dict]:
        data, _, _, properties = cases.load_case(case_id)
        return torch.tensor(data[:]), properties

    def compute(case_id: str, case: tuple[Tensor, dict]) -> tuple[list[Tensor], dict]:
        trainer.print_to_log_file(f"predicting {case_id}")
        prior = (priors or {}).get(case_id)
        logits = engine.predict_case(*case, [prior, None] if prior else [None])
        return [logits[0], logits[-1]], case[1]

    def write_like_the_dataset(mask: np.ndarray, path: Path, properties: dict) -> None:
        with atomic_path(path) as draft:
            trainer.plans_manager.image_reader_writer_class().write_seg(mask, str(draft), properties)

    def write(case_id: str, predicted: tuple[list[Tensor], dict]) -> None:
        for folder, logits in zip(outputs, predicted[0], strict=False):
            result = restore(trainer, logits, predicted[1], save_probabilities)
            save(result, folder / case_id, ending, write_like_the_dataset)

    writers = 1 if trainer.device.type == "cpu" else min(4, available_cpus())
    run_pipeline(cases.identifiers[trainer.local_rank :: trainer.ranks], read, compute, write, writers=writers)
    if trainer.is_ddp:
        distributed.barrier()
    return {folder.name: _summarise(trainer, folder) for folder in outputs} if trainer.local_rank == 0 else {}


def _summarise(trainer: Any, folder: Path) -> dict:
    """nnU-Net's summary.json. Its own function starts eight new interpreters, each of which imports torch."""
    labels, reader = trainer.label_manager, trainer.plans_manager.image_reader_writer_class()
    regions = trainer.regions
    references = Path(trainer.preprocessed_dataset_folder_base, "gt_segmentations")

    def score(case_id: str) -> dict:
        name = case_id + trainer.dataset_json["file_ending"]
        return compute_metrics(str(references / name), str(folder / name), reader, regions, labels.ignore_label)

    cases = list(map_cases(score, trainer.validation_cases.identifiers, "Scoring").values())
    names = list(cases[0]["metrics"][regions[0]])
    means = {r: {name: np.nanmean([case["metrics"][r][name] for case in cases]) for name in names} for r in regions}
    foreground = {name: np.mean([mean[name] for mean in means.values()]) for name in names}
    for part in (*cases, means, foreground):
        recursive_fix_for_json_export(part)
    summary = {"metric_per_case": cases, "mean": means, "foreground_mean": foreground}
    with atomic_path(folder / "summary.json") as draft:
        save_summary_json(summary, str(draft))
    return summary
