"""Times that float32 cannot hold must not let a batch see its future."""

import math

import pytest
import torch

import dglsampler as ds

NOW = 1.7e9


@pytest.fixture
def g():
    graph = ds.graph(([1, 2, 3], [0, 0, 0]))
    graph.edata["t"] = torch.tensor([70, 80, 90], dtype=torch.float64) + NOW
    return graph


@pytest.mark.parametrize(
    ("seed_time", "seen"), [([NOW + 75], [0]), (NOW + 85, [0, 1]), (math.inf, [0, 1, 2])]
)
def test_the_loader_keeps_python_floats_exact(g, seed_time, seen):
    loader = ds.DataLoader(g, [0], ds.NeighborSampler([-1], edge_time="t"), seed_time=seed_time)
    assert sorted(next(iter(loader))[2][0].edata[ds.EID].tolist()) == seen


def test_the_edge_sampler_keeps_python_floats_exact(g):
    sampler = ds.as_edge_prediction_sampler(ds.NeighborSampler([-1], edge_time="t"))
    assert sampler.sample(g, torch.tensor([1]), seed_time=NOW + 75)[-1][0].edata[
        ds.EID
    ].tolist() == [0]


def test_relations_with_times_of_different_dtypes():
    g = ds.heterograph({("a", "x", "a"): ([1], [0]), ("a", "y", "a"): ([1], [0])})
    g.edata["t"] = {"x": torch.tensor([int(NOW) + 100]), "y": torch.tensor([5.0])}
    sampler = ds.as_edge_prediction_sampler(ds.NeighborSampler([-1], edge_time="t"))
    (block,) = sampler.sample(g, {"x": torch.tensor([0]), "y": torch.tensor([0])})[-1]
    assert block.num_edges("x") == 0


def test_a_subclass_that_overrides_sample_blocks_is_used_and_keeps_the_times(g):
    class Marking(ds.NeighborSampler):
        def sample_blocks(self, g, seed_nodes, exclude_eids=None):
            result = super().sample_blocks(g, seed_nodes, exclude_eids)
            result[2][0].edata["mark"] = torch.ones(result[2][0].num_edges())
            return result

    loader = ds.DataLoader(g, [0], Marking([-1], edge_time="t"), seed_time=NOW + 85)
    assert next(iter(loader))[2][0].edata["mark"].tolist() == [1, 1]
