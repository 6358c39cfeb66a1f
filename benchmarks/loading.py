"""What the loader's overlap gains in training, with the generated large graph in host memory.

    python benchmarks/loading.py

With a GPU the model runs there, so the table also shows pinned copies and the device cache.
"""

from __future__ import annotations

import functools
from itertools import pairwise

import torch
from common import compare, power_law_edges, print_table

import dglsampler as ds

BATCH_SIZE = 1024
WIDTHS = (100, 256, 256, 47)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    src, dst, num_nodes = power_law_edges("large", device)
    g = ds.graph((src, dst), num_nodes=num_nodes).cpu()
    g.ndata["feat"] = torch.randn(num_nodes, WIDTHS[0])
    g.ndata["label"] = torch.randint(WIDTHS[-1], (num_nodes,))
    layers = torch.nn.ModuleList(ds.nn.SAGEConv(*pair, "mean") for pair in pairwise(WIDTHS))
    optimizer = torch.optim.Adam(layers.to(device).parameters())

    def epoch(loader: ds.DataLoader) -> None:
        for _, _, blocks in loader:
            h = layers[0](blocks[0], "feat")
            for layer, block in zip(layers[1:], blocks[1:]):
                h = layer(block, h.relu())
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(h, blocks[-1].dstdata["label"]).backward()
            optimizer.step()

    plain = {"use_prefetch_thread": False, "pin_prefetcher": False, "use_alternate_streams": False}
    settings: dict[str, dict] = {"no overlap": plain, "default": {}}
    if device == "cuda":
        cache = {"gpu_cache": {"node": {"feat": num_nodes // 5}}}
        settings["4 workers"] = {"num_workers": 4}
        settings["20% of rows cached"] = cache
        settings["4 workers, 20% cached"] = {"num_workers": 4, **cache}
    batches = 30 if device == "cuda" else 6
    seeds, epochs = torch.randperm(num_nodes)[: batches * BATCH_SIZE], {}
    for name, options in settings.items():
        sampler = ds.NeighborSampler([5, 10, 15], seed=0)
        loader = ds.DataLoader(g, seeds, sampler, device, batch_size=BATCH_SIZE, **options)
        epochs[name] = functools.partial(epoch, loader)
    times = compare(epochs, repeats=3)
    rows = [[name, ms / batches, times["no overlap"] / ms] for name, ms in times.items()]
    print_table([f"loader, model on {device}", "ms a step", "speed-up"], rows)


if __name__ == "__main__":
    main()
