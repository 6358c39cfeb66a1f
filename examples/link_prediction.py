"""Predict future links from the past alone, and compare with a degree baseline.

    python examples/link_prediction.py --data bitcoin_otc.npz
    python examples/link_prediction.py               # a generated graph

The graph needs one node type, and one relation with the edge field "time". Its first 70% of edges
train, the next 15% validate and the last 15% test. Each edge is ranked against a pair of its source
and a random node that the source never links to. Both see only what happened before that edge.
"""

import argparse
import copy

import scipy.stats
import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm

import dglsampler as ds
import dglsampler.function as fn

AGE_SCALES = 10.0 ** torch.linspace(-5, 0, 11)


def generated_graph(num_nodes: int = 1000, num_edges: int = 12_000) -> ds.Graph:
    """Each node is active for a while, and links to others who are active then."""
    generator = torch.Generator().manual_seed(0)
    time = torch.arange(num_edges)
    spread = 40 * torch.randn(2, num_edges, generator=generator)
    src, dst = (time * (3 * num_nodes / num_edges) + spread).long() % num_nodes
    g = ds.graph((src, dst), num_nodes=num_nodes)
    g.edata["time"] = time
    return g


class History:
    """How many edges a node had before a given time."""

    def __init__(self, g: ds.Graph):
        self.moments, ranks = g.edata["time"].unique(return_inverse=True)
        self.events = (torch.cat(g.edges()).long() * len(self.moments) + ranks.repeat(2)).sort()[0]

    def degree(self, nodes: torch.Tensor, times: torch.Tensor) -> torch.Tensor:
        first = nodes.long() * len(self.moments)
        before = first + torch.searchsorted(self.moments, times.contiguous())
        return torch.searchsorted(self.events, before) - torch.searchsorted(self.events, first)


class TemporalSAGE(nn.Module):
    """Nodes have no features: a message is the sender's state and the age of its edge."""

    def __init__(self, relations, span: float, width: int = 32):
        super().__init__()
        self.relations, self.span = relations, span
        self.register_buffer("scales", AGE_SCALES)
        self.start = nn.Linear(1, width)
        self.ages = nn.ModuleList(
            nn.ModuleList(nn.Linear(len(AGE_SCALES), width) for _ in relations) for _ in range(2)
        )
        self.layers = nn.ModuleList(
            nn.Linear((1 + len(relations)) * width, width) for _ in range(2)
        )
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def embed(self, blocks, seed_times: torch.Tensor, history: History) -> torch.Tensor:
        nodes = blocks[0].srcdata
        degrees = history.degree(nodes[ds.NID], seed_times[nodes["_SEED"]])
        h = self.start(degrees.log1p()[:, None])
        for block, ages, layer in zip(blocks, self.ages, self.layers):
            parts, now = [h[: block.num_dst_nodes()]], seed_times[block.dstdata["_SEED"]]
            for relation, encode in zip(self.relations, ages):
                edges = block[relation].local_var()
                age = (now[edges.edges()[1]] - edges.edata["time"]) / self.span
                edges.srcdata["h"] = h
                edges.edata["gate"] = encode(torch.exp(-age.float()[:, None] / self.scales))
                edges.update_all(fn.u_mul_e("h", "gate", "m"), fn.mean("m", "received"))
                parts.append(edges.dstdata["received"])
            h = F.relu(layer(torch.cat(parts, 1)))
        return h

    def forward(self, batch, history: History) -> tuple[torch.Tensor, torch.Tensor]:
        """Scores of the true pairs and of the negative ones."""
        _, pairs, negatives, blocks = batch
        h = self.embed(blocks, pairs.ndata["_TIME"], history)
        return tuple(
            self.score(torch.cat([h[end] for end in graph.edges()], 1))[:, 0]
            for graph in (pairs, negatives)
        )


def degree_baseline(batch, history: History) -> tuple[torch.Tensor, torch.Tensor]:
    """Preferential attachment: the product of the two ends' degrees so far."""
    _, pairs, negatives, _ = batch
    degrees = 1 + history.degree(pairs.ndata[ds.NID], pairs.ndata["_TIME"])
    return tuple(degrees[src] * degrees[dst] for src, dst in (pairs.edges(), negatives.edges()))


@torch.no_grad()
def auc(score, loader: ds.DataLoader, history: History) -> float:
    """The chance that a true pair outscores a negative one, on the same negatives every time."""
    loader.set_epoch(0)
    true, false = map(torch.cat, zip(*(score(batch, history) for batch in loader)))
    return scipy.stats.mannwhitneyu(true.numpy(), false.numpy()).statistic / len(true) / len(false)


def main(argv: list[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", help="an .npz file, a store or tables (default: generated)")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    torch.manual_seed(args.seed)

    g = ds.load(args.data) if args.data else generated_graph()
    if not g.is_homogeneous or "time" not in g.edata:
        raise SystemExit(f"Expected one node type, and one relation with the field 'time'; got {g}")
    times = g.edata["time"]
    ordered = times.sort()[0]
    val_start, test_start = (ordered[int(share * len(times))] for share in (0.7, 0.85))
    masks = {
        "train": times < val_start,
        "val": (times >= val_start) & (times < test_start),
        "test": times >= test_start,
    }

    # No hop sees an edge at or after its seed's time, so the seed edges need no exclusion.
    sampler = ds.as_edge_prediction_sampler(
        ds.NeighborSampler([3, 10], "both", strategy="LATEST_K", edge_time="time"),
        negative_sampler=ds.UniformNegativeSampler(1, filter_true_edges=True),
    )
    loaders = {
        split: ds.DataLoader(
            g, mask.nonzero()[:, 0], sampler, batch_size=256, shuffle=split == "train"
        )
        for split, mask in masks.items()
    }
    history = History(g)
    relations = sampler.sample(g, [0])[-1][0].canonical_etypes
    model = TemporalSAGE(relations, max(float(val_start - ordered[0]), 1.0))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)

    best_auc, best_weights = -1.0, model.state_dict()
    for epoch in range(args.epochs):
        for batch in tqdm(loaders["train"], desc=f"epoch {epoch}", leave=False):
            true, false = model(batch, history)
            loss = F.softplus(-true).mean() + F.softplus(false).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        validation = auc(model, loaders["val"], history)
        print(f"epoch {epoch}: loss {loss.item():.3f}, validation AUC {validation:.3f}")
        if validation > best_auc:
            best_auc, best_weights = validation, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)

    learnt, baseline = (auc(score, loaders["test"], history) for score in (model, degree_baseline))
    print(f"test AUC {learnt:.3f}; degree baseline {baseline:.3f}")
    return learnt, baseline


if __name__ == "__main__":
    main()
