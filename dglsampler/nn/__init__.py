"""DGL's layers on fused kernels, with its arguments, parameter names and results."""

from dglsampler.nn._attention import GATConv, GATv2Conv
from dglsampler.nn._convolutions import GINConv, GraphConv, SAGEConv
from dglsampler.nn._hetero import HeteroGraphConv
from dglsampler.nn._inference import inference
from dglsampler.nn._relational import HGTConv, RelGraphConv
from dglsampler.nn._typed_linear import TypedLinear

__all__ = [
    "GATConv",
    "GATv2Conv",
    "GINConv",
    "GraphConv",
    "HGTConv",
    "HeteroGraphConv",
    "RelGraphConv",
    "SAGEConv",
    "TypedLinear",
    "inference",
]
