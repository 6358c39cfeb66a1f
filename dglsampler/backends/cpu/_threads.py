"""The thread pool that runs kernels which release the GIL.

Numba's own `prange` uses OpenMP, which kills forked DataLoader workers.
"""

from __future__ import annotations

import functools
import os
import queue
import threading
from collections.abc import Callable

import torch


def thread_count() -> int:
    return torch.get_num_threads()


def run_parallel(task: Callable[[int], object], count: int) -> None:
    """Call `task(0)` to `task(count - 1)` on up to `thread_count()` threads, this one included."""
    helpers = min(count, thread_count()) - 1
    if helpers <= 0:
        for index in range(count):
            task(index)
        return
    job = _Job(task, count)
    _pool().offer(job, helpers)
    job.work()
    job.finish()


class _Job:
    """Tasks that threads claim one by one, so that nobody waits for a helper that is busy."""

    def __init__(self, task: Callable[[int], object], count: int) -> None:
        self._task: Callable[[int], object] | None = task
        self._unclaimed = iter(range(count))
        self._running = 0
        self._idle = threading.Condition()
        self._error: BaseException | None = None

    def work(self) -> None:
        with self._idle:
            self._running += 1
        try:
            for index in self._unclaimed:
                if self._error is None and self._task is not None:
                    self._task(index)
        except BaseException as error:
            self._error = self._error or error
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify()

    def finish(self) -> None:
        # Should Ctrl-C end this wait, the helpers still hold the task, and so its buffers.
        with self._idle:
            self._idle.wait_for(lambda: self._running == 0)
        self._task = None
        if self._error is not None:
            raise self._error


class _Pool:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._size = 0

    def offer(self, job: _Job, helpers: int) -> None:
        while self._size < helpers:
            self._size += 1
            threading.Thread(target=self._serve, name="dglsampler-kernel", daemon=True).start()
        for _ in range(helpers):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get().work()


_pool = functools.cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
