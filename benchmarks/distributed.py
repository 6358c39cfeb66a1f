"""Distributed sampling on the generated large graph: throughput, memory, bytes and rounds.

    python benchmarks/distributed.py [--folder DIR] [--only throughput|memory]

The ranks are processes of one thread on this machine. --folder keeps the store and its parts
(about 5 GB) for the next run. Memory is read from /proc, so it needs Linux.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from common import power_law_edges, print_table

import dglsampler as ds
from dglsampler.distributed import open_partition, partition

FANOUTS = [5, 10, 15]
BATCH_SIZE = 1024
WIDTH = 100
BATCHES = 16


def prepare(folder: Path) -> None:
    if not (folder / "store").exists():
        src, dst, num_nodes = power_law_edges("large")
        g = ds.graph((src, dst), num_nodes=num_nodes)
        g.ndata["feat"] = torch.randn(num_nodes, WIDTH)
        ds.save(g, folder / "store")
    for parts in (2, 4):
        if not (folder / str(parts)).exists():
            start = time.perf_counter()
            report = partition(folder / "store", folder / str(parts), parts)
            print(f"{report}\npartitioned in {time.perf_counter() - start:.1f} s\n", flush=True)


def run_ranks(work: Callable[[Path], list], folder: Path, size: int) -> list:
    """Rank 0's result."""
    results = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (work, folder, size, Path(scratch, "rendezvous").as_uri(), results)
        torch.multiprocessing.spawn(_rank_main, arguments, size)
    return results.get()


def _rank_main(
    rank: int, work: Callable, folder: Path, size: int, rendezvous: str, results
) -> None:
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=size)
    result = work(folder)
    if rank == 0:
        results.put(result)
    dist.destroy_process_group()


def throughput(folder: Path) -> list:
    """Turn by turn: both ranks sample half the batches, then rank 0 runs DGL on all of them."""
    rank, g, whole = dist.get_rank(), open_partition(folder / "2"), None
    generator = torch.Generator().manual_seed(0)
    batches = torch.randperm(g.num_nodes(), generator=generator).split(BATCH_SIZE)[:BATCHES]
    sampler, theirs = ds.NeighborSampler(FANOUTS, seed=0), {}
    _, _, blocks = sampler.sample(g, batches[rank], batch=0)
    if rank == 0:
        whole = ds.load(folder / "store")
        for block, expected in zip(blocks, sampler.sample(whole, batches[0], batch=0)[2]):
            assert torch.equal(block.edata[ds.EID], expected.edata[ds.EID])
        dgl = ds.import_dgl()
        whole = dgl.graph(whole.edges(), num_nodes=whole.num_nodes()).formats("csc")
        theirs = {
            fused: dgl.dataloading.NeighborSampler(FANOUTS, fused=fused) for fused in (True, False)
        }

    times: dict[object, list[float]] = {name: [] for name in ("ours", *theirs)}
    for _ in range(6):
        dist.barrier()
        start = time.perf_counter()
        for seeds in batches[rank::2]:
            sampler.sample(g, seeds)
        dist.barrier()
        times["ours"].append(time.perf_counter() - start)
        for fused, their_sampler in theirs.items():
            torch.set_num_threads(2)
            dgl.utils.set_num_threads(2)
            start = time.perf_counter()
            for seeds in batches:
                their_sampler.sample(whole, seeds)
            times[fused].append(time.perf_counter() - start)
            torch.set_num_threads(1)
    ours, *others = (BATCHES / statistics.median(each[1:]) for each in times.values())
    return [ours, max(others), ours / max(others)] if others else []


def mapped_megabytes(folder: Path) -> float:
    """The resident pages of the files that this process has mapped from `folder`."""
    kilobytes, counted = 0, False
    for line in Path("/proc/self/smaps").read_text().splitlines():
        if not line.split()[0].endswith(":"):
            counted = str(folder) in line
        elif counted and line.startswith("Rss:"):
            kilobytes += int(line.split()[1])
    return kilobytes * 1024 / 1e6


def load_batches(g, count: int, **options) -> None:
    sampler = ds.NeighborSampler(FANOUTS, seed=0)
    ids = torch.arange(g.num_nodes())[: count * BATCH_SIZE * getattr(g, "num_parts", 1)]
    for _, _, blocks in ds.DataLoader(g, ids, sampler, batch_size=BATCH_SIZE, **options):
        blocks[0].srcdata["feat"]


def memory_and_traffic(folder: Path) -> list:
    parts = folder / str(dist.get_world_size())
    g, sampler = open_partition(parts), ds.NeighborSampler(FANOUTS, seed=0)
    sampler.sample(g, torch.randperm(g.num_nodes())[:BATCH_SIZE])
    sampling = g.traffic.bytes_received / 1e6

    def per_batch(graph, count: int) -> tuple[float, float]:
        before = graph.traffic
        load_batches(graph, count, use_ddp=True, shuffle=True)
        after = graph.traffic
        received = after.bytes_received - before.bytes_received
        return (after.rounds - before.rounds) / count, received / count / 1e6

    rounds, uncached = per_batch(g, 8)
    resident = torch.tensor(mapped_megabytes(parts))
    dist.all_reduce(resident, dist.ReduceOp.MAX)
    g = open_partition(parts, cache_rows=g.num_nodes() // 10)
    per_batch(g, 10)
    return [float(resident), rounds, sampling, uncached, per_batch(g, 3)[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only", choices=("throughput", "memory"))
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = args.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = folder.resolve()
        prepare(folder)
        if args.only != "memory":
            header = ["2 ranks of 1 thread, batches/s", "DGL on 2 threads, batches/s", "ratio"]
            print_table(header, [run_ranks(throughput, folder, 2)])
        if args.only != "throughput":
            g = ds.load(folder / "store")
            load_batches(g, 8, shuffle=True)
            whole, rows = mapped_megabytes(folder / "store"), []
            for size in (2, 4):
                resident, *traffic = run_ranks(memory_and_traffic, folder, size)
                rows.append([size, resident, whole, resident * size / whole, *traffic])
            header = ["ranks", "largest rank, MB", "one process, MB", "times 1/N", "rounds a batch"]
            header += ["MB in: blocks", "with features", "with 10% of rows cached"]
            print_table(header, rows)


if __name__ == "__main__":
    main()
