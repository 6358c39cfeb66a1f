"""Classify nodes with a heterogeneous GraphSAGE, on blocks sampled by a typed spec.

    python examples/hetero_sage.py                    # a generated academic graph
    python examples/hetero_sage.py --data acm.npz     # or a store, or a folder of tables

The graph needs a "label" field (-1 for none) on one node type. Its "train_mask", "val_mask" and
"test_mask" are used if present. Node types with no "feat" get a learnt embedding.
"""

import argparse
import copy
import statistics

import torch
import torch.nn.functional as F
from academic import academic_graph
from torch import nn
from tqdm import tqdm

import dglsampler as ds
import dglsampler.function as fn

SPLITS = ("train", "val", "test")


class NearIdentity(nn.Linear):
    """A linear map that starts near `scale` times the identity, and that weight decay pulls back.

    With few labels, passing states on almost unchanged generalises better than a free matrix.
    """

    def __init__(self, width: int, scale: float):
        super().__init__(width, width, bias=False)
        self.scale = scale

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return self.scale * h + super().forward(h) / self.in_features**0.5


class HeteroSAGELayer(nn.Module):
    """A mean over each relation, summed across relations and added to the node's own state."""

    def __init__(self, ntypes: list[str], relations: list[tuple[str, str, str]], width: int):
        super().__init__()
        self.ntypes, self.relations = ntypes, relations
        self.own = nn.ModuleList(NearIdentity(width, 0.3) for _ in ntypes)
        self.sent = nn.ModuleList(NearIdentity(width, 1.0) for _ in relations)

    def forward(self, block: ds.Block, h: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        with block.local_scope():
            functions = {}
            for index, (relation, linear) in enumerate(zip(self.relations, self.sent)):
                block.srcnodes[relation[0]].data[f"h{index}"] = linear(h[relation[0]])
                functions[relation] = (fn.copy_u(f"h{index}", "m"), fn.mean("m", "received"))
            block.multi_update_all(functions, "sum")
            return {
                # A block's destinations are the first of its sources.
                ntype: linear(h[ntype][: block.num_dst_nodes(ntype)])
                + block.dstnodes[ntype].data.get("received", 0)
                for ntype, linear in zip(self.ntypes, self.own)
            }


class HeteroSAGE(nn.Module):
    def __init__(self, block: ds.Block, counts: dict[str, int], target: str, classes: int, args):
        """`block` is any sampled block: it shows the relations and the widths of the features."""
        super().__init__()
        self.ntypes, self.target = block.srctypes, target
        self.encoders = nn.ModuleList()
        for ntype in self.ntypes:
            fields = block.srcnodes[ntype].data
            if "feat" in fields:
                self.encoders.append(nn.Linear(fields["feat"].shape[1:].numel(), args.hidden))
            else:
                self.encoders.append(nn.Embedding(counts[ntype], args.hidden))
                nn.init.normal_(self.encoders[-1].weight, std=0.01)
        self.layers = nn.ModuleList(
            HeteroSAGELayer(self.ntypes, block.canonical_etypes, args.hidden) for _ in range(2)
        )
        self.dropout = nn.Dropout(args.dropout)
        self.classify = nn.Linear(args.hidden, classes)

    def forward(self, blocks: list[ds.Block]) -> torch.Tensor:
        h = {}
        for ntype, encoder in zip(self.ntypes, self.encoders):
            fields = blocks[0].srcnodes[ntype].data
            if isinstance(encoder, nn.Embedding):
                h[ntype] = encoder(fields[ds.NID])
            else:
                feat = fields["feat"].reshape(-1, encoder.in_features).float()
                h[ntype] = encoder(F.normalize(feat))
        for layer, block in zip(self.layers, blocks):
            h = layer(block, {ntype: self.dropout(each) for ntype, each in h.items()})
            h = {ntype: F.elu(each) for ntype, each in h.items()}
        return self.classify(self.dropout(h[self.target]))


def academic_spec(g) -> ds.SamplingSpec:
    root = ds.SamplingSpecBuilder(g).seed("paper")
    root.sample(5, "cites").sample(3, "writes")
    root.sample(3, "writes").sample(1, "employs")
    return root.build()


def two_hop_spec(g, target: str, fanout: int, add_reverses: bool = True) -> ds.SamplingSpec:
    """Two hops along every relation, and backwards along those that have no stored reverse."""
    stored_ends = {(src, dst) for src, _, dst in g.canonical_etypes}
    relations = g.canonical_etypes + [
        (dst, f"rev_{name}", src)
        for src, name, dst in g.canonical_etypes
        if add_reverses and (dst, src) not in stored_ends
    ]
    steps = [root := ds.SamplingSpecBuilder(g).seed(target)]
    for _ in range(2):
        steps = [
            step.sample(fanout, relation)
            for step in steps
            for relation in relations
            if relation[2] == step.node_set_name
        ]
    return root.build()


def labelled_type(g) -> str:
    labelled = [ntype for ntype in g.ntypes if "label" in g.nodes[ntype].data]
    if len(labelled) != 1:
        raise SystemExit(f"Expected a 'label' field on one node type, found it on {labelled}.")
    return labelled[0]


def split_nodes(fields) -> dict[str, torch.Tensor]:
    """The labelled nodes of each split: by the graph's masks, or else 60/20/20 at random."""
    known = fields["label"].reshape(-1) >= 0
    if all(f"{split}_mask" in fields for split in SPLITS):
        masks = {split: fields[f"{split}_mask"].reshape(-1).bool() for split in SPLITS}
    else:
        lot = torch.randperm(len(known), generator=torch.Generator().manual_seed(0)) % 5
        masks = {"train": lot < 3, "val": lot == 3, "test": lot == 4}
    splits = {split: (mask & known).nonzero()[:, 0] for split, mask in masks.items()}
    if empty := [split for split, ids in splits.items() if not len(ids)]:
        raise SystemExit(f"Expected labelled nodes in every split, found none in {empty}.")
    return splits


def num_classes(fields) -> int:
    return int(fields["label"].nan_to_num(-1).max()) + 1


def labels_of(blocks: list[ds.Block], target: str) -> torch.Tensor:
    return blocks[-1].dstnodes[target].data["label"].reshape(-1).long()


@torch.no_grad()
def count_correct(model: HeteroSAGE, loader: ds.DataLoader) -> torch.Tensor:
    """(correct, total) over a loader."""
    model.eval()
    counts = torch.zeros(2)
    for _, _, blocks in loader:
        correct = model(blocks).argmax(1) == labels_of(blocks, model.target)
        counts += torch.tensor([int(correct.sum()), len(correct)])
    return counts


def accuracy(model: HeteroSAGE, loader: ds.DataLoader) -> float:
    correct, total = count_correct(model, loader).tolist()
    return correct / total


def train(g: ds.Graph, target: str, spec: ds.SamplingSpec, seed: int, args) -> tuple[float, float]:
    """The best validation accuracy, and the test accuracy of that epoch's model."""
    torch.manual_seed(seed)
    sampler = ds.WalkTreeSampler(spec, seed=seed)
    loaders = {
        split: ds.DataLoader(
            g,
            {target: ids},
            sampler,
            device=args.device,
            batch_size=args.batch_size if split == "train" else 2048,
            shuffle=split == "train",
        )
        for split, ids in split_nodes(g.nodes[target].data).items()
    }
    _, _, blocks = sampler.sample(g, {target: torch.tensor([0])})
    counts = {ntype: g.num_nodes(ntype) for ntype in g.ntypes}
    classes = num_classes(g.nodes[target].data)
    model = HeteroSAGE(blocks[0], counts, target, classes, args).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), args.lr, weight_decay=args.weight_decay)

    best_accuracy, best_weights = -1.0, {}
    with tqdm(total=args.epochs * len(loaders["train"]), desc=f"seed {seed}", unit="batch") as bar:
        for _ in range(args.epochs):
            model.train()
            for _, _, blocks in loaders["train"]:
                loss = F.cross_entropy(model(blocks), labels_of(blocks, target))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                bar.update()
            validation = accuracy(model, loaders["val"])
            bar.set_postfix(loss=f"{loss.item():.3f}", val=f"{validation:.1%}")
            if validation > best_accuracy:
                best_accuracy, best_weights = validation, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    return best_accuracy, accuracy(model, loaders["test"])


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", help="an .npz file, a store or tables (default: generated)")
    parser.add_argument("--epochs", type=int, help="default: 5 when generated, else 30")
    parser.add_argument("--seed", type=int, default=0, help="the first random seed")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--fanout", type=int, default=10, help="per relation and hop, with --data")
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--dropout", type=float, default=0.5)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--weight-decay", type=float, default=2e-3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser


def main(argv: list[str] | None = None) -> float:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=1, help="how many seeds to average over")
    args = parser.parse_args(argv)
    args.epochs = args.epochs or (30 if args.data else 5)
    try:
        g = ds.load(args.data) if args.data else academic_graph()
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot read {args.data}: {error}") from None
    target = labelled_type(g)
    spec = two_hop_spec(g, target, args.fanout) if args.data else academic_spec(g)
    print(f"{args.data or 'Generated graph'}: {g.num_nodes():,} nodes, {g.num_edges():,} edges")
    print(spec, flush=True)

    tests = []
    for seed in range(args.seed, args.seed + args.runs):
        validation, test = train(g, target, spec, seed, args)
        print(f"seed {seed}: validation accuracy {validation:.1%}, test accuracy {test:.1%}")
        tests.append(test)
    if len(tests) > 1:
        print(f"mean test accuracy over {len(tests)} seeds: {statistics.mean(tests):.1%}")
    return statistics.mean(tests)


if __name__ == "__main__":
    main()
