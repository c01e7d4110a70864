"""Where the body lies in a scan that has air around it, so that left and right are measured from its own middle."""

import numpy as np
from scipy import ndimage

from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.scans.shapes import filled, large_parts

_SAMPLES_PER_AXIS = 96
_AIR = 0.15  # of the way from a channel's darkest values to its typical bright ones
_FILLS_THE_FOREGROUND = 0.8
_TOO_SMALL_FOR_A_BODY = 0.02


def find_body(data: np.ndarray, seg: np.ndarray) -> list[list[float]] | None:
    """The body's box for `frame.BODY_KEY`, or None where the non-zero voxels are the body, as in a stripped scan.

    Args:
        data: (channels, z, y, x), as nnU-Net has preprocessed it without normalising within the non-zero mask.
        seg: (1, z, y, x), negative outside the non-zero mask.
    """
    steps = [max(size // _SAMPLES_PER_AXIS, 1) for size in data.shape[1:]]
    sampled = tuple(slice(step // 2, None, step) for step in steps)
    foreground = np.asarray(seg[0])[sampled] >= 0
    tissue = np.any([_above_air(channel[sampled]) for channel in np.asarray(data[:])], axis=0) & foreground
    if np.count_nonzero(filled(tissue)) >= _FILLS_THE_FOREGROUND * np.count_nonzero(foreground):
        return None
    # This parts the body from specks of noise, and from a scanner's thin table or head rest.
    body = large_parts(ndimage.minimum_filter(filled(tissue), 3), share_of_largest=0.25)
    if body.mean() < _TOO_SMALL_FOR_A_BODY:
        return None
    box = bounding_box(ndimage.maximum_filter(body, 3))
    return [[int(span.start) / size, int(span.stop) / size] for span, size in zip(box, body.shape, strict=True)]


def _above_air(channel: np.ndarray) -> np.ndarray:
    # The median of the brighter part, so that neither the amount of air nor a bright lesion moves the threshold.
    darkest = np.quantile(channel, 0.02)
    bright = np.median(channel[channel >= channel.mean(dtype=np.float64).astype(channel.dtype)])
    return channel > darkest + _AIR * (bright - darkest)
