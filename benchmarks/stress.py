"""Extreme sizes and rough conditions on generated graphs, each checked against a known answer.

    python benchmarks/stress.py              # every case: a few minutes and 12 GB of memory
    python benchmarks/stress.py star cache   # some of them

Each case runs in a process of its own, so that its peak memory is its own. It needs Linux.
"""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import dglsampler as ds
import dglsampler.function as fn


@ds.compile
def attend(edges):
    return {"m": edges.softmax(edges.src["score"]) * edges.src["h"]}


def random_graph(num_nodes: int, num_edges: int) -> ds.Graph:
    ends = torch.randint(num_nodes, (2, num_edges), dtype=torch.int32)
    return ds.graph(tuple(ends), num_nodes=num_nodes, idtype=torch.int32)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def large() -> str:
    """Ten times the benchmarks' large graph."""
    num_nodes, num_edges = 10_000_000, 300_000_000
    g = random_graph(num_nodes, num_edges)
    g.ndata["h"] = h = torch.ones(num_nodes, 8, requires_grad=True)
    g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
    g.ndata["out"].sum().backward()
    src, dst = g.edges()
    assert torch.equal(g.ndata["out"][:, 7].long(), torch.bincount(dst, minlength=num_nodes))
    assert torch.equal(h.grad[:, 7].long(), torch.bincount(src, minlength=num_nodes))
    seeds = torch.arange(num_nodes - 10_240, num_nodes)
    for block in ds.NeighborSampler([5, 10, 15]).sample(g, seeds)[2]:
        local_src, local_dst = block.edges()
        assert torch.equal(block.srcdata[ds.NID][local_src], src[block.edata[ds.EID]])
        assert torch.equal(block.dstdata[ds.NID][local_dst], dst[block.edata[ds.EID]])
    return "10M nodes, 300M edges: sum with its gradient, and three hops from 10,240 seeds"


def star() -> str:
    """One node with ten million in-edges, and then as many out-edges."""
    leaves = 10_000_000
    g = ds.graph((torch.arange(1, leaves + 1), torch.zeros(leaves, dtype=torch.int64)))
    g.ndata["h"] = h = torch.rand(leaves + 1, 4, requires_grad=True)
    g.ndata["score"] = score = torch.randn(leaves + 1, 1)
    exact = h.detach()[1:].double()
    errors = []
    for message, reducer, expected in [
        (fn.copy_u("h", "m"), fn.sum, exact.sum(0)),
        (fn.copy_u("h", "m"), fn.mean, exact.mean(0)),
        (fn.copy_u("h", "m"), fn.max, exact.amax(0)),
        (attend, fn.sum, (score[1:].double().softmax(0) * exact).sum(0)),
    ]:
        g.update_all(message, reducer("m", "out"))
        g.ndata["out"].sum().backward()
        errors.append((g.ndata["out"][0] / expected - 1).abs().max().item())
    outward, h.grad = ds.reverse(g), None
    outward.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
    outward.ndata["out"].backward(h.detach())
    attention = errors.pop()
    sums = max(*errors, (h.grad[0] / exact.sum(0) - 1).abs().max().item())
    # What one running float32 sum of ten million terms loses.
    assert sums < 1e-3 and attention < 2e-2, (sums, attention)

    g.edata["w"], g.edata["time"] = torch.rand(leaves), torch.arange(leaves)
    for options in ({}, {"replace": True}, {"prob": "w"}):
        assert ds.NeighborSampler([25], **options).sample(g, [0])[2][0].num_edges() == 25
    latest = ds.NeighborSampler([2], edge_time="time", strategy="LATEST_K")
    found = latest.sample(g, [0], seed_time=leaves - 5)[2][0].edata[ds.EID]
    assert sorted(found.tolist()) == [leaves - 7, leaves - 6]
    assert ds.NeighborSampler([-1]).sample(g, [0])[2][0].num_src_nodes() == leaves + 1
    return f"10M leaves: relative error {sums:.0e} in sums and {attention:.0e} in attention"


def features() -> str:
    """Inputs, outputs and gradients whose offsets do not fit 32 bits."""
    rows, width = 2**23 + 4096, 256
    # NumPy's zeros take no memory until they are written.
    table = torch.from_numpy(np.zeros((rows, width), np.float16))
    last = torch.arange(rows - 1000, rows)
    table[last] = torch.randn(1000, width).half()
    g = ds.graph((last - 1, last), num_nodes=rows, idtype=torch.int32)
    g.ndata["h"] = table
    with g.local_scope():
        g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
        assert torch.equal(g.ndata["out"][last], table[last - 1])
    g.apply_edges(fn.u_add_v("h", "h", "both"))
    assert torch.equal(g.edata["both"], table[last - 1] + table[last])
    del g.ndata["h"], table

    g.ndata["h"] = table = torch.from_numpy(np.zeros((rows, width), np.float32))
    table[last] = torch.randn(1000, width)
    table.requires_grad_()
    (block,) = ds.NeighborSampler([5]).sample(g, last)[2]
    block.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
    assert torch.equal(block.dstdata["out"], table.detach()[last - 1])
    (gradient,) = torch.autograd.grad(block.dstdata["out"].sum(), table)
    assert gradient[last - 1].eq(1).all() and gradient.count_nonzero() == 1000 * width
    return f"{rows * width:,} elements: read, written, read through a block, and as a gradient"


