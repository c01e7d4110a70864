"""Cheaper fresh memory. The first touch of a 4 KiB page can cost more than the arithmetic done on it."""

import contextlib
import ctypes
import functools
import math
import mmap
import platform
from collections.abc import Sequence

import torch
from torch import Tensor

_LARGEST_HEAP_BLOCK = 32 * 2**20  # bytes; glibc maps anything larger afresh each time
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def _keep_freed_memory() -> None:
    """Have glibc keep up to 1 GiB of freed heap for the next step, instead of handing it back to the system."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An uninitialised CPU tensor; on Linux, a large one lies on huge pages."""
    _keep_freed_memory()
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGEST_HEAP_BLOCK or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.empty(shape, dtype=dtype, device="cpu")
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):  # a kernel built without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(pages, dtype=dtype).view(tuple(shape))
