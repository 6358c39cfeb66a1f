"""A heterogeneous graph transformer, trained on a whole graph of which one node type has labels.

python examples/hgt_imdb.py --data imdb.npz
"""

from __future__ import annotations

import argparse
import statistics

import torch
import torch.nn.functional as F
from torch import nn
from tqdm import trange

import dglsampler as ds

HEADS, HEAD_SIZE = 4, 16


class HGT(nn.Module):
    def __init__(self, g: ds.Graph, num_classes: int) -> None:
        super().__init__()
        size, types = HEADS * HEAD_SIZE, (len(g.ntypes), len(g.etypes))
        self.embed = nn.Linear(g.nodes[g.ntypes[0]].data["feat"].shape[1], size)
        self.layers = nn.ModuleList(
            ds.nn.HGTConv(size, HEAD_SIZE, HEADS, *types, dropout=0.5, use_norm=True)
            for _ in range(2)
        )
        self.dropout, self.classify = nn.Dropout(0.5), nn.Linear(size, num_classes)

    def forward(self, flat: ds.Graph) -> torch.Tensor:
        h = self.embed(flat.ndata["feat"])
        for layer in self.layers:
            h = layer(flat, self.dropout(h), flat.ndata[ds.NTYPE], flat.edata[ds.ETYPE])
        return self.classify(self.dropout(h))


def train(g: ds.Graph, epochs: int) -> float:
    """Test accuracy at the epoch of the best validation accuracy."""
    ((ntype, labels),) = g.ndata["label"].items()
    training, validation, test = (
        g.nodes[ntype].data[f"{x}_mask"] for x in ("train", "val", "test")
    )
    flat = ds.to_homogeneous(g, ndata=["feat"])
    labelled = flat.ndata[ds.NTYPE] == g.get_ntype_id(ntype)
    model = HGT(g, int(labels.max()) + 1).to(g.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3, weight_decay=5e-3)
    history = []
    for _ in trange(epochs, leave=False):
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(model(flat)[labelled][training], labels[training]).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            right = (model(flat)[labelled].argmax(1) == labels).float()
        history.append((right[validation].mean().item(), right[test].mean().item()))
    return max(history, key=lambda accuracies: accuracies[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a heterograph with feat on every node type")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--runs", type=int, default=1, help="seeds to average over")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    g = ds.load(options.data).to(options.device)
    g.ndata["feat"] = {ntype: x.float() for ntype, x in g.ndata["feat"].items()}
    accuracies = []
    for seed in range(options.runs):
        torch.manual_seed(seed)
        accuracies.append(train(g, options.epochs))
    print(f"test accuracy {statistics.mean(accuracies):.3f}")


if __name__ == "__main__":
    main()
