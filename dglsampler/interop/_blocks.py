"""DGL blocks and graphs straight from sampled columns.

`dgl.create_block` scans every array and builds a graph for each relation on the way, which takes
longer than the sampling. The parts here are known to fit, so they go to DGL's index directly.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from dglsampler.graph._ids import NID
from dglsampler.graph._schema import CanonicalEtype
from dglsampler.interop._import import import_dgl

_FORMATS = ["coo", "csr", "csc"]


class Selection(NamedTuple):
    """The rows of one of a parent's node types or relations that a sample holds."""

    parent_type: Any
    size: int
    ids: Any
    """A tensor of the parent's id type, or None for edges whose ids are unknown."""
    extras: dict[str, torch.Tensor]


def assemble_dgl(
    parent: Any,
    src: Mapping[str, Selection],
    dst: Mapping[str, Selection] | None,
    edges: Mapping[CanonicalEtype, tuple[torch.Tensor, torch.Tensor, Selection]],
) -> Any:
    """A block, or without `dst` a graph, from each relation's (pointers, sources, rows)."""
    dgl, idtype = import_dgl(), parent.idtype
    ntypes, etypes = sorted(src), sorted(edges)
    sides = [src] if dst is None else [src, dst]
    nodes = [side[ntype] for side in sides for ntype in ntypes]
    positional = torch.empty(0, dtype=idtype, device=parent.device)
    relations, edge_frames = [], []
    for etype in etypes:
        indptr, indices, rows = edges[etype]
        relations.append(
            dgl.heterograph_index.create_unitgraph_from_csr(
                1 if dst is None and etype[0] == etype[2] else 2,
                src[etype[0]].size,
                sides[-1][etype[2]].size,
                indptr.to(idtype),
                indices.to(idtype),
                positional,
                _FORMATS,
                transpose=True,
            )
        )
        edge_frames.append(_frame(parent._edge_frames[parent.get_etype_id(rows.parent_type)], rows))
    index = dgl.heterograph_index.create_heterograph_from_relations(
        _metagraph(tuple(ntypes), tuple(etypes), dst is not None),
        relations,
        dgl.utils.toindex([rows.size for rows in nodes], "int64"),
    )
    frames = [_frame(parent._node_frames[parent.get_ntype_id(r.parent_type)], r) for r in nodes]
    names = [name for _, name, _ in etypes]
    if dst is None:
        return dgl.DGLGraph(index, ntypes, names, frames, edge_frames)
    return dgl.convert.DGLBlock(index, (ntypes, list(ntypes)), names, frames, edge_frames)


def mark_for_prefetch(graph: Any, kind: str, fields: Any) -> None:
    """Ask DGL's loader to fetch `fields` of the "src", "dst", "node" or "edge" side in advance."""
    getattr(import_dgl().dataloading, f"set_{kind}_lazy_features")(graph, fields)


@functools.lru_cache(maxsize=64)
def _metagraph(ntypes: tuple[str, ...], etypes: tuple[CanonicalEtype, ...], is_block: bool) -> Any:
    first_dst = len(ntypes) if is_block else 0
    sources = [ntypes.index(src) for src, _, _ in etypes]
    destinations = [first_dst + ntypes.index(dst) for _, _, dst in etypes]
    return import_dgl().graph_index.from_coo(first_dst + len(ntypes), sources, destinations, True)


def _frame(parent: Any, rows: Selection) -> Any:
    inherits = rows.ids is not None and (parent.num_rows or not rows.size)
    frame = parent.subframe(rows.ids) if inherits else type(parent)(num_rows=rows.size)
    if rows.ids is not None:
        frame[NID] = rows.ids
    frame.update(rows.extras)
    return frame
