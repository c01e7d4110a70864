"""What is installed and in use, and what is wrong with it. Nothing here writes or downloads."""

import pkgutil
import runpy
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import nnunetv2
import torch

from nnunetv2_umcf.brats.splits import check_splits
from nnunetv2_umcf.discovery import SEARCH_PATH_VARIABLE, search_path
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus, map_cases, refuse
from nnunetv2_umcf.files.datasets import PREPROCESSED, RAW, RESULTS, Dataset, nnunet_folder
from nnunetv2_umcf.files.images import ONLY_WITH_DROPOUT, read_sequences
from nnunetv2_umcf.files.raw_dataset import raw_cases
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.priors import check_priors
from nnunetv2_umcf.scans.survey import survey_training_cases
from text_priors import EncoderId, TextPriorError, identify_encoder
from text_priors.encoders import DEFAULT_ENCODER, encoder_folder

NNUNET_VERSION = "2.8.1"


class Finding(NamedTuple):
    topic: str
    text: str
    fault: bool = False


def examine(dataset: Dataset | None) -> Iterator[Finding]:
    """Findings on the installation, and on a dataset's every image, split, cache and checkpoint."""
    checks: dict[str, Callable[[], str]] = {
        "nnU-Net": _nnunet,
        "Trainers": _trainers,
        "Device": _device,
        **{name: lambda name=name: _folder(name) for name in (RAW, PREPROCESSED, RESULTS)},  # type: ignore[misc]
        "Default encoder": lambda: _encoder(identify_encoder(DEFAULT_ENCODER)),
    }
    if dataset:
        checks["Training images"] = lambda: _training_images(dataset)
        checks["Test images"] = lambda: _test_images(dataset)
        checks["Splits"] = lambda: check_splits(dataset, _preprocessed_cases(dataset))
        checks["Training priors"] = lambda: _priors(dataset, test=False)
        checks["Test priors"] = lambda: _priors(dataset, test=True)
        checks["Checkpoints"] = lambda: _checkpoints(dataset)
    for topic, check in checks.items():
        try:
            yield Finding(topic, check())
        except (UmcfError, TextPriorError, OSError) as error:
            yield Finding(topic, str(error), fault=True)


def _nnunet() -> str:
    version, folder = metadata.version("nnunetv2"), nnunetv2.__path__[0]
    if version != NNUNET_VERSION:
        raise UmcfError(
            f"{folder} is version {version}. Install the one we know: pip install nnunetv2=={NNUNET_VERSION}"
        )
    return f"{version} in {folder}, with nnunetv2-umcf {metadata.version('nnunetv2-umcf')}"


def _trainers() -> str:
    ours = next((folder for folder in search_path() if Path(folder, "umcf_paper_trainers.py").is_file()), None)
    if ours is None:
        raise UmcfError(
            f"{SEARCH_PATH_VARIABLE} does not name our trainers, so Python did not run nnunetv2_umcf.pth at its start. "
            "Install the package with pip into this environment: PYTHONPATH and --target are not enough."
        )
    modules = (runpy.run_path(f"{ours}/{module.name}.py") for module in pkgutil.iter_modules([ours]))
    return ", ".join(name for module in modules for name in module if name.startswith("nnUNetTrainer"))


def _device() -> str:
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return f"torch {torch.__version__}, {available_cpus()} CPUs, {', '.join(gpus) or 'no GPU (pass -device cpu)'}"


def _folder(variable: str) -> str:
    folder = nnunet_folder(variable)
    if not folder.is_dir():
        return f"{folder} (does not exist yet)"
    return f"{folder} ({shutil.disk_usage(folder).free / 1e9:.0f} GB free)"


def _encoder(encoder: EncoderId) -> str:
    with suppress(TextPriorError):
        return f"{encoder}, in {encoder_folder(encoder, fetch=False)}"
    return f"{encoder}, not on this machine (needed only to encode new reports)"


def _training_images(dataset: Dataset) -> str:
    survey = survey_training_cases(dataset)
    refusals, doubts = survey.verdict()
    refuse(refusals)
    doubts += [
        f"Case {case_id}: {', '.join(absent)} is 0 everywhere. {ONLY_WITH_DROPOUT}"
        for case_id, absent in survey.incomplete.items()
    ]
    return "\n  - ".join([f"{len(survey.cases)} cases, each read to its end and compared with the others", *doubts])


def _test_images(dataset: Dataset) -> str:
    cases = raw_cases(dataset, "imagesTs")
    map_cases(lambda case_id: read_sequences(cases[case_id])[1], cases, "Checking the test cases")
    return f"{len(cases)} cases, each read to its end"


def _preprocessed_cases(dataset: Dataset) -> list[str]:
    return sorted({*raw_cases(dataset, "imagesTr"), *(path.stem for path in dataset.preprocessed.glob("*/*.pkl"))})


def _priors(dataset: Dataset, *, test: bool) -> str:
    text, encoders = check_priors(dataset, test=test)
    return "; ".join([text, *map(_encoder, encoders)])


def _checkpoints(dataset: Dataset) -> str:
    paths = sorted((nnunet_folder(RESULTS) / dataset.name).glob("*/fold_*/checkpoint_*.pth"))
    for path in paths:
        read_checkpoint(path)
    return f"{len(paths)} readable, in {len({path.parents[1] for path in paths})} models"
