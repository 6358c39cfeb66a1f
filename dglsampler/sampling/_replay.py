"""Running a batch's hops. On a GPU, launching them takes longer than they do, so once a shape of
batch has recurred it is recorded as one CUDA graph and replayed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from dglsampler.backends._select import select_backend
from dglsampler.sampling._batch import Batch, Request
from dglsampler.sampling._layers import Layer, QueuedHop, settle
from dglsampler.sampling._plan import HopPlan
from dglsampler.sampling._source import LocalSource

Queue = Callable[[Batch], list[QueuedHop]]

_RUNS_BEFORE_RECORDING = 2
_KEPT_SHAPES = 4


def run_hops(request: Request, plans: Sequence[HopPlan], queue: Queue) -> tuple[Batch, list[Layer]]:
    """The layers that `queue`, which draws by `plans`, makes for the request."""
    if not plans or not _can_replay(request):
        return _run(request, queue)
    prepared = [request.source.prepare(plan) for plan in plans]
    shapes = tuple((ntype, ids.shape) for ntype, ids in request.seeds.nodes.items())
    key = (shapes, *(each.lanes for each in prepared))
    recordings = prepared[0].recordings
    recording = recordings.get(key)
    if recording is None:
        if len(recordings) >= _KEPT_SHAPES:
            recordings.clear()
        recording = recordings[key] = _Recording()
    return recording.run(request, queue)


def _can_replay(request: Request) -> bool:
    device = request.graph.device
    return (
        device.type == "cuda"
        and type(request.source) is LocalSource
        and not (request.exclude_eids or request.disjoint)
        and select_backend(device) == "triton"
    )


def _run(request: Request, queue: Queue) -> tuple[Batch, list[Layer]]:
    batch = Batch(request)
    return batch, settle(queue(batch), batch.seeds, batch.readback.fetch())


class _Recording:
    """Holds buffers and indexes but no graph, so that it is freed along with the graph's cache."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs_without_wait = 0
        self._lanes = 0
        self._tape: Any = None

    def run(self, request: Request, queue: Queue) -> tuple[Batch, list[Layer]]:
        from dglsampler.backends.triton.sampling._tape import Tape, usage

        # Recording would break random numbers or a synchronize() in a training loop beside it.
        on_main_thread = threading.current_thread() is threading.main_thread()
        is_due = self._runs_without_wait >= _RUNS_BEFORE_RECORDING and on_main_thread
        if self._tape is None and not is_due:
            waits, lanes = usage.waits, usage.lanes
            result = _run(request, queue)
            self._lanes = usage.lanes - lanes
            self._runs_without_wait += usage.waits == waits
            return result
        with self._lock:
            if self._tape is None:
                self._record(Tape(request.graph.device, self._lanes), request, queue)
            for ntype, ids in request.seeds.nodes.items():
                self._inputs[ntype].copy_(ids, non_blocking=True)
            self._tape.replay(request.key)
            hops = [hop.clone() for hop in self._hops]
            batch = Batch(request._replace(seeds=request.seeds._replace(nodes={})))
            batch.seeds.update((ntype, ids.clone()) for ntype, ids in self._seeds.items())
            numbers = self._readback.fetch()
        return batch, settle(hops, batch.seeds, numbers)

    def _record(self, tape: Any, request: Request, queue: Queue) -> None:
        with torch.inference_mode(False):
            self._inputs = {
                ntype: torch.zeros(ids.shape, dtype=torch.int64, device=request.graph.device)
                for ntype, ids in request.seeds.nodes.items()
            }
            with tape.record():
                batch = Batch(request._replace(seeds=request.seeds._replace(nodes=self._inputs)))
                self._hops = queue(batch)
                batch.readback.pack()
        self._seeds = {ntype: batch.seeds[ntype] for ntype in self._inputs}
        self._readback, self._tape = batch.readback, tape
