"""Engine operations in plain torch that never wait for the device."""

from __future__ import annotations

import torch

from dglsampler.backends._sampling import _columns as col
from dglsampler.backends._sampling._index import edge_rows, prefix_sums, widest_float


def merge_draws(
    rows: torch.Tensor, indptr: torch.Tensor, identities: torch.Tensor, num_rows: int
) -> tuple[torch.Tensor, torch.Tensor]:
    count = len(identities)
    if count == 0:
        return rows.new_zeros(num_rows + 1, dtype=torch.int64), identities
    draws = edge_rows(indptr, count)
    owners = torch.where((identities < 0) | (rows[draws] < 0), num_rows, rows[draws].long())
    order = identities.sort(stable=True).indices
    order = order[owners[order].sort(stable=True).indices]

    # Equal edges of a row now stand together, draw by draw. The n-th copy in a draw stays if no
    # earlier draw had n, which is when it raises the running maximum.
    new_edge = _changes(owners[order]) | _changes(identities[order])
    steps = torch.arange(count, device=rows.device)
    copies = steps - _latest(new_edge | _changes(draws[order]), steps)
    levels = (_latest(new_edge, steps) + copies).cummax(0).values
    stays = torch.empty_like(new_edge).index_put_((order,), _changes(levels))

    owners, positions = owners.masked_fill(~stays, num_rows).sort(stable=True)
    pointers = torch.searchsorted(owners, torch.arange(num_rows + 1, device=rows.device))
    return pointers, positions.masked_fill(owners == num_rows, 0)


def _changes(values: torch.Tensor) -> torch.Tensor:
    return values.diff(prepend=values[:1] - 1) != 0


def _latest(marked: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
    """The last marked step at or before each."""
    return (steps * marked).cummax(0).values


def cumulate(indptr: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, None]:
    owners = edge_rows(indptr, len(weights))
    weights = weights.to(widest_float(weights.device))
    heaviest = weights.new_zeros(len(indptr) - 1).scatter_reduce_(0, owners, weights, "amax")
    scales = (2**col.MASS_BITS // indptr.diff().long().clamp(min=1)).to(weights.dtype)
    masses = (weights / heaviest[owners] * scales[owners]).long().clamp(min=1)
    # The grand total wraps around, but differences within a row are exact.
    totals = prefix_sums(masses)
    return totals[1:] - totals[indptr[owners]], None
