"""Sampling on a GPU beside our CPU path: python benchmarks/gpu_sampling.py

It needs neither DGL nor data files. Both devices get the same fresh seeds for each call, and their
samples are checked to be identical.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch
from common import compare, power_law_edges, print_table

import dglsampler as ds

HEADER = ("Work", "Baseline", "Baseline ms", "Our ms", "Ratio", "Target")
FANOUTS = [5, 10, 15]
REPEATS = 30
WARMUPS = 4


def rows() -> list[tuple[str, str, float, float, float, str]]:
    """One row of `HEADER` for each workload."""
    src, dst, count = power_law_edges("large", "cuda")
    large = ds.graph((src, dst), num_nodes=count)
    large.edata["weight"] = torch.rand(large.num_edges(), device="cuda")
    large.in_degrees()
    root = ds.SamplingSpecBuilder(large).seed()
    root.sample(FANOUTS[::-1], "_E")

    def sample(sampler: Any) -> Callable[[Any, torch.Tensor, int], Any]:
        return lambda g, seeds, batch: sampler.sample(g, seeds, batch=batch)[2][0]

    workloads = [
        ("sample", sample(ds.NeighborSampler(FANOUTS)), 1024, "10x"),
        ("sample-weighted", sample(ds.NeighborSampler(FANOUTS, prob="weight")), 1024, ""),
        ("sample, by a spec", sample(ds.WalkTreeSampler(root.build())), 1024, ""),
        ("subgraph", lambda g, nodes, _: ds.node_subgraph(g, nodes), 50_000, ""),
    ]
    graphs, table = {"cpu": large.to("cpu"), "cuda": large}, []
    for name, work, size, target in workloads:
        batches = [torch.randperm(count, device="cuda")[:size] for _ in range(REPEATS + WARMUPS)]
        calls = {device: _cycling(work, g, batches) for device, g in graphs.items()}
        times = compare(calls, REPEATS, WARMUPS)
        _check_identical(*(call() for call in calls.values()))
        baseline = f"our CPU path, {torch.get_num_threads()} threads"
        table.append((name, baseline, *times.values(), times["cpu"] / times["cuda"], target))
    return table


def _cycling(work: Callable[..., Any], g: Any, batches: list[torch.Tensor]) -> Callable[[], Any]:
    remaining = itertools.cycle([(ids.to(g.device), batch) for batch, ids in enumerate(batches)])
    return lambda: work(g, *next(remaining))


def _check_identical(on_cpu: Any, on_gpu: Any) -> None:
    arrays = [(*g.edges(), g.srcdata[ds.NID], g.edata[ds.EID]) for g in (on_cpu, on_gpu)]
    assert all(torch.equal(expected, found.cpu()) for expected, found in zip(*arrays))


if __name__ == "__main__":
    print_table(HEADER, rows())
