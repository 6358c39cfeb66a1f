"""First-seen numbering, at a cost that does not grow with the graph."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import torch

from dglsampler.backends._sampling._lanes import Relabelled
from dglsampler.backends.cpu._jit import kernel
from dglsampler.backends.cpu._memory import empty
from dglsampler.backends.cpu.sampling._primitives import (
    bucket,
    load32,
    load64,
    prefetch,
    probe,
    store32,
    store64,
)

# Up to here each thread keeps a table with an entry for every node, which is all zeros between
# calls. Beyond it a hash table is as fast, and far smaller.
_LARGEST_DENSE_TABLE = 1 << 24
_AHEAD = 48
_HUGE_PAGE = 2 << 20
_thread = threading.local()


def relabel(known: torch.Tensor, ids: torch.Tensor, universe: int) -> Relabelled:
    most = known.shape[0] + min(ids.shape[0], universe)
    nodes, local = empty(most + 1, torch.int64), empty(ids.shape[0], torch.int32)
    arguments = (known.numpy(), ids.numpy(), nodes.data_ptr(), local.data_ptr())
    if universe <= _LARGEST_DENSE_TABLE:
        count = _relabel_dense(*arguments, _dense_table(universe))
    else:
        size = most + most // 2 + 1
        keys = np.full(size, -1, np.int64)
        count = _relabel_hashed(*arguments, keys, np.empty(size, np.int32))
    return Relabelled(torch.from_numpy(nodes.numpy()[:count]), local)


def _dense_table(size: int) -> np.ndarray:
    if len(getattr(_thread, "table", ())) <= size:
        # NumPy asks for huge pages, which only an aligned span can get.
        spare = np.zeros((1 << size.bit_length()) + 2 * _HUGE_PAGE // 4, np.int32)
        _thread.table = spare[-spare.ctypes.data % _HUGE_PAGE // 4 :]
    return _thread.table[:size]


@kernel
def _relabel_dense(known: Any, ids: Any, nodes: int, local: int, table: Any) -> int:
    """The table holds each node's place plus one."""
    places, count = np.int64(table.ctypes.data), 0
    # Where most of the table will be touched, streaming through it beats visiting it at random.
    sweeps = len(table) <= 8 * (len(known) + len(ids))
    if sweeps:
        for line in range(0, 4 * len(table), 64):
            prefetch(places + line)
    for node in known:
        if node >= 0:
            store64(nodes, count, node)
            count += 1
            place = load32(places, node)
            store32(places, node, place if place else count)
    last = len(ids) - 1
    for step in range(len(ids)):
        prefetch(places + 4 * ids[np.uint64(min(step + _AHEAD, last))])
        node, place = ids[np.uint64(step)], 0
        if node >= 0:
            # Whether a node is new cannot be predicted, so nothing here branches on it.
            place = load32(places, node)
            is_new = np.int64(place == 0)
            store64(nodes, count, node)
            count += is_new
            place |= count & -is_new
            store32(places, node, place)
        store32(local, step, place - 1)
    if sweeps:
        table[:] = 0
    else:
        for step in range(count):
            store32(places, load64(nodes, step), 0)
    return count


@kernel
def _relabel_hashed(known: Any, ids: Any, nodes: int, local: int, keys: Any, places: Any) -> int:
    count, size = 0, len(keys)
    for node in known:
        if node >= 0:
            slot = probe(keys.ctypes.data, size, node)
            if keys[slot] < 0:
                keys[slot], places[slot] = node, count
            store64(nodes, count, node)
            count += 1
    for step in range(len(ids)):
        ahead = bucket(ids[min(step + _AHEAD, len(ids) - 1)], size)
        prefetch(np.int64(keys.ctypes.data) + 8 * ahead)
        prefetch(np.int64(places.ctypes.data) + 4 * ahead)
        node, place = ids[step], -1
        if node >= 0:
            slot = probe(keys.ctypes.data, size, node)
            if keys[slot] < 0:
                keys[slot], places[slot] = node, count
                store64(nodes, count, node)
                count += 1
            place = places[slot]
        store32(local, step, place)
    return count
