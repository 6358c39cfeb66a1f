"""Output buffers. Faulting in fresh 4 KiB pages can cost more than the kernel that fills them."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Sequence

import torch

_WORTH_HUGE_PAGES = 4 << 20
_MADV_HUGEPAGE = 14


def empty(shape: int | Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """An uninitialised CPU tensor, on huge pages where it is large and Linux offers them."""
    tensor = torch.empty((shape,) if isinstance(shape, int) else shape, dtype=dtype, device="cpu")
    size = tensor.nbytes
    if size >= _WORTH_HUGE_PAGES and sys.platform == "linux":
        padding = -tensor.data_ptr() % mmap.PAGESIZE
        _madvise(tensor.data_ptr() + padding, size - padding, _MADV_HUGEPAGE)
    return tensor


if sys.platform == "linux":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
