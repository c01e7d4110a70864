"""Cheaper fresh memory. The first touch of a 4 KiB page can cost more than the arithmetic done on it."""

import contextlib
import math
import mmap
from collections.abc import Sequence

import torch
from torch import Tensor

_LARGEST_HEAP_BLOCK = 32 * 2**20  # bytes; glibc maps anything larger afresh each time


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An uninitialised CPU tensor; on Linux, a large one lies on huge pages."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGEST_HEAP_BLOCK or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.empty(shape, dtype=dtype, device="cpu")
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):  # a kernel built without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(pages, dtype=dtype).view(tuple(shape))
