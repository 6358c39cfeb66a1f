"""From users' ids to node numbers."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglsampler.io._arrays import CHUNK_BYTES, spans
from dglsampler.io._ids import ORIGINAL_ID
from dglsampler.io._tables._cells import (
    cast,
    is_text,
    reject,
    text_tensor,
    text_width,
    to_numpy,
    try_cast,
)
from dglsampler.io._tables._options import BadCell

GROUP_ROWS = 1 << 21
_REFORMATTED = r"^-?\d+\.0$|^\d([.,]\d+)?[Ee]\+\d+$"


def clean_ids(values: Any, from_text: bool, keep_text: bool) -> Any:
    """Ids as int64 or as strings. Text becomes integers only if they print back the same."""
    if values.null_count or pa.types.is_floating(values.type):
        absent = to_numpy(values.is_null(nan_is_null=True))
        if absent.any():
            raise BadCell(int(absent.argmax()), "the id is missing")
    if pa.types.is_floating(values.type):
        values = cast(values, pa.int64(), "is not an id: store ids as integers or text")
    if pa.types.is_integer(values.type) and not keep_text:
        return try_cast(values, pa.int64()) or values.cast(pa.large_string())
    if from_text and not keep_text:
        integers = try_cast(values, pa.int64())
        if integers is not None and integers.cast(values.type).equals(values):
            return integers
        reject(
            values,
            pc.match_substring_regex(values, _REFORMATTED),
            "looks like an integer id that was saved as a decimal number; restore it, or give "
            "the column the kind text with the option columns",
        )
    return cast(values, pa.large_string(), "is not an id: store ids as integers or UTF-8 text")


def joined(pieces: list[Any]) -> Any:
    """Pieces of ids as one column: of integers if all are, and else of strings."""
    target = pa.large_string() if any(map(is_text, pieces)) else pa.int64()
    return pa.chunked_array([piece.cast(target) for piece in pieces], target)


class IdCollector:
    """The distinct ids of a node type that has no table of its own."""

    def __init__(self) -> None:
        self._pieces: list[Any] = [pa.array([], pa.int64())]
        self._waiting = 0

    def add(self, ids: Any) -> None:
        self._pieces.append(ids)
        self._waiting += len(ids)
        # Each merge hashes the known ids again, so it waits until that is the smaller part.
        if self._waiting > max(GROUP_ROWS, 4 * len(self._pieces[0])):
            self._pieces, self._waiting = [_distinct(joined(self._pieces))], 0

    def index(self) -> IdIndex:
        return IdIndex(_distinct(joined(self._pieces)).sort())


def _dense_range(ids: Any) -> tuple[int, int] | None:
    """The least id and the length of their range, if a table over it costs less than hashing."""
    if is_text(ids) or not len(ids):
        return None
    low, high = (end.as_py() for end in pc.min_max(ids).values())
    return (low, high - low + 1) if high - low < 8 * len(ids) else None


def _distinct(ids: Any) -> Any:
    dense = _dense_range(ids)
    if dense is None:
        return pc.unique(ids)
    seen = np.zeros(dense[1], bool)
    for piece in ids.chunks:
        seen[to_numpy(piece) - dense[0]] = True
    return pa.array(np.flatnonzero(seen) + dense[0])


class IdIndex:
    """Node i has the id ``ids[i]``."""

    def __init__(self, ids: Any) -> None:
        self.ids = ids
        self.count = len(ids)
        self._dense = _dense_range(ids)
        if self._dense is not None:
            low, length = self._dense
            dtype = np.int32 if self.count < 2**31 else np.int64
            self._table = np.full(length + 1, -1, dtype)
            self._table[to_numpy(ids)[::-1] - low] = np.arange(self.count - 1, -1, -1, dtype=dtype)

    @property
    def group_rows(self) -> int:
        """How many ids to look up at once: Arrow builds its hash table anew for each call."""
        return GROUP_ROWS if self._dense else max(GROUP_ROWS, 3 * self.count)

    @cached_property
    def _strings(self) -> Any:
        return self.ids.cast(pa.large_string())

    def find(self, ids: Any) -> np.ndarray:
        """The first node with each id, or -1."""
        if is_text(ids) or is_text(self.ids):
            found = pc.index_in(ids.cast(pa.large_string()), self._strings)
        elif self._dense is None:
            found = pc.index_in(ids, self.ids)
        else:
            # Seen as unsigned, ids on either side of the range end up at the table's last entry.
            offsets = (to_numpy(ids) - self._dense[0]).view(np.uint64)
            return self._table[np.minimum(offsets, self._dense[1], out=offsets).view(np.int64)]
        return np.require(to_numpy(found.fill_null(-1)), requirements="W")

    def fields(self, sink: Any) -> dict[str, Any]:
        """The field that keeps the ids, unless they are the node numbers themselves."""
        if not is_text(self.ids):
            ids = to_numpy(self.ids)
            if np.array_equal(ids, np.arange(self.count)):
                return {}
            return {ORIGINAL_ID: torch.from_numpy(ids.copy())}
        width = text_width(self.ids)
        array = sink.reserve((self.count, width), torch.uint8)
        for start, stop in spans(self.count, max(1, CHUNK_BYTES // width)):
            array.write(start, text_tensor(self.ids[start:stop], width))
        return {ORIGINAL_ID: array}
