"""Graphs split over the ranks of a torch.distributed job."""

from ._partition import PartitionReport, partition
from ._stitch import stitch

__all__ = ["PartitionReport", "partition", "stitch"]