def relations() -> str:
    """A thousand relations among ten node types."""
    counts = {f"n{i}": 10_000 for i in range(10)}
    edges = {
        (f"n{i % 10}", f"r{i}", f"n{i // 100}"): tuple(torch.randint(10_000, (2, 3000)))
        for i in range(1000)
    }
    g = ds.heterograph(edges, counts)
    g.ndata["h"] = h = {ntype: torch.randn(count, 32) for ntype, count in counts.items()}
    expected = {ntype: torch.zeros_like(x) for ntype, x in h.items()}
    for (src_type, _, dst_type), (src, dst) in edges.items():
        expected[dst_type].index_add_(0, dst, h[src_type][src])
    functions = dict.fromkeys(g.etypes, (fn.copy_u("h", "m"), fn.sum("m", "out")))
    sampler, seeds = ds.NeighborSampler([2, 2]), {"n0": torch.arange(256)}
    milliseconds = []
    for call in (lambda: g.multi_update_all(functions, "sum"), lambda: sampler.sample(g, seeds)):
        call()
        start = time.perf_counter()
        call()
        milliseconds.append(round((time.perf_counter() - start) * 1e3))
    assert_close(g.ndata["out"], expected, atol=1e-4, rtol=1e-4)
    with tempfile.TemporaryDirectory() as folder:
        ds.save(g, Path(folder, "store"))
        assert ds.load(Path(folder, "store")).num_edges() == 3_000_000
    return "1,000 relations, 3M edges: {} ms a sum, {} ms for two hops".format(*milliseconds)


def batches() -> str:
    """Training steps, whose sizes all differ, must leave nothing behind."""
    g = random_graph(200_000, 3_000_000)
    g.ndata["h"], g.ndata["label"] = torch.randn(200_000, 32), torch.randint(4, (200_000,))
    first, second = ds.nn.SAGEConv(32, 32, "mean"), ds.nn.GATConv(32, 4, 1)
    second.set_allow_zero_in_degree(True)
    optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()])
    loader = ds.DataLoader(g, g.nodes(), ds.NeighborSampler([5, 10]), batch_size=100, shuffle=True)
    resident = []
    for _ in range(5):
        for _, _, blocks in loader:
            logits = second(blocks[1], first(blocks[0], "h").relu())[:, 0]
            optimizer.zero_grad()
            F.cross_entropy(logits, blocks[1].dstdata["label"]).backward()
            optimizer.step()
        resident.append(round(resident_megabytes()))
    assert resident[-1] - resident[0] < 20, resident
    return f"10,000 training steps; resident MB after each 2,000: {resident}"


def job() -> str:
    """A small run that needs both sampling and message kernels."""
    g = random_graph(1000, 20_000)
    g.ndata["h"] = h = torch.randn(1000, 16)
    with ds.use_backend("cpu"):
        (block,) = ds.NeighborSampler([5]).sample(g, torch.arange(100))[2]
        block.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
    src, dst = g.find_edges(block.edata[ds.EID])
    assert_close(block.dstdata["out"], torch.zeros(100, 16).index_add(0, dst, h[src]))
    return "one block sampled and summed"


def cache() -> str:
    """Eight processes fill one empty kernel cache, and one more finds it damaged."""
    with tempfile.TemporaryDirectory() as folder:

        def run(processes: int) -> dict[Path, bytes]:
            command = [sys.executable, __file__, "--here", "job"]
            env = os.environ | {"DGLSAMPLER_CACHE_DIR": folder}
            started = [
                subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
                for _ in range(processes)
            ]
            assert [process.wait() for process in started] == [0] * processes
            return {path: path.read_bytes() for path in sorted(Path(folder).iterdir())}

        entries = run(8)
        assert entries and all(path.suffix == ".kernel" for path in entries)
        assert run(1) == entries
        damaged = {}
        for i, (path, whole) in enumerate(entries.items()):
            flipped = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]
            damaged[path] = (flipped, whole[: len(whole) // 2], b"")[i % 3]
            path.write_bytes(damaged[path])
        assert all(found != damaged.get(path) for path, found in run(1).items())
    return f"8 processes on an empty cache; all {len(entries)} entries damaged and replaced"


CASES = {case.__name__: case for case in (large, star, features, relations, batches, cache)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--here", choices=[*CASES, "job"], help="run one case in this process")
    args = parser.parse_args()
    if args.here:
        torch.manual_seed(0)
        start = time.perf_counter()
        summary = CASES.get(args.here, job)()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{args.here}: {summary} ({time.perf_counter() - start:.0f} s, peak {peak:.1f} GB)")
        return
    failed = [
        name for name in args.cases if subprocess.call([sys.executable, __file__, "--here", name])
    ]
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
