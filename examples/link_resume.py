"""Predict links with GraphSAGE, in a run that can be stopped at any moment and resumed.

    python examples/link_resume.py --out run --data cora.npz
    python examples/link_resume.py --out run         # a generated graph

Run the same command again to go on from the last checkpoint in `--out`: the result is that of an
unbroken run. At the end it embeds every node, and saves the graph with the field "h" in `--out`.
The graph needs one node type with the field "feat". Edges count as undirected; a tenth are tested.
"""

import argparse
from pathlib import Path

import scipy.stats
import torch
import torch.nn.functional as F
from torch import nn

import dglsampler as ds


def generated_graph(num_nodes: int = 2000, num_edges: int = 10_000) -> ds.Graph:
    """Links stay within twenty communities, which the features tell only faintly."""
    generator = torch.Generator().manual_seed(0)
    src, dst = torch.randint(num_nodes, (2, num_edges), generator=generator)
    g = ds.graph((src, (dst - dst % 20 + src % 20) % num_nodes), num_nodes=num_nodes)
    noise = torch.randn(num_nodes, 20, generator=generator)
    g.ndata["feat"] = F.one_hot(g.nodes() % 20) + 0.5 * noise
    return g


def split_links(whole: ds.Graph) -> tuple[ds.Graph, torch.Tensor, torch.Tensor]:
    """The graph to train on, and the ends of the links kept from it and of as many false ones.

    Edge i of the graph's first half has its reverse at i in the second.
    """
    generator = torch.Generator().manual_seed(0)
    simple = ds.to_bidirected(whole)
    links = torch.stack(simple.edges()).long()
    links = links[:, links[0] < links[1]]
    links = links[:, torch.randperm(links.shape[1], generator=generator)]
    true, train = links.tensor_split([links.shape[1] // 10], 1)
    false = torch.randint(whole.num_nodes(), true.shape, generator=generator)
    false = false[:, ~simple.has_edges_between(*false) & (false[0] != false[1])]
    g = ds.add_reverse_edges(ds.graph(tuple(train), num_nodes=whole.num_nodes()))
    g.ndata["feat"] = whole.ndata["feat"].float()
    return g, true, false


def score(h: torch.Tensor, src: torch.Tensor, dst: torch.Tensor) -> torch.Tensor:
    # The gradient of h[src] is summed in an order that varies; that of index_select is not.
    return (h.index_select(0, src) * h.index_select(0, dst)).sum(1)


def train(g: ds.Graph, layers: nn.ModuleList, checkpoint: Path, epochs: int, every: int) -> None:
    links = torch.arange(g.num_edges() // 2)
    sampler = ds.as_edge_prediction_sampler(
        ds.NeighborSampler([10, 10]),
        exclude="reverse_id",
        reverse_eids=torch.cat([links + len(links), links]),
        negative_sampler=ds.UniformNegativeSampler(1),
    )
    loader = ds.DataLoader(g, links, sampler, batch_size=256, shuffle=True)
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.003)
    parts = {"model": layers, "optimizer": optimizer, "loader": loader}

    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["dropout"])
        print(f"resuming in epoch {loader.epoch}")

    def save() -> None:
        # Renamed when whole, so that a kill leaves the previous checkpoint.
        draft = checkpoint.with_suffix(".partial")
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save(states | {"dropout": torch.get_rng_state()}, draft)
        draft.replace(checkpoint)

    for epoch in range(loader.epoch, epochs):
        for step, (_, pairs, negatives, blocks) in enumerate(loader, 1):
            h = "feat"
            for block, layer in zip(blocks, layers):
                h = layer(block, h)
            true, false = (score(h, *graph.edges()) for graph in (pairs, negatives))
            loss = F.softplus(-true).mean() + F.softplus(false).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % every == 0:
                save()
        save()
        print(f"epoch {epoch} saved")


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True, help="a folder for this run")
    parser.add_argument("--data", help="an .npz file, a store or tables (default: generated)")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--save-every", type=int, default=10, metavar="STEPS")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    torch.manual_seed(args.seed)

    whole = ds.load(args.data) if args.data else generated_graph()
    if not whole.is_homogeneous or "feat" not in whole.ndata:
        raise SystemExit(f"Expected one relation, and one node type with 'feat'; got {whole}")
    g, true, false = split_links(whole)
    layers = nn.ModuleList(
        [
            ds.nn.SAGEConv(g.ndata["feat"].shape[1], 64, "gcn", activation=F.relu),
            ds.nn.SAGEConv(64, 32, "gcn", feat_drop=0.2),
        ]
    )
    args.out.mkdir(parents=True, exist_ok=True)
    train(g, layers, args.out / "checkpoint.pt", args.epochs, args.save_every)

    g.ndata["h"] = ds.nn.inference(g, layers, "feat")
    ds.save(g, args.out / "graph")

    h = ds.load(args.out / "graph").ndata["h"]
    true, false = (score(h, *ends).numpy() for ends in (true, false))
    auc = scipy.stats.mannwhitneyu(true, false).statistic / len(true) / len(false)
    print(f"test AUC {auc:.3f}")
    return auc


if __name__ == "__main__":
    main()
