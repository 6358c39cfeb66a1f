"""Small inputs that graph libraries have got wrong, and their neighbours."""

from math import inf, nan

import pytest
import torch
from passing_oracle import assert_same

import dglsampler as ds
import dglsampler.function as fn


def reduced(device, edges, x, reducer):
    g = ds.graph(edges, num_nodes=len(x), device=device)
    g.ndata["x"] = x = torch.as_tensor(x).to(device).requires_grad_()
    g.update_all(fn.copy_u("x", "m"), reducer("m", "y"))
    return g.ndata["y"], torch.autograd.grad(g.ndata["y"].sum(), x)[0]


@pytest.mark.parametrize("reducer", [fn.max, fn.min, fn.sum, fn.mean])
@pytest.mark.parametrize("sent", [-3.0, 3.0, inf, -inf, nan])
def test_a_lone_message_survives_and_silence_is_zero(device, reducer, sent):
    y, gradient = reduced(device, ([0], [1]), [sent, 7.0], reducer)
    assert_same(y, torch.tensor([0, sent]))
    assert gradient.tolist() == [1, 0]


@pytest.mark.parametrize("reducer", [fn.max, fn.min])
@pytest.mark.parametrize("x", [[nan, 1, 2], [1, nan, 2], [1, 2, nan]])
def test_nan_survives_among_numbers(device, reducer, x):
    y, _ = reduced(device, ([0, 1, 2], [0, 0, 0]), x, reducer)
    assert y[0].isnan()


@pytest.mark.parametrize("reducer", [fn.max, fn.min])
@pytest.mark.parametrize("count", [3, 300])
def test_a_tie_goes_to_the_lowest_edge_id(device, reducer, count):
    _, gradient = reduced(device, ([2] + [0, 1] * count, [0] * (2 * count + 1)), [4.0] * 3, reducer)
    assert gradient.tolist() == [0, 0, 1]


@pytest.mark.parametrize("reducer", [fn.max, fn.sum, fn.mean])
@pytest.mark.parametrize("nodes", [2, 0])
def test_no_edges(device, reducer, nodes):
    y, gradient = reduced(device, ([], []), torch.ones(nodes, 3), reducer)
    assert y.tolist() == gradient.tolist() == [[0, 0, 0]] * nodes


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_accumulate_in_float32(device, dtype):
    edges = ([0] * 4096, [1] * 4096)
    y, gradient = reduced(device, edges, torch.ones(2, dtype=dtype), fn.sum)
    assert y.tolist() == [0, 4096] and gradient.tolist() == [4096, 0]
    y, _ = reduced(device, edges, torch.full((2,), 1024, dtype=dtype), fn.mean)
    assert y.tolist() == [0, 1024]


def test_a_half_mean_over_relations_keeps_its_precision():
    many = ([0] * 50_000, [1] * 50_000)
    g = ds.heterograph({("n", "a", "n"): many, ("n", "b", "n"): many})
    g.ndata["x"] = torch.ones(2, dtype=torch.float16)
    g.multi_update_all({r: (fn.copy_u("x", "m"), fn.mean("m", "y")) for r in "ab"}, "sum")
    assert g.ndata["y"].tolist() == pytest.approx([0, 2], abs=2e-3)


def test_parallel_edges_each_count(device):
    assert reduced(device, ([0] * 5, [1] * 5), [1.0, 1.0], fn.sum)[0].tolist() == [0, 5]


@pytest.mark.parametrize("same_field", [True, False])
def test_max_ignores_a_silent_relation(device, same_field):
    g = ds.heterograph({("n", "a", "n"): ([], []), ("n", "b", "n"): ([0], [1])}, device=device)
    g.ndata["x"] = torch.tensor([-2.0, 9.0], device=device)
    g.ndata["one"] = torch.ones(2, device=device)
    other = fn.copy_u("x", "m") if same_field else fn.u_mul_v("x", "one", "m")
    jobs = {"a": (other, fn.max("m", "y")), "b": (fn.copy_u("x", "m"), fn.max("m", "y"))}
    g.multi_update_all(jobs, "max")
    assert g.ndata["y"].tolist() == [0, -2]
    g.update_all(fn.copy_u("x", "m"), fn.max("m", "z"))
    assert g.ndata["z"].tolist() == [0, -2]


def test_relations_with_different_outputs_each_miss_a_node(device):
    g = ds.heterograph({("n", "a", "n"): ([0], [1]), ("n", "b", "n"): ([1], [0])}, device=device)
    g.ndata["x"] = torch.tensor([2.0, 3.0], device=device)
    g.multi_update_all({r: (fn.copy_u("x", "m"), fn.min("m", r)) for r in "ab"}, "min")
    assert (g.ndata["a"].tolist(), g.ndata["b"].tolist()) == ([0, 2], [3, 0])


def test_two_relations_on_one_node_type(device):
    g = ds.heterograph(
        {("n", "a", "n"): ([0, 1], [1, 2]), ("n", "b", "n"): ([1], [2])}, device=device
    )
    g.ndata["x"] = x = torch.full((3,), 5.0, device=device, requires_grad=True)
    g.edata["w"] = {r: torch.ones(g.num_edges(r), device=device) for r in "ab"}
    g.update_all(fn.u_mul_e("x", "w", "m"), fn.sum("m", "y"))
    g.ndata["y"].sum().backward()
    assert (g.ndata["y"].tolist(), x.grad.tolist()) == ([0, 5, 10], [1, 2, 0])


def test_a_weight_for_each_head(device):
    g = ds.create_block(([0], [0]), device=device)
    g.srcdata["x"] = torch.tensor([[[1.0, 2], [3, 4]]], device=device)
    g.edata["w"] = w = torch.tensor([[[10.0], [100]]], device=device, requires_grad=True)
    g.update_all(fn.u_mul_e("x", "w", "m"), fn.sum("m", "y"))
    g.dstdata["y"].sum().backward()
    assert (g.dstdata["y"].tolist(), w.grad.tolist()) == ([[[10, 20], [300, 400]]], [[[3], [7]]])


def test_softmax_with_extreme_logits(device):
    lowest = torch.finfo(torch.float32).min
    logits = torch.tensor([1, -1, -inf, 50, 1e30, -1e30, -inf, -inf, lowest, lowest, 0, inf])
    g = ds.graph(([0] * 12, torch.arange(12) // 2), device=device)
    expected = [0.8808, 0.1192, 0, 1, 1, 0, nan, nan, 0.5, 0.5, nan, nan]
    assert_same(ds.edge_softmax(g, logits.to(device)), torch.tensor(expected), tolerance=1e-4)
