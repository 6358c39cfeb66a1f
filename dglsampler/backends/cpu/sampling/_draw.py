"""One hop: count each row's edges, then pick and read them on all threads."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from dglsampler.backends._sampling import _columns as col
from dglsampler.backends._sampling._lanes import Drawn, LaneInputs, Lanes, assign_slots, layout
from dglsampler.backends.cpu._jit import kernel
from dglsampler.backends.cpu._memory import empty
from dglsampler.backends.cpu.sampling._primitives import (
    below,
    fold,
    load32,
    load64,
    probe,
    rare_routine,
    routine,
    store32,
    store64,
)
from dglsampler.backends.cpu.sampling._tasks import run_holding, task_count
from dglsampler.backends.cpu.sampling._weighted import pick_by_weight
from dglsampler.backends.cpu.sampling._window import (
    find_window,
    position_of,
    prefetch_edge,
    prefetch_row,
    read_edges,
    read_lane,
    row_key,
    share_of,
)

_ROWS_AHEAD = 16
_EDGES_AHEAD = 64
_SHORT_SHUFFLE = 48


def draw(lanes: Lanes, inputs: LaneInputs, key: int) -> Drawn:
    table = lanes.table(inputs, key)
    entries = int(table[:, col.SIZE].sum())
    indptr = empty(entries + len(table), torch.int32)
    counters = min(task_count(entries // 8), max(len(table), 1))
    run_holding(
        (lanes, inputs), lambda task: _count(table, task, counters, indptr.data_ptr()), counters
    )

    total = assign_slots(table, table[:, col.NUM_SLOTS])
    neighbors, eids = empty(total, torch.int64), empty(total, torch.int64)
    pickers = task_count(total)

    def pick(task: int) -> None:
        share = (total * task // pickers, total * (task + 1) // pickers)
        arguments = (table, *share, indptr.data_ptr(), neighbors.data_ptr(), eids.data_ptr())
        if lanes.picks & {col.UNIFORM, col.LAST}:
            _pick_by_rank(*arguments)
        if lanes.picks & {col.WEIGHTED, col.HEAVIEST}:
            pick_by_weight(*arguments)

    run_holding((lanes, inputs), pick, pickers)
    return Drawn(indptr, neighbors, eids, *layout(table))


@kernel
def _count(table: Any, task: int, tasks: int, indptr: int) -> None:
    for number in range(task, len(table), tasks):
        lane = read_lane(table, number)
        pointers = indptr + 4 * lane[col.FIRST_POINTER]
        most = lane[col.FANOUT] if lane[col.FANOUT] >= 0 else 2**62
        least = 0 if lane[col.REPEAT] == col.NEVER else most
        total = 0
        store32(pointers, 0, 0)
        for entry in range(lane[col.SIZE]):
            prefetch_row(lane, entry + _ROWS_AHEAD)
            low, high, first, last = find_window(lane, entry)
            size = high - low - (last - first)
            total += max(min(size, most), least * (size > 0))
            store32(pointers, entry + 1, total)
        table[number, col.NUM_SLOTS] = total


@kernel
def _pick_by_rank(
    table: Any, begin: int, end: int, indptr: int, all_neighbors: int, all_eids: int
) -> None:
    for number in range(len(table)):
        lane = read_lane(table, number)
        if lane[col.PICK] > col.LAST:
            continue
        pointers = indptr + 4 * lane[col.FIRST_POINTER]
        neighbors = all_neighbors + 8 * lane[col.FIRST_EDGE]
        eids = all_eids + 8 * lane[col.FIRST_EDGE]
        first_entry, last_entry = share_of(lane, pointers, begin, end)
        unread = stop = load32(pointers, first_entry)
        for entry in range(first_entry, last_entry):
            start, stop = stop, load32(pointers, entry + 1)
            if start == stop:
                continue
            prefetch_row(lane, entry + _ROWS_AHEAD)
            low, high, first, last = find_window(lane, entry)
            size = high - low - (last - first)
            _choose_ranks(lane, entry, size, stop - start, eids + 8 * start, neighbors + 8 * start)
            for slot in range(start, stop):
                position = position_of(lane, load64(eids, slot), low, first, last)
                store64(eids, slot, position)
                prefetch_edge(lane, position)
            # Reading trails picking, so that memory answers while the next ranks are computed.
            if stop - unread >= 2 * _EDGES_AHEAD:
                read_edges(lane, neighbors, eids, unread, stop - _EDGES_AHEAD)
                unread = stop - _EDGES_AHEAD
        read_edges(lane, neighbors, eids, unread, stop)


@routine
def _choose_ranks(lane: Any, entry: int, size: int, count: int, ranks: int, scratch: int) -> None:
    if lane[col.PICK] == col.LAST:
        for turn in range(count):
            store64(ranks, turn, size - 1 - turn)
    elif lane[col.REPEAT] == col.NEVER and count == size:
        for turn in range(count):
            store64(ranks, turn, turn)
    elif lane[col.REPEAT] == col.FREELY:
        key = row_key(lane, entry)
        for turn in range(count):
            store64(ranks, turn, below(fold(key, turn), size))
    else:
        key = row_key(lane, entry)
        done = 0
        while done < count:
            turns = min(size, count - done)
            if turns <= _SHORT_SHUFFLE:
                _shuffle_short(key, done, size, turns, ranks, scratch)
            else:
                _shuffle_long(key, done, size, turns, ranks)
            done += turns


@routine
def _shuffle_short(key: Any, done: int, size: int, turns: int, ranks: int, partners: int) -> None:
    """The first turns of a Fisher-Yates shuffle, each found by undoing the swaps before it."""
    for place in range(turns):
        rank = place + below(fold(key, done + place), size - place)
        store64(partners, place, rank)
        for earlier in range(place - 1, -1, -1):
            rank = earlier if rank == load64(partners, earlier) else rank
        store64(ranks, done + place, rank)


@rare_routine
def _shuffle_long(key: Any, done: int, size: int, turns: int, ranks: int) -> None:
    """The same shuffle in linear time, keeping the displaced entries in a hash table."""
    places = np.full(2 * turns, -1, np.int64)
    values = np.empty(2 * turns, np.int64)
    for place in range(turns):
        partner = place + below(fold(key, done + place), size - place)
        here = probe(places.ctypes.data, len(places), place)
        there = probe(places.ctypes.data, len(places), partner)
        store64(ranks, done + place, values[there] if places[there] >= 0 else partner)
        values[there] = values[here] if places[here] >= 0 else place
        places[there] = partner
