"""Tells nnU-Net where our trainers are. Runs at every start of Python, so it imports nothing heavy."""

import os
import sys

SEARCH_PATH_VARIABLE = "nnUNet_extTrainer"
_MARKS_OF_OUR_TRAINERS = ("UMCF", "UNETR", "Trainer3DUNet", "UNetPP")


def search_path() -> list[str]:
    """The folders that nnU-Net scans for trainers, beside its own."""
    return [entry for entry in os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep) if entry]


def register(folder_in_package: str) -> None:
    """Append the trainers folder to nnU-Net's search path, after the user's own entries."""
    folder = os.path.normpath(os.path.join(os.path.dirname(__file__), folder_in_package))
    if folder not in search_path():
        os.environ[SEARCH_PATH_VARIABLE] = os.pathsep.join([*search_path(), folder])
    if any(os.path.basename(word).startswith(("nnUNetv2_", "nnunetv2.")) for word in sys.orig_argv):
        _prepare_command([part for word in sys.orig_argv for part in word.split("=")])


def wait_without_spinning() -> None:
    """Must precede the import of torch. A thread that spins while its partner has no core slows both many times."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def _prepare_command(words: list[str]) -> None:
    """What must be done before nnU-Net imports a trainer."""
    if "cpu" in words and any(mark in word for word in words for mark in _MARKS_OF_OUR_TRAINERS):
        wait_without_spinning()
    if "-num_gpus" in words:
        from nnunetv2_umcf.ranks import pass_on_stop_signals

        pass_on_stop_signals()
