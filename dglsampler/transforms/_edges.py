"""Graphs with the same nodes and other edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

import dglsampler.function as fn
from dglsampler.graph._adjacency import Adjacency
from dglsampler.graph._base import edges_by_graph
from dglsampler.graph._construct import assemble_graph
from dglsampler.graph._frame import Frame, check_column
from dglsampler.graph._graph import Graph
from dglsampler.graph._ids import EID, Ids, as_ids
from dglsampler.graph._schema import CanonicalEtype, Etype
from dglsampler.interop._convert import as_whole_graph

Relations = dict[CanonicalEtype, tuple[Adjacency, Frame]]


def add_self_loop(
    g: Any,
    edge_feat_names: Sequence[str] | None = None,
    fill_data: float | str = 1.0,
    etype: Etype | None = None,
) -> Graph:
    """`g` with one more edge from each node to itself, after its other edges.

    The new edges' fields `edge_feat_names` (by default all) are `fill_data`: a number, or the
    "sum", "mean", "max" or "min" over the node's in-edges. Their other fields are 0.
    """
    g = as_whole_graph(g)
    key = within_one_type(g, etype)
    adjacency, frame = g._adjacency(key), g._edge_frame(key)
    count = adjacency.num_dst

    def for_loops(name: str, column: torch.Tensor) -> torch.Tensor:
        fill = fill_data if edge_feat_names is None or name in edge_feat_names else 0
        if not isinstance(fill, str):
            return column.new_full((count, *column.shape[1:]), fill)
        relation = g[key].local_var()
        relation.update_all(fn.copy_e(name, "m"), fn.ReduceFunction(fill, "m", "loop"))
        return relation.dstdata["loop"]

    nodes = torch.arange(count, device=g.device)
    src, dst = (torch.cat([ends, nodes]) for ends in adjacency.coo())
    fields = Frame(
        len(src), {name: torch.cat([x, for_loops(name, x)]) for name, x in frame.items()}
    )
    return with_relations(g, {key: (Adjacency.from_coo(src, dst, count, count), fields)})


def remove_self_loop(g: Any, etype: Etype | None = None) -> Graph:
    """`g` without its edges from a node to itself."""
    g = as_whole_graph(g)
    key = within_one_type(g, etype)
    src, dst = g._adjacency(key).coo()
    return remove_edges(g, (src == dst).nonzero()[:, 0], key)


def add_edges(
    g: Any,
    u: Ids,
    v: Ids,
    data: Mapping[str, torch.Tensor] | None = None,
    etype: Etype | None = None,
) -> Graph:
    """`g` with edges from its nodes `u` to its nodes `v`, after its own. Either may be one id.

    `data` holds the new edges' fields. A field is 0 on the old or new edges that lack it.
    """
    g = as_whole_graph(g)
    key = g.to_canonical_etype(etype)
    adjacency, frame, data = g._adjacency(key), g._edge_frame(key), data or {}
    counts = adjacency.num_src, adjacency.num_dst
    src, dst = (as_ids(x, n, f"{t!r} node", g.device) for x, n, t in zip((u, v), counts, key[::2]))
    if len(src) != len(dst) and 1 not in (len(src), len(dst)):
        raise ValueError(
            f"Expected as many sources as destinations, got {len(src)} and {len(dst)}."
        )
    src, dst = torch.broadcast_tensors(src, dst)
    for name, column in data.items():
        check_column(name, column, len(src), g.device, "new edges")
    if g._batch_counts is not None:
        owners = (
            torch.repeat_interleave(g.batch_num_nodes(t))[x] for t, x in zip(key[::2], (src, dst))
        )
        if not torch.equal(*owners):
            raise ValueError("Expected edges within one graph of the batch, got one between two.")

    fields = Frame(frame.num_rows + len(src))
    for name in dict.fromkeys([*frame, *data]):
        like = frame[name] if name in frame else data[name]
        fields[name] = torch.cat(
            [
                side[name] if name in side else like.new_zeros((rows, *like.shape[1:]))
                for side, rows in ((frame, frame.num_rows), (data, len(src)))
            ]
        )
    src, dst = (torch.cat(ends) for ends in zip(adjacency.coo(), (src, dst)))
    return with_relations(g, {key: (Adjacency.from_coo(src, dst, *counts), fields)})


def remove_edges(g: Any, eids: Ids, etype: Etype | None = None, store_ids: bool = False) -> Graph:
    """`g` without these edges. `store_ids` puts the old ids of the rest in "_ID"."""
    g = as_whole_graph(g)
    key = g.to_canonical_etype(etype)
    adjacency = g._adjacency(key)
    keep = torch.ones(adjacency.num_edges, dtype=torch.bool, device=g.device)
    keep[as_ids(eids, adjacency.num_edges, "edge", g.device)] = False
    kept = keep.nonzero()[:, 0]
    src, dst = (ends[kept] for ends in adjacency.coo())
    frame = g._edge_frame(key).select(kept)
    if store_ids:
        frame[EID] = kept.to(g.idtype)
    smaller = Adjacency.from_coo(src, dst, adjacency.num_src, adjacency.num_dst)
    return with_relations(g, {key: (smaller, frame)})


def reverse(g: Any, copy_ndata: bool = True, copy_edata: bool = False) -> Graph:
    """`g` with every edge pointing the other way. Edge ids and relation names stay."""
    g = as_whole_graph(g)
    relations = {
        key[::-1]: (g._adjacency(key).reverse(), _kept(g._edge_frame(key), copy_edata))
        for key in g.canonical_etypes
    }
    return assemble_graph(_node_frames(g, copy_ndata), relations, g.idtype, g.device)


def add_reverse_edges(
    g: Any,
    *,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    ignore_bipartite: bool = False,
    exclude_self: bool = True,
) -> Graph:
    """`g` with the reverse of each edge after its own edges, but for self-loops by default.

    A relation between two node types is an error, or is left alone with `ignore_bipartite`.
    """
    g = as_whole_graph(g)
    relations: Relations = {}
    for key in g.canonical_etypes:
        adjacency, frame = g._adjacency(key), _kept(g._edge_frame(key), copy_edata)
        if key[0] == key[2] or not ignore_bipartite:
            src, dst = g._adjacency(within_one_type(g, key)).coo()
            eids = torch.arange(len(src), device=g.device)
            again = eids[src != dst] if exclude_self else eids
            ends = torch.cat([src, dst[again]]), torch.cat([dst, src[again]])
            adjacency = Adjacency.from_coo(*ends, adjacency.num_src, adjacency.num_dst)
            originals = torch.cat([eids, again]).to(g.idtype)
            frame = frame.subframe(originals) if copy_edata else Frame(len(originals))
        relations[key] = (adjacency, frame)
    return with_relations(g, relations, copy_ndata)


def within_one_type(g: Graph, etype: Etype | None) -> CanonicalEtype:
    key = g.to_canonical_etype(etype)
    if key[0] != key[2]:
        raise ValueError(
            f"Expected a relation within one node type, got {key}. Name another, or build its "
            "reverse as a relation of its own with heterograph."
        )
    return key


def _kept(frame: Frame, with_fields: bool) -> Frame:
    return frame.clone() if with_fields else Frame(frame.num_rows)


def _node_frames(g: Graph, with_fields: bool) -> dict[str, Frame]:
    return {ntype: _kept(g._node_frame(ntype), with_fields) for ntype in g.ntypes}


def with_relations(g: Graph, changed: Relations, copy_ndata: bool = True) -> Graph:
    relations = {key: (g._adjacency(key), g._edge_frame(key).clone()) for key in g.canonical_etypes}
    result = assemble_graph(_node_frames(g, copy_ndata), relations | changed, g.idtype, g.device)
    if g._batch_counts is not None:
        result._batch_counts = dict(g._batch_counts)
        for key, (adjacency, _) in changed.items():
            owners, result._batch_counts[key] = edges_by_graph(adjacency, g.batch_num_nodes(key[0]))
            result = _grouped_by_graph(result, key, owners)
    return result


def _grouped_by_graph(g: Graph, key: CanonicalEtype, owners: torch.Tensor) -> Graph:
    """In a batch each graph's edges must stay together, or readouts would mix the graphs up."""
    order, adjacency = torch.argsort(owners, stable=True), g._adjacency(key)
    src, dst = (ends[order] for ends in adjacency.coo())
    g._adjacencies[key] = Adjacency.from_coo(src, dst, adjacency.num_src, adjacency.num_dst)
    g._edge_frames[key] = g._edge_frames[key].select(order)
    return g
