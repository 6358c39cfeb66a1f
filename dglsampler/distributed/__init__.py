"""Graphs split over the ranks of a torch.distributed job."""

from ._graph import DistributedGraph, open_partition
from ._partition import PartitionReport, partition
from ._peers import PeerError
from ._stitch import stitch

__all__ = [
    "DistributedGraph",
    "PartitionReport",
    "PeerError",
    "open_partition",
    "partition",
    "stitch",
]
