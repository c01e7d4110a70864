"""Beginning a study, and adding trainings to it. All that can be refused is refused here, before any training."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from nnunetv2_umcf.brats.splits import require_patients_apart, write_missing_splits
from nnunetv2_umcf.configure import configure
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import Dataset, read_json, write_json
from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.model.stock import Plan, PlansManager
from nnunetv2_umcf.priors import training_priors
from nnunetv2_umcf.study.cases import HeldOut
from nnunetv2_umcf.study.design import Design, Study
from nnunetv2_umcf.study.models import FROM_MONAI, MODELS, Run
from text_priors import CACHE_NAME
from text_priors.errors import name_some
from text_priors.priors import cached_priors


def begin(folder: Path, design: Design) -> Study:
    """Nothing is written into `folder` yet."""
    if held := sorted(path.name for path in folder.glob("[!.]*") if path.name != CACHE_NAME):
        raise UmcfError(f"{folder} holds {name_some(held, 3)}, but no study. Name a new or empty folder.")
    dataset = Dataset(design.dataset)
    _plan_of(dataset, design.plans, design.configuration)
    training_cases = _training_cases(dataset)
    if not design.test and not design.folds and any(dataset.raw.glob("labelsTs/*")):
        design = replace(design, test=[["test", str((dataset.raw / "imagesTs").absolute())]])
    if not design.test:
        write_missing_splits(dataset, training_cases)  # stock nnU-Net would split by case
        splits = read_json(dataset.splits_file)
        design = replace(design, folds=design.folds or [str(fold) for fold in range(len(splits))])
        for split in (split for fold, split in enumerate(splits) if str(fold) in design.folds):
            require_patients_apart(dataset, split["train"], split["val"])
    held_out = HeldOut(design)
    held_out.check(training_cases)
    # A name of its own, so that no other study's models are taken for this one's.
    return Study(folder, design, f"study-{secrets.token_hex(3)}", held_out.case_ids)


def ask_for(study: Study, models: Sequence[str], seeds: Sequence[int], changes: Sequence[str]) -> None:
    """Make these the trainings that are to be done. Each of `changes` is a further row of UMCF."""
    if (lacking := [model for model in models if model in FROM_MONAI]) and not find_spec("monai"):
        raise UmcfError(f"{' and '.join(lacking)} need MONAI. Install nnunetv2-umcf[monai], or leave them out.")
    rows = [*((model, "") for model in models), *(("UMCF", change) for change in changes)]
    folds = study.design.folds or ["all"]
    runs = list(dict.fromkeys(Run(*row, seed, fold) for seed in seeds for row in rows for fold in folds))
    new = [run for run in runs if run not in study.runs]
    try:
        if not study.runs:
            _copy_plans(study)
        _add_configurations(study, new)
        _encode_reports(study, [run for run in new if MODELS[run.model].takes_text])
    except BaseException:
        if not study.runs:
            study.plans_file.unlink(missing_ok=True)
        raise
    study.runs += new
    study.wanted = [run.name for run in runs]
    study.write()


def settings_of(study: Study, configuration: str) -> Settings:
    return Settings.read(_plan_of(study.dataset, study.plans_name, configuration).keys)


def _plan_of(dataset: Dataset, plans_name: str, configuration: str) -> Plan:
    path = dataset.preprocessed / f"{plans_name}.json"
    if not path.is_file():
        raise UmcfError(f"There is no {path}. Run nnUNetv2_plan_and_preprocess for {dataset.name} first.")
    plans = PlansManager(read_json(path))
    if configuration not in plans.available_configurations:
        raise UmcfError(
            f"{path} has no configuration {configuration}, only {', '.join(plans.available_configurations)}. "
            f"Add it: umcf configure {dataset.number} {configuration}"
        )
    return Plan(plans, plans.get_configuration(configuration), read_json(dataset.preprocessed / "dataset.json"))


def _training_cases(dataset: Dataset) -> list[str]:
    if cases := sorted({path.stem for path in dataset.preprocessed.glob("*/*.pkl")}):
        return cases
    raise UmcfError(f"{dataset.preprocessed} holds no cases. Run nnUNetv2_preprocess -d {dataset.number} first.")


def _copy_plans(study: Study) -> None:
    """The user's plans stay as they are, and later changes to them do not reach the study."""
    plans = read_json(study.dataset.preprocessed / f"{study.design.plans}.json")
    write_json({**plans, "plans_name": study.plans_name}, study.plans_file)
    configure(study.dataset, study.design.configuration, None, study.design.set, study.plans_name)


def _add_configurations(study: Study, runs: Iterable[Run]) -> None:
    base = study.design.configuration
    epochs = settings_of(study, base).epochs
    for name, run in {run.configuration: run for run in runs}.items():
        plans = read_json(study.plans_file)
        plans["configurations"][name] = {"inherits_from": base}
        write_json(plans, study.plans_file)
        settings = run.settings(epochs, small_transformers=study.design.small_transformers)
        configure(study.dataset, name, None, settings, study.plans_name)


def _encode_reports(study: Study, runs: Sequence[Run]) -> None:
    """So that the nodes need no encoder."""
    for choice in {settings_of(study, run.configuration).encoder for run in runs}:
        found = training_priors(study.dataset, _training_cases(study.dataset), choice or None)
        print(f"{len(found.cases)} of {len(found.reports.cases)} training cases have a report.")
        if study.design.test or study.design.reports:
            for name, reports in HeldOut(study.design).reports().items():
                cached_priors(study.folder / CACHE_NAME, reports, found.encoder, with_generic=False)
                print(f"{name}: {len(reports.phrases)} of {len(reports.cases)} cases have a report.")
