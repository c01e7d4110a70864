"""Runs recorded commands, each in a fork of one process, so that torch and nnU-Net are imported only once.

A record is a file of NUL-separated words: the environment, an empty word, and the command.
"""

import multiprocessing
import os
import sys
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.training.logging.nnunet_logger import LocalLogger

from nnunetv2_umcf import configure

PRELOADED = [
    "nnunetv2_umcf.inference.predictor",
    "nnunetv2.run.run_training",
    "dynamic_network_architectures",
    "transformers.models.bert.modeling_bert",
]


def fixed(value):
    """An attribute that keeps its value, whatever `__init__` sets."""
    return property(lambda _: value, lambda *_: None)


def shorten_nnunet(patch):
    """Its fingerprint draws 10⁸ samples however small the cases are, and its plot outlasts a short training."""
    patch(DatasetFingerprintExtractor, "num_foreground_voxels_for_intensitystats", fixed(10**5))
    patch(LocalLogger, "plot_progress_png", lambda _, folder: Path(folder, "progress.png").touch())


def narrow_the_networks():
    small_unet = configure.small_unet
    configure.small_unet = lambda base, features: small_unet(base, [count // 4 for count in features])
    ExperimentPlanner.UNet_base_num_features = fixed(4)


def run_record(record):
    variables, _, command = record.read_text().partition("\0\0")
    os.environ.update(variable.split("=", 1) for variable in variables.split("\0"))
    sys.argv = command.split("\0")[:-1]
    print("$", *sys.argv, file=sys.stderr, flush=True)
    sys.exit(entry_points(group="console_scripts")[sys.argv[0]].load()())


if __name__ == "__main__":
    for module in PRELOADED:
        import_module(module)
    shorten_nnunet(setattr)
    narrow_the_networks()
    fork = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda _=None: fork  # nnU-Net's workers would import everything again
    for name in sys.argv[1:]:
        process = fork.Process(target=run_record, args=[Path(name)])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(1)
