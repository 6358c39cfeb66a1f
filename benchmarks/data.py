"""Import, the store and record export at scale, on generated graphs. Linux only.

    python benchmarks/data.py [import] [sample] [export] [capped] [--scale 10] [--ids strings]

Files go to a temporary folder. With --folder, the generated tables are kept for the next run.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from common import SIZES, compare, power_law_edges, print_table

import dglsampler as ds

MB = 1e6


def in_fresh_process(task: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(task, *arguments).result()


def memory(name: str) -> int:
    """A line of /proc/self/status, in bytes."""
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) * 1024


def generate_edges(folder: Path, scale: int, ids: str) -> Path:
    """The large graph's degree distribution at `scale` times its size, with no node table."""
    path = folder / f"edges-{scale}-{ids}.parquet"
    if path.exists():
        return path
    num_nodes, num_edges = (scale * count for count in SIZES["large"])
    rng = np.random.default_rng(0)
    names = pa.array(
        rng.permutation(num_nodes) if ids == "dense" else rng.integers(2**62, size=num_nodes)
    )
    if ids == "strings":
        names = pc.binary_join_element_wise("user", names.cast(pa.string()), "-")
    low, high = 10**0.3, (num_nodes + 10) ** 0.3
    schema = pa.schema({"src": names.type, "dst": names.type})
    with pq.ParquetWriter(path.with_suffix(".partial"), schema) as writer:
        for _ in range(num_edges // 10**6):
            ranks = (rng.uniform(low, high, (2, 10**6)) ** (1 / 0.3) - 10).astype(np.int64)
            ends = [names.take(side) for side in ranks.clip(0, num_nodes - 1)]
            writer.write_table(pa.table(ends, schema=schema))
    return path.with_suffix(".partial").rename(path)


def timed_import(table: Path, store: Path) -> tuple[float, int]:
    start = time.perf_counter()
    ds.io.read_tables(table, store=store)
    return time.perf_counter() - start, memory("VmHWM")


def benchmark_import(args: argparse.Namespace, scratch: Path) -> None:
    rows = []
    for scale in args.scale:
        for ids in args.ids:
            table, store = generate_edges(args.folder or scratch, scale, ids), scratch / "imported"
            seconds, peak = in_fresh_process(timed_import, table, store)
            size = sum(path.stat().st_size for path in store.iterdir())
            opening = compare({"open": lambda store=store: ds.load(store)})["open"]
            edges = ds.load(store).num_edges()
            rows.append([f"{edges:,}", ids, seconds, size / MB, peak / MB, peak / size, opening])
            shutil.rmtree(store)
    print_table(["edges", "ids", "import s", "store MB", "peak MB", "peak/store", "open ms"], rows)


def large_graph(scratch: Path) -> tuple[ds.Graph, ds.Graph]:
    """In memory, and from a store."""
    src, dst, num_nodes = power_law_edges("large")
    graph = ds.graph((src, dst), num_nodes=num_nodes)
    if not (scratch / "large").exists():
        ds.save(graph, scratch / "large")
    return graph, ds.load(scratch / "large")


def benchmark_sample(args: argparse.Namespace, scratch: Path) -> None:
    graphs = dict(zip(("memory", "store"), large_graph(scratch)))
    seeds = torch.randperm(graphs["memory"].num_nodes())[: 200 * 1024].split(1024)
    sampler = ds.NeighborSampler([5, 10, 15], seed=0)
    assert torch.equal(*(sampler.sample(g, seeds[0], batch=0)[0] for g in graphs.values()))

    def sampling(graph: ds.Graph) -> Callable[[], object]:
        batches = enumerate(seeds)

        def next_batch() -> object:
            number, batch = next(batches)
            return sampler.sample(graph, batch, batch=number)

        return next_batch

    times = compare({name: sampling(g) for name, g in graphs.items()}, repeats=150, warmups=50)
    ratio = times["store"] / times["memory"]
    print_table(["in memory ms", "from the store ms", "ratio"], [[*times.values(), ratio]])


def benchmark_export(args: argparse.Namespace, scratch: Path) -> None:
    graph, path = large_graph(scratch)[1], scratch / "records.csv"
    spec = ds.SamplingSpecBuilder(graph).seed().sample([10, 10]).build()
    seeds = torch.randperm(graph.num_nodes())[:20_000]
    rows = []
    for compress in (True, False):

        def export(compress: bool = compress) -> None:
            ds.io.sample_records(graph, spec, path, seeds, compress=compress)

        rate = len(seeds) / compare({"export": export}, repeats=3)["export"] * 1e3
        records = islice(ds.io.read_records(path), 500)
        edges = float(np.mean([record.graph.num_edges() for record in records]))
        rows.append([compress, rate, edges, path.stat().st_size / len(seeds)])
    print_table(["gzip", "records/s", "edges a record", "bytes a record"], rows)


def capped_training(store: Path, cap: int) -> tuple[float, ...]:
    """Trains on neighbours' features, with every allocation of the process under `cap`."""
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    warnings.filterwarnings("ignore", ".*mapped read-only")
    graph = ds.load(store, random_access=True)
    try:
        graph.ndata["feat"].clone()
    except RuntimeError:
        pass
    else:
        raise AssertionError("the features fit under the cap")
    model = torch.nn.Linear(graph.ndata["feat"].shape[1], 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    seeds = graph.in_degrees().nonzero()[:, 0]
    loader = ds.DataLoader(graph, seeds, ds.NeighborSampler([10]), batch_size=1024, shuffle=True)
    start, accuracy, peak = time.perf_counter(), [], 0
    for _, _, (block,) in loader:
        block.update_all(ds.function.copy_u("feat", "m"), ds.function.mean("m", "h"))
        scores, labels = model(block.dstdata["h"]), block.dstdata["label"]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        accuracy.append((scores.argmax(1) == labels).float().mean().item())
        peak = max(peak, memory("RssAnon"))
    return peak / MB, time.perf_counter() - start, accuracy[0], float(np.mean(accuracy[-10:]))


def benchmark_capped(args: argparse.Namespace, scratch: Path) -> None:
    src, dst, num_nodes = power_law_edges("medium")
    labels = torch.arange(num_nodes) % 2
    graph = ds.graph((src - src % 2 + labels[dst], dst), num_nodes=num_nodes)
    graph.ndata["label"] = labels
    graph.ndata["feat"] = torch.randn(num_nodes, 6144).add_(0.02 * labels[:, None] - 0.01)
    size, cap = graph.ndata["feat"].nbytes, 2 * 10**9
    ds.save(graph, scratch / "wide")
    del graph
    result = in_fresh_process(capped_training, scratch / "wide", cap)
    header = ["features MB", "cap MB", "private MB", "epoch s", "first accuracy", "last accuracy"]
    print_table(header, [[size / MB, cap / MB, *result]])
    shutil.rmtree(scratch / "wide")


def main() -> None:
    benchmarks = {
        "import": benchmark_import,
        "sample": benchmark_sample,
        "export": benchmark_export,
        "capped": benchmark_capped,
    }
    id_kinds = ["dense", "sparse", "strings"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"among {', '.join(benchmarks)} (default: all)")
    parser.add_argument("--scale", type=int, nargs="+", default=[1], help="times 30 M edges")
    parser.add_argument("--ids", nargs="+", choices=id_kinds, default=id_kinds)
    parser.add_argument("--folder", type=Path, help="where to keep the generated tables")
    args = parser.parse_args()
    if unknown := set(args.names) - benchmarks.keys():
        parser.error(f"unknown benchmarks {sorted(unknown)}")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        for name in args.names or benchmarks:
            benchmarks[name](args, Path(scratch))


if __name__ == "__main__":
    main()
