"""Loaders, which turn a sampler and seeds into epochs of batches, and link-prediction batches."""

from dglsampler.loading._graph_sampler import GraphSampler, make_sampled_subgraphs_dataset
from dglsampler.loading._links import as_edge_prediction_sampler
from dglsampler.loading._loader import DataLoader
from dglsampler.loading._negatives import UniformNegativeSampler

__all__ = [
    "DataLoader",
    "GraphSampler",
    "UniformNegativeSampler",
    "as_edge_prediction_sampler",
    "make_sampled_subgraphs_dataset",
]
