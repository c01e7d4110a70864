"""Telling from a tumour's shape whether necrosis and oedema have each other's values."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import NECROSIS, OEDEMA, Scheme
from nnunetv2_umcf.files.batch import try_cases
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.files.images import read_mask

_SAMPLE = 9


def looks_swapped(paths: Mapping[str, Path], scheme: Scheme) -> bool:
    """Whether, in most of a sample, necrosis forms the tumour's outer surface and oedema lies inside."""
    value_of = {tissue: value for value, tissue in scheme.items()}

    def vote(case_id: str) -> int:
        mask, _ = read_mask(paths[case_id])
        mask = np.pad(mask[bounding_box(mask)], 1)
        necrosis_outer, necrosis_all = _faces(mask, value_of[NECROSIS])
        oedema_outer, oedema_all = _faces(mask, value_of[OEDEMA])
        if not oedema_all:
            return 0
        # Children's tumours are often mostly non-enhancing core. Their little oedema still lies outside.
        buried = 2 * oedema_outer * necrosis_all < necrosis_outer * oedema_all
        return 1 if necrosis_outer > 4 * oedema_outer and buried else -1

    ids = list(paths)
    votes, _ = try_cases(vote, ids[:: max(1, len(ids) // _SAMPLE)][:_SAMPLE], "Checking labels")
    return sum(votes.values()) > 0


def _faces(mask: np.ndarray, value: int) -> tuple[int, int]:
    """How many of a tissue's voxel faces meet the background, and how many meet anything else than itself."""
    beside = np.concatenate([np.roll(mask, step, axis)[mask == value] for axis in range(3) for step in (1, -1)])
    return int(np.count_nonzero(beside == 0)), int(np.count_nonzero(beside != value))
