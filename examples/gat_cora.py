"""Graph attention written as a plain message function, trained on a whole citation graph.

python examples/gat_cora.py --data cora.npz
"""

from __future__ import annotations

import argparse
import statistics

import torch
import torch.nn.functional as F
from torch import nn
from tqdm import trange

import dglsampler as ds
import dglsampler.function as fn


class Attention(nn.Module):
    def __init__(self, in_size: int, out_size: int, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(in_size, heads * out_size, bias=False)
        self.left, self.right = (nn.Parameter(torch.empty(heads, out_size)) for _ in range(2))
        self.dropout = nn.Dropout(0.6)
        for weight in self.parameters():
            nn.init.xavier_normal_(weight, gain=2**0.5)

    @ds.compile(fullgraph=True)
    def message(self, edges):
        # The two sums move from the edges to the nodes, and the rest becomes one kernel.
        score = (edges.src["h"] * self.left).sum(-1) + (edges.dst["h"] * self.right).sum(-1)
        weight = self.dropout(edges.softmax(F.leaky_relu(score, 0.2)))
        return {"m": weight.unsqueeze(-1) * edges.src["h"]}

    def forward(self, g: ds.Graph, x: torch.Tensor) -> torch.Tensor:
        with g.local_scope():
            g.ndata["h"] = self.project(self.dropout(x)).unflatten(1, self.left.shape)
            g.update_all(self.message, fn.sum("m", "h"))
            return g.ndata["h"].flatten(1)


def train(g: ds.Graph, epochs: int) -> float:
    """Test accuracy at the epoch of the lowest validation loss."""
    x, labels = F.normalize(g.ndata["feat"].float(), p=1), g.ndata["label"]
    training, validation, test = (g.ndata[f"{name}_mask"] for name in ("train", "val", "test"))
    layers = nn.ModuleList([Attention(x.shape[1], 8, 8), Attention(64, int(labels.max()) + 1, 1)])
    optimizer = torch.optim.Adam(layers.to(g.device).parameters(), lr=5e-3, weight_decay=5e-4)

    def predict() -> torch.Tensor:
        return layers[1](g, F.elu(layers[0](g, x)))

    history = []
    for _ in trange(epochs, leave=False):
        layers.train()
        optimizer.zero_grad()
        F.cross_entropy(predict()[training], labels[training]).backward()
        optimizer.step()
        layers.eval()
        with torch.no_grad():
            logits = predict()
        loss = F.cross_entropy(logits[validation], labels[validation]).item()
        history.append((loss, (logits.argmax(1) == labels)[test].float().mean().item()))
    return min(history)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a graph with feat, label and the three masks"
    )
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--runs", type=int, default=1, help="seeds to average over")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    g = ds.add_self_loop(ds.load(options.data)).to(options.device)
    accuracies = []
    for seed in range(options.runs):
        torch.manual_seed(seed)
        accuracies.append(train(g, options.epochs))
    print(f"test accuracy {statistics.mean(accuracies):.3f}")


if __name__ == "__main__":
    main()
