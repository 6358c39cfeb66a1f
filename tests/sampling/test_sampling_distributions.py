"""Whole ordered draws against their exact distributions. A tree draws once for each position."""

import itertools
import math

import pytest
import torch
from sampling_support import assert_distributed, chain_spec, star, successive_draws

import dglsampler as ds
from dglsampler import EdgeSampling

TRIALS = 4000


def draws(g, fanout, strategy=None, exclude=None, seed_time=None, trials=TRIALS, **options):
    sampler = ds.WalkTreeSampler(chain_spec(g, [fanout], strategy), seed=1, **options)
    seeds = torch.zeros(trials, dtype=torch.int64)
    return sampler.walk_tree(g, seeds, exclude, seed_time=seed_time).next_steps[0][1].eids


def independent(weights, count):
    return {
        outcome: math.prod(weights[edge] / sum(weights) for edge in outcome)
        for outcome in itertools.product(range(len(weights)), repeat=count)
    }


@pytest.mark.parametrize(("degree", "fanout"), [(5, 2), (5, 4), (7, 3)])
def test_uniform_without_replacement(device, degree, fanout):
    assert_distributed(draws(star(degree, device), fanout), successive_draws([1] * degree, fanout))


def test_uniform_with_replacement(device):
    rows = draws(star(3, device), 4, sampling=EdgeSampling.W_REPLACEMENT)
    assert_distributed(rows, independent([1, 1, 1], 4))


@pytest.mark.parametrize("weights", [None, [1.0, 2.0, 4.0]])
def test_without_replacement_cycles_through_fresh_permutations(device, weights):
    g, strategy = star(3, device, weight=weights or [1, 1, 1]), weights and "RANDOM_WEIGHTED"
    rows = draws(g, 5, strategy, sampling=EdgeSampling.WO_REPLACEMENT)
    whole, part = (successive_draws(weights or [1, 1, 1], count) for count in (3, 2))
    assert_distributed(rows, {a + b: whole[a] * part[b] for a in whole for b in part})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
def test_weighted_without_replacement(device, dtype):
    weights = [3, 0, 1, 8, 2]
    g = star(5, device, weight=torch.tensor(weights, dtype=dtype))
    assert_distributed(draws(g, 3, "RANDOM_WEIGHTED"), successive_draws(weights, 3))


def test_weighted_with_replacement(device):
    weights = [0.5, 0.0, 0.1, 2.0]
    rows = draws(star(4, device, weight=weights), 2, "RANDOM_WEIGHTED", sampling="w_replacement")
    assert_distributed(rows, independent(weights, 2))


@pytest.mark.parametrize("weights", [[1e30, 1e-30, 3e-30, 2e-30], [1e-3, 2e-3, 1e9, 4e-3]])
def test_small_weights_keep_their_shares_beside_a_huge_one(device, weights):
    rows = draws(star(4, device, weight=weights), 3, "RANDOM_WEIGHTED")
    assert_distributed(rows, successive_draws(weights, 3))


@pytest.mark.parametrize("strategy", ["RANDOM_UNIFORM", "RANDOM_WEIGHTED"])
@pytest.mark.parametrize("replace", [False, True])
def test_masked_excluded_and_untimely_edges_leave_before_the_draw(device, strategy, replace):
    weights = [5.0, 1.0, 9.0, 2.0, 7.0, 3.0, 4.0, 6.0, 1.0]
    times = [1, 7, 5, 4, 6, 5, 9, 8, 3]
    g = star(9, device, weight=weights, time=times, mask=torch.arange(9) != 4)
    options = {"mask": "mask", "edge_time": "time", "time_window": 5}
    mode = EdgeSampling.W_REPLACEMENT if replace else EdgeSampling.WO_REPLACEMENT_WO_REPEAT
    rows = draws(g, 2, strategy, [2, 6, 2, 4], 8, sampling=mode, **options)
    shares = weights if strategy == "RANDOM_WEIGHTED" else [1] * 9
    left = [share * (edge in (1, 3, 5, 8)) for edge, share in enumerate(shares)]
    assert_distributed(rows, (independent if replace else successive_draws)(left, 2))


def test_a_window_of_tiny_weights_after_a_huge_one(device):
    g = star(4, device, weight=[1e30, 1e-9, 3e-9, 1e30], time=[0, 5, 6, 9])
    rows = draws(g, 1, "RANDOM_WEIGHTED", seed_time=8, edge_time="time", time_window=4)
    assert_distributed(rows, {(1,): 0.25, (2,): 0.75})


def test_a_large_fanout_is_distinct_and_even(device):
    rows = draws(star(80, device), 60, trials=100)
    assert (rows.sort().values.diff() > 0).all()
    assert_distributed(rows[:, 48:].reshape(-1, 1), {(edge,): 1 / 80 for edge in range(80)})


def test_nodes_draw_independently_of_each_other(device):
    count = 2 * TRIALS
    g = ds.graph((torch.zeros(3 * count).long(), torch.arange(count).repeat_interleave(3)))
    _, _, (block,) = ds.NeighborSampler([1], seed=0).sample(g.to(device), torch.arange(count))
    assert_distributed((block.edata["_ID"] % 3).view(-1, 2), independent([1, 1, 1], 2))


def test_layers_and_calls_draw_independently():
    g, sampler = star(3), ds.NeighborSampler([1, 1], seed=0)
    picks = [b.edata["_ID"] for _ in range(2000) for b in sampler.sample(g, [0])[2]]
    assert_distributed(torch.cat(picks).view(-1, 4), independent([1, 1, 1], 4))
