"""Sampling specs: which relations to walk from the seeds, in what order and how widely."""

from dglsampler.sampling.spec._builder import SamplingSpecBuilder, make_sampling_spec_tree
from dglsampler.sampling.spec._ops import SamplingStrategy
from dglsampler.sampling.spec._spec import SamplingSpec, process_sampling_spec_topologically

__all__ = [
    "SamplingSpec",
    "SamplingSpecBuilder",
    "SamplingStrategy",
    "make_sampling_spec_tree",
    "process_sampling_spec_topologically",
]
