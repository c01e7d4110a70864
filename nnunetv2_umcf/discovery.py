"""Tells nnU-Net where our trainers are. Runs at every start of Python, so it imports nothing heavy."""

import os
import sys

SEARCH_PATH_VARIABLE = "nnUNet_extTrainer"


def search_path() -> list[str]:
    """The folders that nnU-Net scans for trainers, beside its own."""
    return [entry for entry in os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep) if entry]


def register(folder_in_package: str) -> None:
    """Append the trainers folder to nnU-Net's search path, after the user's own entries."""
    folder = os.path.normpath(os.path.join(os.path.dirname(__file__), folder_in_package))
    if folder not in search_path():
        os.environ[SEARCH_PATH_VARIABLE] = os.pathsep.join([*search_path(), folder])
    if "-num_gpus" in (word.partition("=")[0] for word in sys.orig_argv):
        _prepare_parent_of_ranks()


def _prepare_parent_of_ranks() -> None:
    if any(os.path.basename(word) in ("nnUNetv2_train", "nnunetv2.run.run_training") for word in sys.orig_argv):
        from nnunetv2_umcf.ranks import pass_on_stop_signals

        pass_on_stop_signals()
