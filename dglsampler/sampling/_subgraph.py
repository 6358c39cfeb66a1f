"""Induced subgraphs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dglsampler.graph._ids import EID, NID, id_tensor
from dglsampler.graph._schema import pick_ntype
from dglsampler.sampling._assemble import make_graph
from dglsampler.sampling._batch import Batch, Request
from dglsampler.sampling._layers import Edges, Layer, Nodes, distinct_nodes
from dglsampler.sampling._plan import Draw, HopPlan
from dglsampler.sampling._seeds import Seeds
from dglsampler.sampling._source import open_graph
from dglsampler.sampling.spec._relations import Hop, Schema


def node_subgraph(
    graph: Any, nodes: Any, *, relabel_nodes: bool = True, store_ids: bool = True
) -> Any:
    """The graph of `nodes` and every edge between them, parallel edges and self-loops included.

    `nodes` holds ids or a boolean mask, or is a dict of those by type. They keep their first-seen
    order, and repeats are dropped. Fields are fetched from `graph` when first read. The parent's
    node and edge ids are under "_ID", unless `store_ids` is False. A DGL graph gives a DGL graph.
    With `relabel_nodes=False` it has the same edges, but all the parent's nodes under their ids.
    """
    opened, source = open_graph(graph)
    if not relabel_nodes and not hasattr(graph, "edge_subgraph"):
        raise TypeError(
            f"Expected a graph held whole for relabel_nodes=False, got {type(graph).__name__}."
        )
    if not isinstance(nodes, Mapping):
        if len(opened.ntypes) > 1:
            raise ValueError(
                f"Expected nodes as a dict by type, because the graph has {opened.ntypes}; "
                f"got {type(nodes).__name__}."
            )
        nodes = {opened.ntypes[0]: nodes}
    ids = {ntype: _node_ids(opened, ntype, chosen) for ntype, chosen in nodes.items()}
    batch = Batch(Request(opened, source, Seeds.parse(opened, ids)))
    members, _ = distinct_nodes(batch, {})
    subgraph = induce(graph, batch, _plain_plan(Schema.of(opened)), members, None)
    if not relabel_nodes:
        eids = {etype: subgraph.edges[etype].data[EID] for etype in graph.canonical_etypes}
        return graph.edge_subgraph(eids, relabel_nodes=False, store_ids=store_ids)
    if not store_ids:
        _restore_ids(subgraph, graph)
    return subgraph


def induced_draws(schema: Schema) -> list[Draw]:
    return [
        Draw(Hop(etype, "in", etype), schema.ntypes.index(etype[2]))
        for etype in schema.canonical_etypes
    ]


def induce(parent: Any, batch: Batch, plan: HopPlan, members: Nodes, roots: Nodes | None) -> Any:
    drawn = batch.induce(plan, members)
    drawn = drawn._replace(neighbors=drawn.neighbors.int())
    lanes: Sequence[Edges] = drawn.by_lane()
    layer = Layer(members, members, dict(zip(plan.block_etypes, lanes)))
    return make_graph(parent, batch, [draw.hop for draw in plan.draws], layer, roots)


@functools.lru_cache(maxsize=16)
def _plain_plan(schema: Schema) -> HopPlan:
    return HopPlan(induced_draws(schema))


def _node_ids(graph: Any, ntype: str, chosen: Any) -> torch.Tensor:
    count = graph.num_nodes(pick_ntype(ntype, graph.ntypes))
    chosen = chosen if isinstance(chosen, torch.Tensor) else np.asarray(chosen)
    if chosen.dtype not in (torch.bool, bool):
        return id_tensor(chosen, f"{ntype!r} node")
    if tuple(chosen.shape) != (count,):
        raise ValueError(
            f"Expected a mask with one entry for each of the {count} {ntype!r} nodes, "
            f"got shape {tuple(chosen.shape)}."
        )
    return torch.as_tensor(chosen).nonzero().squeeze(1)


def _restore_ids(subgraph: Any, parent: Any) -> None:
    """Make "_ID" a field like any other: inherited if the parent has it, and otherwise absent."""
    pairs = [(subgraph.nodes[ntype].data, parent.nodes[ntype].data) for ntype in parent.ntypes]
    pairs += [(subgraph.edges[e].data, parent.edges[e].data) for e in parent.canonical_etypes]
    for fields, inherited in pairs:
        ids = fields.pop(NID)
        if NID in inherited:
            fields[NID] = inherited[NID][ids]
