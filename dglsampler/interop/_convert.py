"""Graphs and blocks to and from DGL's."""

from __future__ import annotations

from typing import Any

import torch

from dglsampler.graph._construct import create_block, heterograph
from dglsampler.graph._frame import Column, Frame, LazyColumn
from dglsampler.graph._graph import Graph
from dglsampler.interop._import import import_dgl, is_dgl_graph


def from_dgl(g: Any) -> Graph:
    """The `Graph` or `Block` equal to a DGL graph or block. Field tensors are shared."""
    if not is_dgl_graph(g):
        raise TypeError(f"Expected a DGL graph, got {type(g).__name__}.")
    converted = _structure(g).local_var()
    for ntype, frame in converted._src_frames.items():
        type_id = g.get_ntype_id_from_src(ntype) if g.is_block else g.get_ntype_id(ntype)
        frame.columns = columns_of(g._node_frames[type_id])
    if g.is_block:
        for ntype, frame in converted._dst_frames.items():
            frame.columns = columns_of(g._node_frames[g.get_ntype_id_from_dst(ntype)])
    for relation, dgl_frame in zip(g.canonical_etypes, g._edge_frames):
        converted._edge_frames[relation].columns = columns_of(dgl_frame)
    if g._batch_num_nodes and not g.is_block and g.batch_size > 1:
        edge_counts = g._batch_num_edges or {}
        if {len(each) for each in edge_counts.values()} == {g.batch_size}:
            converted._batch_counts = {**g._batch_num_nodes, **edge_counts}
        else:
            converted.set_batch_num_nodes(g._batch_num_nodes)
    return converted


def as_graph(g: Any) -> Graph:
    """`g` if it is ours, or a view of it if it is DGL's."""
    if isinstance(g, Graph):
        return g
    if not is_dgl_graph(g):
        raise TypeError(
            f"Expected a dglsampler or DGL graph, got {type(g).__name__}. "
            "Build one with dglsampler.graph or dglsampler.heterograph."
        )
    return from_dgl(g)


def as_whole_graph(g: Any) -> Graph:
    graph = as_graph(g)
    if graph.is_block:
        raise TypeError("Expected a graph, got a block, whose two sides are different nodes.")
    return graph


def to_dgl(g: Graph) -> Any:
    dgl = import_dgl()
    edges = {relation: g.all_edges(etype=relation) for relation in g.canonical_etypes}
    placement = {"idtype": g.idtype, "device": g.device}
    if g.is_block:
        counts = _counts(g._src_frames), _counts(g._dst_frames)
        converted = dgl.create_block(edges, *counts, **placement)
        for ntype, frame in g._dst_frames.items():
            converted.dstnodes[ntype].data.update(frame)
    else:
        converted = dgl.heterograph(edges, _counts(g._src_frames), **placement)
    for ntype, frame in g._src_frames.items():
        (converted.srcnodes if g.is_block else converted.nodes)[ntype].data.update(frame)
    for relation, frame in g._edge_frames.items():
        converted.edges[relation].data.update(frame)
    if g._batch_counts is not None:
        converted.set_batch_num_nodes({ntype: g.batch_num_nodes(ntype) for ntype in g.ntypes})
        converted.set_batch_num_edges({relation: g.batch_num_edges(relation) for relation in edges})
    return converted


def _counts(frames: dict[str, Frame]) -> dict[str, int]:
    return {ntype: frame.num_rows for ntype, frame in frames.items()}


def _structure(g: Any) -> Graph:
    """`g` without its fields. It is kept on DGL's graph index, which a mutation replaces."""
    key = ("dglsampler", g.is_block, tuple(g.ntypes), tuple(g.etypes))
    cache = g._graph._cache
    if key not in cache:
        edges = {relation: g.edges(etype=relation) for relation in g.canonical_etypes}
        if g.is_block:
            num_src = {ntype: g.num_src_nodes(ntype) for ntype in g.srctypes}
            num_dst = {ntype: g.num_dst_nodes(ntype) for ntype in g.dsttypes}
            cache[key] = create_block(edges, num_src, num_dst, g.idtype, g.device)
        else:
            counts = {ntype: g.num_nodes(ntype) for ntype in g.ntypes}
            cache[key] = heterograph(edges, counts, g.idtype, g.device)
    return cache[key]


def columns_of(dgl_frame: Any) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, column in dgl_frame._columns.items():
        if not hasattr(column, "storage"):
            continue  # A LazyFeature: a request to DGL's loader, with no data behind it.
        pending_rows = isinstance(column.index, torch.Tensor)
        if pending_rows and column.device is None and column.deferred_dtype is None:
            columns[name] = LazyColumn(column.storage, column.index, column.storage.device)
        elif isinstance(column.data, torch.Tensor):
            columns[name] = column.data
    return columns
