"""The one-hop engine as Triton kernels, which leave sizes on the device."""

from dglsampler.backends._sampling._torch_ops import cumulate, merge_draws
from dglsampler.backends.triton.sampling._draw import draw
from dglsampler.backends.triton.sampling._induce import induce
from dglsampler.backends.triton.sampling._relabel import relabel

__all__ = ["cumulate", "draw", "induce", "merge_draws", "relabel"]
