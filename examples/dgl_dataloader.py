"""Use our sampler in an otherwise plain DGL script: DGL's graph, DataLoader and layers.

python examples/dgl_dataloader.py [--data FILE] [--num-workers 2]
"""

import argparse
import warnings

import torch
import torch.nn.functional as F
from academic import academic_graph
from hetero_sage import academic_spec, labelled_type, num_classes, split_nodes, two_hop_spec
from torch import nn

import dglsampler as ds

dgl = ds.import_dgl()


class SAGE(nn.Module):
    def __init__(self, g, target: str, hidden: int, classes: int):
        super().__init__()
        self.ntypes, self.target = g.ntypes, target
        self.encoders = nn.ModuleList(
            nn.Linear(g.nodes[ntype].data["feat"].shape[1], hidden) for ntype in g.ntypes
        )
        self.layers = nn.ModuleList(
            dgl.nn.HeteroGraphConv(
                {etype: dgl.nn.SAGEConv(hidden, width, "mean") for etype in g.etypes}
            )
            for width in (hidden, classes)
        )

    def forward(self, blocks) -> torch.Tensor:
        h = {
            ntype: encoder(blocks[0].srcnodes[ntype].data["feat"])
            for ntype, encoder in zip(self.ntypes, self.encoders)
        }
        # HeteroGraphConv leaves out the types that no relation leads to; those keep their state.
        h = {ntype: each[: blocks[0].num_dst_nodes(ntype)] for ntype, each in h.items()} | (
            self.layers[0](blocks[0], h)
        )
        h = {ntype: F.dropout(F.relu(each), 0.5, self.training) for ntype, each in h.items()}
        return self.layers[1](blocks[1], h)[self.target]


def load(path: str | None):
    """The graph, with a float "feat" on every node type; the type to classify; and the spec."""
    if path is None:
        g = academic_graph()
        return g, "paper", academic_spec(g)
    g = ds.load(path)
    for ntype in g.ntypes:
        fields = g.nodes[ntype].data
        feat = fields["feat"] if "feat" in fields else torch.ones(g.num_nodes(ntype))
        fields["feat"] = F.normalize(feat.reshape(len(feat), -1).float())
    target = labelled_type(g)
    return g, target, two_hop_spec(g, target, 10, add_reverses=False)


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="an .npz file, a store or tables (default: generated)")
    parser.add_argument("--epochs", type=int, help="default: 3 when generated, else 20")
    parser.add_argument("--num-workers", type=int, default=0)
    args = parser.parse_args(argv)
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")
    torch.manual_seed(0)

    ours, target, spec = load(args.data)
    g = ours.long().to_dgl()
    sampler = ds.WalkTreeSampler(
        spec,
        seed=0,
        prefetch_node_feats={ntype: ["feat"] for ntype in g.ntypes},
        prefetch_labels={target: ["label"]},
    )
    sampler.prepare(g)  # Forked workers then share one index.
    loaders = {
        split: dgl.dataloading.DataLoader(
            g,
            {target: ids},
            sampler,
            batch_size=256,
            shuffle=split == "train",
            num_workers=args.num_workers,
        )
        for split, ids in split_nodes(g.nodes[target].data).items()
    }
    model = SAGE(g, target, 64, num_classes(g.nodes[target].data))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)

    def labels(blocks) -> torch.Tensor:
        return blocks[-1].dstnodes[target].data["label"].reshape(-1).long()

    @torch.no_grad()
    def accuracy(split: str) -> float:
        model.eval()
        correct = [model(blocks).argmax(1) == labels(blocks) for _, _, blocks in loaders[split]]
        return torch.cat(correct).float().mean().item()

    for epoch in range(args.epochs or (20 if args.data else 3)):
        model.train()
        for _, _, blocks in loaders["train"]:
            loss = F.cross_entropy(model(blocks), labels(blocks))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}, validation accuracy {accuracy('val'):.1%}")
    test = accuracy("test")
    print(f"test accuracy {test:.1%}")
    return test


if __name__ == "__main__":
    main()
