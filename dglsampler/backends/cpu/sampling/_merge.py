"""The union of several draws for the same rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from dglsampler.backends.cpu._jit import kernel
from dglsampler.backends.cpu._memory import empty
from dglsampler.backends.cpu.sampling._primitives import probe


def merge_draws(
    rows: torch.Tensor, indptr: torch.Tensor, identities: torch.Tensor, num_rows: int
) -> tuple[torch.Tensor, torch.Tensor]:
    pointers, positions = empty(num_rows + 1, torch.int64), empty(len(identities), torch.int64)
    arrays = (rows.int(), indptr.long(), identities, pointers, positions)
    return pointers, positions[: _merge(*(array.numpy() for array in arrays))]


@kernel
def _merge(rows: Any, indptr: Any, identities: Any, pointers: Any, positions: Any) -> int:
    num_rows = len(pointers) - 1
    heads, successors = np.full(num_rows, -1, np.int32), np.empty(len(rows), np.int32)
    loads = np.zeros(num_rows, np.int64)
    longest = 0
    for draw in range(len(rows) - 1, -1, -1):
        row = rows[draw]
        if row >= 0:
            successors[draw], heads[row] = heads[row], draw
            loads[row] += indptr[draw + 1] - indptr[draw]
            longest = max(longest, loads[row])

    # For each edge of the row at hand: the copies kept, and the last draw seen with its copies.
    keys, tallies = np.empty(2 * longest, np.int64), np.empty((2 * longest, 3), np.int32)
    count = pointers[0] = 0
    for row in range(num_rows):
        draw, size = heads[row], 2 * loads[row]
        is_alone = draw < 0 or successors[draw] < 0
        for slot in range(0 if is_alone else size):
            keys[slot] = -1
        while draw >= 0:
            for position in range(indptr[draw], indptr[draw + 1]):
                identity = identities[position]
                if identity < 0:
                    continue
                if not is_alone:
                    slot = probe(keys.ctypes.data, size, identity)
                    if keys[slot] < 0:
                        keys[slot], tallies[slot, 0], tallies[slot, 1] = identity, 0, -1
                    if tallies[slot, 1] != draw:
                        tallies[slot, 1], tallies[slot, 2] = draw, 0
                    tallies[slot, 2] += 1
                    if tallies[slot, 2] <= tallies[slot, 0]:
                        continue
                    tallies[slot, 0] += 1
                positions[count] = position
                count += 1
            draw = successors[draw]
        pointers[row + 1] = count
    return count
