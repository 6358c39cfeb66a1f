"""Splitting a kernel's work among threads."""

from __future__ import annotations

from typing import Any

import numpy as np

from dglsampler.backends.cpu._jit import address_of
from dglsampler.backends.cpu._native_tasks import NativeTasks
from dglsampler.backends.cpu._threads import run_native, thread_count

_WORK_PER_TASK = 8_192


def task_count(work: int) -> int:
    threads = thread_count()
    return 1 if threads == 1 else max(1, min(work // _WORK_PER_TASK, 2 * threads))


def run_on_lanes(kernel: Any, count: int, table: np.ndarray, *numbers: int, alive: object) -> None:
    """Call `kernel(task, count, table's address, lanes, *numbers)`, which returns 1, for each task.

    `alive` holds what the kernel knows only by address, and is kept even after a Ctrl-C.
    """
    arguments = (table.ctypes.data, len(table), *numbers)
    if count == 1:
        kernel(0, 1, *arguments)
        return
    tasks = NativeTasks(address_of(kernel, 2 + len(arguments)), count, arguments)
    run_native(tasks.work, tasks.words, min(count, thread_count()), (table, alive))
    if tasks.succeeded != count:
        raise MemoryError("A sampling thread ran out of memory. Use smaller batches or fanouts.")
