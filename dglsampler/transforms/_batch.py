"""Many small graphs as one, and back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from dglsampler.graph._adjacency import Adjacency
from dglsampler.graph._construct import assemble_graph
from dglsampler.graph._frame import Frame
from dglsampler.graph._graph import Graph
from dglsampler.graph._ids import ALL, check_range, is_all
from dglsampler.interop._convert import as_whole_graph

Names = Sequence[str] | str | None


def batch(graphs: Iterable[Any], ndata: Names = ALL, edata: Names = ALL) -> Graph:
    """The disjoint union of graphs of one schema, which remembers where each begins and ends.

    `ndata` and `edata` name the fields to keep.
    """
    members = [as_whole_graph(g) for g in graphs]
    if not members:
        raise ValueError("Expected at least one graph to batch, got none.")
    first = members[0]
    kinds = {(tuple(g.ntypes), tuple(g.canonical_etypes), g.idtype, g.device) for g in members}
    if len(kinds) > 1:
        raise ValueError(f"Expected graphs of one schema, idtype and device, got {kinds}.")

    def joined(frames: list[Frame], names: Names) -> Frame:
        everything = dict.fromkeys(name for frame in frames if frame.num_rows for name in frame)
        return join_frames(
            frames, everything or frames[0] if is_all(names) else names or (), "graph"
        )

    def counts(sizes: list[int]) -> torch.Tensor:
        return torch.tensor(sizes, device=first.device)

    frames = {t: joined([g._src_frames[t] for g in members], ndata) for t in first.ntypes}
    sizes: dict[Any, torch.Tensor] = {
        t: counts([g._src_frames[t].num_rows for g in members]) for t in first.ntypes
    }
    relations = {}
    for key in first.canonical_etypes:
        parts = [g._adjacencies[key] for g in members]
        sizes[key] = counts([part.num_edges for part in parts])
        src, dst = (
            torch.cat([part.coo()[end] for part in parts])
            + _starts(sizes[t]).repeat_interleave(sizes[key])
            for end, t in enumerate(key[::2])
        )
        adjacency = Adjacency.from_coo(src, dst, frames[key[0]].num_rows, frames[key[2]].num_rows)
        relations[key] = (adjacency, joined([g._edge_frames[key] for g in members], edata))
    result = assemble_graph(frames, relations, first.idtype, first.device)
    if any(g._batch_counts is not None for g in members):
        sizes = {t: torch.cat([g.batch_num_nodes(t) for g in members]) for t in first.ntypes}
        sizes |= {key: torch.cat([g.batch_num_edges(key) for g in members]) for key in relations}
    result._batch_counts = sizes
    return result


def unbatch(g: Any) -> list[Graph]:
    """The graphs that `batch` joined, with the fields that the batch has now."""
    g = as_whole_graph(g)
    nodes = {t: _split(g._node_frame(t), g.batch_num_nodes(t)) for t in g.ntypes}
    relations: list[dict[Any, Any]] = [{} for _ in range(g.batch_size)]
    for key in g.canonical_etypes:
        sizes = g.batch_num_edges(key)
        src, dst = (
            (ends - _starts(g.batch_num_nodes(t)).repeat_interleave(sizes)).split(sizes.tolist())
            for ends, t in zip(g._adjacency(key).coo(), key[::2])
        )
        for i, frame in enumerate(_split(g._edge_frame(key), sizes)):
            counts = nodes[key[0]][i].num_rows, nodes[key[2]][i].num_rows
            for ends, count in zip((src[i], dst[i]), counts):
                check_range(ends, count, f"graph {i}'s own node")
            relations[i][key] = (Adjacency.from_coo(src[i], dst[i], *counts), frame)
    return [
        assemble_graph({t: frames[i] for t, frames in nodes.items()}, each, g.idtype, g.device)
        for i, each in enumerate(relations)
    ]


def join_frames(frames: Sequence[Frame], names: Iterable[str], member: str) -> Frame:
    """The named fields of several frames, end to end. A frame without rows need not have them."""
    joined = Frame(sum(frame.num_rows for frame in frames))
    for name in names:
        columns = [frame.get(name) for frame in frames if frame.num_rows] or [frames[0].get(name)]
        kinds = {None if x is None else (tuple(x.shape[1:]), x.dtype) for x in columns}
        if len(kinds) > 1 or None in kinds:
            raise ValueError(
                f"Expected every {member} to have the field {name!r} with one row shape and dtype, "
                f"got {kinds}. Name only the shared fields in ndata= and edata=."
            )
        joined[name] = torch.cat([x for x in columns if x is not None])
    return joined


def _starts(sizes: torch.Tensor) -> torch.Tensor:
    return sizes.cumsum(0) - sizes


def _split(frame: Frame, sizes: torch.Tensor) -> list[Frame]:
    counts = sizes.tolist()
    parts = {name: column.split(counts) for name, column in frame.items()}
    return [Frame(n, {name: each[i] for name, each in parts.items()}) for i, n in enumerate(counts)]
