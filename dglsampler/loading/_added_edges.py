"""A graph with reverse edges or self-loops added."""

from __future__ import annotations

import torch

from dglsampler.graph._adjacency import Adjacency
from dglsampler.graph._construct import assemble_graph
from dglsampler.graph._frame import Frame
from dglsampler.graph._graph import Graph


def with_added_edges(graph: Graph, reverses: bool, loops: bool) -> Graph:
    """Add what is missing to each relation within one node type. Stored edges keep their ids."""
    if not (reverses or loops):
        return graph
    relations = {}
    for etype in graph.canonical_etypes:
        relation = graph._adjacency(etype), graph._edge_frame(etype).clone()
        relations[etype] = _extend(*relation, reverses, loops) if etype[0] == etype[2] else relation
    nodes = {ntype: graph._node_frame(ntype).clone() for ntype in graph.ntypes}
    return assemble_graph(nodes, relations, graph.idtype, graph.device)


def _extend(
    adjacency: Adjacency, fields: Frame, reverses: bool, loops: bool
) -> tuple[Adjacency, Frame]:
    src, dst = (ids.long() for ids in adjacency.coo())
    count = adjacency.num_src
    one_way = loopless = src[:0]
    if reverses:
        one_way = torch.isin(dst * count + src, src * count + dst, invert=True).nonzero()[:, 0]
    if loops:
        loopless = (torch.bincount(src[src == dst], minlength=count) == 0).nonzero()[:, 0]
    ends = torch.cat([src, dst[one_way], loopless]), torch.cat([dst, src[one_way], loopless])
    extended = Frame(len(ends[0]))
    for name, table in fields.items():
        ones = table.new_ones((len(loopless), *table.shape[1:]))
        extended[name] = torch.cat([table, table[one_way], ones])
    return Adjacency.from_coo(*ends, count, count), extended
