"""Output buffers. Faulting in fresh pages can cost more than the kernel that fills them.

So on Linux large buffers sit on huge pages, and a few that were freed are kept for the next call.
The system may take kept ones back whenever it is short of memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import sys
import weakref
from collections.abc import Sequence

import numpy as np
import torch

_LARGE_BYTES = 4 << 20
_MAX_KEPT_BYTES = 1 << 30
_MADV_HUGEPAGE = 14

# Oldest first. Without a lock, because a finalizer may run in the middle of anything.
_kept: list[mmap.mmap] = []


def empty(shape: int | Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """An uninitialised CPU tensor."""
    sizes = (shape,) if isinstance(shape, int) else shape
    size = math.prod(sizes) * dtype.itemsize
    if size < _LARGE_BYTES or sys.platform != "linux":
        return torch.empty(sizes, dtype=dtype, device="cpu")
    pages = _reuse(size) or _map(size)
    lease = np.frombuffer(pages, np.uint8, size)
    weakref.finalize(lease, _keep, pages).atexit = False
    return torch.from_numpy(lease).view(dtype).view(sizes).detach()


def resizable_empty(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """In torch's own memory, for code that may resize the storage, which `empty` does not allow."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if tensor.nbytes >= _LARGE_BYTES and sys.platform == "linux":
        padding = -tensor.data_ptr() % mmap.PAGESIZE
        start, length = ctypes.c_void_p(tensor.data_ptr() + padding), tensor.nbytes - padding
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(length), _MADV_HUGEPAGE)
    return tensor


def release_kept() -> None:
    _kept.clear()


def _reuse(size: int) -> mmap.mmap | None:
    for pages in _kept[::-1]:
        if size <= len(pages) <= size * 1.5:
            # Another thread may have been quicker.
            with contextlib.suppress(ValueError):
                _kept.remove(pages)
                return pages
    return None


def _map(size: int) -> mmap.mmap:
    try:
        # With room to spare, which costs nothing untouched: the next batch may be a little larger.
        pages = mmap.mmap(-1, size + size // 8, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        release_kept()
        raise MemoryError(f"Could not allocate {size:,} bytes. Use smaller batches.") from error
    _advise(pages, "MADV_HUGEPAGE")
    return pages


def _keep(pages: mmap.mmap) -> None:
    _advise(pages, "MADV_FREE")
    _kept.append(pages)
    while sum(map(len, _kept[:])) > _MAX_KEPT_BYTES:
        del _kept[:1]


def _advise(pages: mmap.mmap, advice: str) -> None:
    # Only advice: some kernels and sandboxes do not take it.
    with contextlib.suppress(OSError, AttributeError):
        pages.madvise(getattr(mmap, advice))
