"""Seed edges: their ids as users give them, and their ends and times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from dglsampler.graph._ids import as_ids
from dglsampler.graph._schema import CanonicalEtype

EdgeIds = dict[CanonicalEtype, torch.Tensor]


class SeedEdges(NamedTuple):
    src: torch.Tensor
    dst: torch.Tensor
    times: torch.Tensor | None


Links = dict[CanonicalEtype, SeedEdges]


def with_relations(graph: Any, values: Any, what: str) -> dict[CanonicalEtype, Any]:
    """A dict by canonical relation, in the graph's order; a graph of one relation needs no dict."""
    if not isinstance(values, Mapping):
        if len(graph.canonical_etypes) != 1:
            raise ValueError(
                f"Expected {what} as a dict by relation, because the graph has "
                f"{len(graph.canonical_etypes)} relations; got {type(values).__name__}."
            )
        values = {None: values}
    named = {graph.to_canonical_etype(etype): each for etype, each in values.items()}
    if len(named) < len(values):
        raise ValueError(f"Expected each relation once in {what}, got {list(values)}.")
    return dict(sorted(named.items()))


def by_relation(graph: Any, eids: Any) -> EdgeIds:
    """Checked int64 edge ids on the graph's device."""
    return {
        etype: as_ids(ids, graph.num_edges(etype), f"{etype} edge", graph.device).long()
        for etype, ids in with_relations(graph, eids, "edge ids").items()
    }


def read_edges(graph: Any, eids: EdgeIds, time: str | None) -> Links:
    """The edges' ends as int64, and their field `time` if one is named."""
    for etype in eids:
        if time is not None and time not in graph._edge_frame(etype):
            raise KeyError(
                f"Expected the time field {time!r} on the seed edges' relation {etype}. Set it, or "
                "give the loader a seed_time for each edge."
            )
    if hasattr(graph, "_read_edges"):
        columns = graph._read_edges(eids, time)
    else:
        columns = {}
        for etype, ids in eids.items():
            columns[etype] = [end[ids] for end in graph._adjacency(etype).coo()]
            if time is not None:
                columns[etype].append(graph._edge_frame(etype)[time].detach()[ids])
    return {
        etype: SeedEdges(src.long(), dst.long(), times[0].reshape(len(src)) if times else None)
        for etype, (src, dst, *times) in columns.items()
    }
