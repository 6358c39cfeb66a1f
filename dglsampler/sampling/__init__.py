"""Samplers, which cut blocks, trees and subgraphs out of a graph."""

from dglsampler.sampling._modes import EdgeSampling
from dglsampler.sampling._neighbor import NeighborSampler
from dglsampler.sampling._subgraph import node_subgraph
from dglsampler.sampling._tree import TypedWalkTree
from dglsampler.sampling._walk import WalkTreeSampler

__all__ = [
    "EdgeSampling",
    "NeighborSampler",
    "TypedWalkTree",
    "WalkTreeSampler",
    "node_subgraph",
]
