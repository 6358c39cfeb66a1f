"""Splitting a kernel's work among threads."""

from __future__ import annotations

from collections.abc import Callable

from dglsampler.backends.cpu._threads import run_parallel, thread_count

_WORK_PER_TASK = 8_192


def task_count(work: int) -> int:
    threads = thread_count()
    return 1 if threads == 1 else max(1, min(work // _WORK_PER_TASK, 2 * threads))


def run_holding(arrays: object, task: Callable[[int], object], count: int) -> None:
    """Run tasks that know `arrays` only by address, keeping those alive even after a Ctrl-C."""
    run_parallel(lambda number: (task(number), arrays), count)
