"""Whether a case is as large as the training scans: first by its header, then by its foreground."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.scans.findings import Finding
from nnunetv2_umcf.scans.measures import Measures
from nnunetv2_umcf.scans.profile import Profile

MAX_RESAMPLED_VOXELS = 2**31
_SPACING_REMEDY = "Correct the spacing and its unit in the header."
_STRIPPING_REMEDY = "If it shows the skull, it needs skull stripping, for example with HD-BET: see docs/scans.md."
# Factors. Both must be passed: a fine scan of the usual size is sound, and so is a small crop of the usual spacing.
_WRONG_EXTENT, _WRONG_SPACING = 3.5, 3.0
_LEAST_SPREAD = 0.08  # of a logarithm
_UNUSUAL = 3.5  # spreads
# Factors on the usual volume. A head has about twice that of its brain, and half the spacing gives an eighth.
_HEAD, _THIN_HEAD, _SHRUNKEN = 1.7, 1.1, 0.2
_SCALP = 0.2  # over the usual; real brains reach 0.06


def require_resamplable(grid: Grid, target_spacing: Sequence[float]) -> None:
    """Refuse what could not be brought to the model's spacing, however much it is trusted."""
    extent = np.multiply(grid.size, grid.spacing)
    voxels = np.prod(extent) / np.prod(target_spacing)
    if not (voxels <= MAX_RESAMPLED_VOXELS and (np.sort(extent) >= np.sort(target_spacing)).all()):
        raise UmcfError(
            f"{_as_declared(grid)} At the model's spacing of {_sides(target_spacing)} mm, that is {voxels:.2g} voxels, "
            f"but it must have at least one along each axis and at most {MAX_RESAMPLED_VOXELS:,} in all. "
            f"{_SPACING_REMEDY}"
        )


def check_spacing(grid: Grid, usual_spacing: Sequence[float], usual_longest_mm: float) -> Iterator[Finding]:
    extent = np.multiply(grid.size, grid.spacing).max() / usual_longest_mm
    spacing = (grid.voxel_mm3 / np.prod(usual_spacing)) ** (1 / 3)
    too_large = extent > _WRONG_EXTENT and spacing > _WRONG_SPACING
    if too_large or (extent < 1 / _WRONG_EXTENT and spacing < 1 / _WRONG_SPACING):
        yield Finding(
            f"{_as_declared(grid)} The training scans are about {usual_longest_mm:.0f} mm long, with voxels of "
            f"{_sides(usual_spacing)} mm. {_SPACING_REMEDY}",
            True,
        )


def check_foreground(case: Measures, profile: Profile, *, stripped: bool) -> Iterator[Finding]:
    """Only `stripped` training scans, which show one organ on a zero ground, have a size that a case must match."""
    usual_ml = float(np.exp(profile.log_volume_ml.centre))
    factor, score = case.volume_ml / usual_ml, profile.log_volume_ml.score(np.log(case.volume_ml), _LEAST_SPREAD)
    volume = f"Its non-zero voxels fill {_rounded(case.volume_ml)} ml, where about {_rounded(usual_ml)} ml is usual."
    if stripped and case.scalp > profile.scalp.centre + 3 * profile.scalp.spread + _SCALP:
        layers = "It has a bright layer at its surface, as a scalp is."
        yield Finding(f"{volume} {layers} {_STRIPPING_REMEDY}", factor > _THIN_HEAD)
    elif score > _UNUSUAL:
        advice = f"{_STRIPPING_REMEDY} If not, check its background and spacing." if stripped else "Check its spacing."
        yield Finding(f"{volume} {advice}", stripped and factor > _HEAD)
    elif score < -_UNUSUAL:
        advice = "Check its spacing, and that no part is cut off."
        yield Finding(f"{volume} {advice}", stripped and factor < _SHRUNKEN)
    elif np.abs(profile.log_extent_mm.score(np.log(case.extent_mm), _LEAST_SPREAD)).max() > _UNUSUAL:
        yield Finding(
            f"Its non-zero voxels span {_sides(case.extent_mm)} mm, where about "
            f"{_sides(np.exp(profile.log_extent_mm.centre))} mm is usual. Check its spacing.",
            False,
        )


def _as_declared(grid: Grid) -> str:
    extent = np.multiply(grid.size, grid.spacing)
    return f"Its header gives voxels of {_sides(grid.spacing)} mm, so that the scan spans {_sides(extent)} mm."


def _sides(lengths: Sequence[float] | np.ndarray) -> str:
    return " x ".join(map(_rounded, lengths))


def _rounded(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")
