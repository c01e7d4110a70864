"""Tells nnU-Net where our trainers are. Runs at every start of Python, so it imports only `os`."""

import os

SEARCH_PATH_VARIABLE = "nnUNet_extTrainer"


def search_path() -> list[str]:
    """The folders that nnU-Net scans for trainers, beside its own."""
    return [entry for entry in os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep) if entry]


def register(folder_in_package: str) -> None:
    """Append the trainers folder to nnU-Net's search path, after the user's own entries."""
    folder = os.path.normpath(os.path.join(os.path.dirname(__file__), folder_in_package))
    if folder not in search_path():
        os.environ[SEARCH_PATH_VARIABLE] = os.pathsep.join([*search_path(), folder])
