"""Loaders, which turn a sampler and seeds into epochs of batches, and link-prediction batches."""

from ._graph_sampler import GraphSampler, make_sampled_subgraphs_dataset
from ._links import as_edge_prediction_sampler
from ._loader import DataLoader
from ._negatives import UniformNegativeSampler

__all__ = [
    "DataLoader",
    "GraphSampler",
    "UniformNegativeSampler",
    "as_edge_prediction_sampler",
    "make_sampled_subgraphs_dataset",
]
