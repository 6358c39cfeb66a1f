"""The one-hop engine in plain torch, for any device. It defines what the others must return."""

from dglsampler.backends._sampling._torch_ops import cumulate, merge_draws
from dglsampler.backends.reference.sampling._draw import draw, induce
from dglsampler.backends.reference.sampling._relabel import relabel

__all__ = ["cumulate", "draw", "induce", "merge_draws", "relabel"]
