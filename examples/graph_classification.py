"""Classify small graphs with GIN, on batches.

    python examples/graph_classification.py          # generated graphs
    python examples/graph_classification.py --data molecules --labels labels.txt

`--data` holds several graphs of one type: a store saved from `ds.batch`, or DGL's CSVDataset.
Nodes use their field "feat", or else their degree. `--labels` has one class a line, for each graph.
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import dglsampler as ds

MAX_DEGREE = 15


def generated_graphs(count: int = 600) -> tuple[list[ds.Graph], torch.Tensor]:
    """Trees of three kinds: a new node joins a recent node, any node, or one of the first."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(3, (count,), generator=generator)
    graphs = []
    for label in labels.tolist():
        children = torch.arange(1, int(torch.randint(15, 40, (), generator=generator)))
        position = torch.rand(len(children), generator=generator) ** (0.1, 1.0, 5.0)[label]
        graphs.append(ds.add_reverse_edges(ds.graph((children, (position * children).long()))))
    return graphs, labels


class GIN(nn.Module):
    def __init__(self, in_feats: int, width: int, num_classes: int):
        super().__init__()
        self.layers = nn.ModuleList(
            ds.nn.GINConv(nn.Sequential(nn.Linear(n, width), nn.ReLU(), nn.Linear(width, width)))
            for n in (in_feats, width, width)
        )
        self.classify = nn.Linear(2 * width, num_classes)

    def forward(self, g: ds.Graph) -> torch.Tensor:
        h = g.ndata["feat"].float()
        for layer in self.layers:
            h = F.relu(layer(g, h))
        with g.local_scope():
            g.ndata["h"] = h
            return self.classify(torch.cat([ds.mean_nodes(g, "h"), ds.max_nodes(g, "h")], 1))


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", help="a batch of graphs (default: generated)")
    parser.add_argument("--labels", help="a text file of their classes")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--num-workers", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if bool(args.data) != bool(args.labels):
        parser.error("--data and --labels go together")
    torch.manual_seed(args.seed)

    if args.data:
        graphs = ds.unbatch(ds.load(args.data))
        labels = torch.from_numpy(np.loadtxt(args.labels, np.int64, ndmin=1))
        if len(labels) != len(graphs):
            raise SystemExit(
                f"Expected a label for each of {len(graphs)} graphs, got {len(labels)}."
            )
    else:
        graphs, labels = generated_graphs()
    for g in graphs:
        if "feat" not in g.ndata:
            g.ndata["feat"] = F.one_hot(g.in_degrees().long().clamp(max=MAX_DEGREE), MAX_DEGREE + 1)

    train, test = torch.utils.data.random_split(list(zip(graphs, labels)), [0.8, 0.2])
    loader = ds.GraphDataLoader(train, batch_size=32, shuffle=True, num_workers=args.num_workers)
    model = GIN(graphs[0].ndata["feat"].shape[1], 32, int(labels.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for epoch in range(args.epochs):
        for batch, targets in loader:
            loss = F.cross_entropy(model(batch), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    ((batch, targets),) = ds.GraphDataLoader(test, batch_size=len(test))
    with torch.no_grad():
        accuracy = (model(batch).argmax(1) == targets).float().mean().item()
    print(f"test accuracy {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
