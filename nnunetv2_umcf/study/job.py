"""One training of a study, with its predictions and their scores. Each step that is finished is kept."""

import gc
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus, map_cases
from nnunetv2_umcf.files.datasets import read_json, write_json
from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.files.results import FINAL, RECORD
from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.predictor import Cases, Source, UmcfPredictor, load_predictor
from nnunetv2_umcf.inspection.text_effect import shuffle_reports
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.model.device import keep_freed_memory, limit_torch_threads, require_device
from nnunetv2_umcf.priors import cache_of
from nnunetv2_umcf.study.cases import HeldOut
from nnunetv2_umcf.study.costs import network_costs
from nnunetv2_umcf.study.design import Study
from nnunetv2_umcf.study.models import MODELS, NONE, SHUFFLED, TRUE, Run
from text_priors import CACHE_NAME, Prior, encode_phrases

STOCK_WORKERS = 12  # nnU-Net's own limit


@dataclass
class _ToldPredictor(UmcfPredictor):
    """Is told each case's prior, which need not be that of its own report."""

    by_first_file: Mapping[Path, Prior] = field(default_factory=dict)

    def find_priors(self, source: Source, cases: Cases) -> dict[str, Prior]:
        known = self.by_first_file
        return {key: known[files[0]] for key, files in cases.items() if files and files[0] in known}


def do_run(study: Study, run: Run, device: str) -> None:
    study.run_folder(run).mkdir(parents=True, exist_ok=True)
    lock = FileLock(study.run_folder(run) / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UmcfError(f"Another process is working on {run.name}. Wait for it, or stop it.") from None
    try:
        if not study.result_file(run).exists():
            write_json(_train_and_score(study, run, device), study.result_file(run))
    finally:
        lock.release()


def _train_and_score(study: Study, run: Run, device: str) -> dict[str, Any]:
    require_device(torch.device(device))
    keep_freed_memory()
    limit_torch_threads()
    held_out, design = HeldOut(study.design), study.design
    if held_out.case_ids != study.groups:
        raise UmcfError(f"The cases to be scored are no longer those of {study.folder}. Restore them, or begin anew.")
    final = study.model_folder(run) / f"fold_{run.fold}" / FINAL
    if not final.exists():
        _train(study, run, torch.device(device))
        gc.collect()  # the trainer's tensors would count as the network's memory

    # A doubtful scan is scored like any other, since all models must have the same cases.
    options: dict[str, Any] = {"exact": design.exact, "mirror": not design.disable_tta, "trust_inputs": True}
    engine = load_predictor(study.model_folder(run), [run.fold], device=device, **options).engine
    costs = network_costs(engine)
    files = {case_id: own for group in held_out.groups_for(run.fold) for case_id, own in group.files.items()}
    priors = _priors(study, held_out, engine, run.fold)

    def masks(condition: str, cases: Iterable[str]) -> dict[str, Path]:
        return {case_id: study.mask_stem(run, condition, case_id) for case_id in cases}

    started = time.perf_counter()
    _predict(engine, files, priors, masks(TRUE, files))
    costs |= {"case_seconds": (time.perf_counter() - started) / len(files), "training_seconds": _duration(final)}
    overlaps = {TRUE: _score(held_out, masks(TRUE, files))}
    for condition, told, least_reports in ((NONE, {}, 1), (SHUFFLED, shuffle_reports(priors), 2)):
        if len(priors) >= least_reports:
            _predict(engine, files, told, masks(condition, priors))
            overlaps[condition] = _score(held_out, masks(condition, priors))
    records = [read_json(folder / RECORD) for folder in {stem.parent for stem in masks(TRUE, files).values()}]
    doubtful = sorted(case for record in records for case, notes in record["cases"].items() if notes["doubts"])
    return {"overlaps": overlaps, "costs": costs, "doubtful": doubtful}


def _train(study: Study, run: Run, device: torch.device) -> None:
    """As nnUNetv2_train --c, without its last step, which for the fold `all` predicts every training case."""
    workers = 0 if device.type == "cpu" else min(available_cpus(), STOCK_WORKERS)
    os.environ.setdefault("nnUNet_n_proc_DA", str(workers))  # stock nnU-Net counts the machine's CPUs, not the job's
    torch.backends.cudnn.benchmark = True
    fold = run.fold if run.fold == "all" else int(run.fold)
    trainer = get_trainer_from_args(
        study.dataset.name, run.configuration, fold, MODELS[run.model].trainer, study.plans_name, True, device
    )
    maybe_load_checkpoint(trainer, continue_training=True, validation_only=False)
    trainer.run_training()


def _duration(checkpoint: Path) -> float:
    log = read_checkpoint(checkpoint)["logging"]
    return float(sum(log["epoch_end_timestamps"]) - sum(log["epoch_start_timestamps"]))


def _priors(study: Study, held_out: HeldOut, engine: Engine, fold: str) -> dict[str, Prior]:
    if engine.encoder is None:
        return {}
    reports, groups = held_out.reports(), held_out.groups_for(fold)
    phrases = {case_id: own for group in groups for case_id, own in reports[group.name].phrases.items()}
    return encode_phrases(phrases, engine.encoder, [study.folder / CACHE_NAME, *(cache_of(g.folder) for g in groups)])


def _predict(engine: Engine, files: Cases, priors: Mapping[str, Prior], stems: Mapping[str, Path]) -> None:
    predictor = _ToldPredictor(engine, by_first_file={files[case_id][0]: prior for case_id, prior in priors.items()})
    lists = [[str(path) for path in files[case_id]] for case_id in stems]
    predictor.predict_from_files(lists, [str(stem) for stem in stems.values()])


def _score(held_out: HeldOut, stems: Mapping[str, Path]) -> dict[str, dict[str, tuple[int, ...]]]:
    """By case and region, the voxels of the prediction, of the reference, and of both."""

    def score(case_id: str) -> dict[str, tuple[int, ...]]:
        mask, header = read_mask(Path(f"{stems[case_id]}{held_out.dataset_json['file_ending']}"))
        reference = held_out.group_of(case_id).references.read(case_id, header)
        return {name: astuple(overlap) for name, overlap in held_out.labels.overlaps(mask, reference).items()}

    return map_cases(score, stems, "Scoring")
