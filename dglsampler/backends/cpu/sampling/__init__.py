"""The one-hop engine, compiled by Numba."""

from dglsampler.backends.cpu.sampling._draw import draw
from dglsampler.backends.cpu.sampling._induce import induce
from dglsampler.backends.cpu.sampling._merge import merge_draws
from dglsampler.backends.cpu.sampling._relabel import relabel
from dglsampler.backends.cpu.sampling._weighted import cumulate

__all__ = ["cumulate", "draw", "induce", "merge_draws", "relabel"]
