"""Train hetero_sage.py's model with DDP, each rank holding one part of the graph.

    torchrun --nproc-per-node 2 examples/distributed_sage.py                  # a generated graph
    torchrun --nproc-per-node 2 examples/distributed_sage.py --data acm.npz
    torchrun --nproc-per-node 2 --max-restarts 3 examples/distributed_sage.py \\
        --parts FOLDER --checkpoint run.pt

--parts takes the output of `dglsampler partition`. Without it, rank 0 partitions the graph into a
temporary folder, which suits one machine. --batch-size is the total over the ranks.
"""

import contextlib
import copy
import datetime
import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from academic import academic_graph
from hetero_sage import (
    SPLITS,
    HeteroSAGE,
    academic_spec,
    argument_parser,
    count_correct,
    labels_of,
    num_classes,
    split_nodes,
    two_hop_spec,
)
from torch.nn.parallel import DistributedDataParallel

import dglsampler as ds
from dglsampler.distributed import DistributedGraph, open_partition, partition


@contextlib.contextmanager
def parts_folder(args):
    if args.parts:
        yield args.parts
        return
    with contextlib.ExitStack() as stack:
        folder = [None]
        if dist.get_rank() == 0:
            folder[0] = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "parts"
            print(partition(args.data or academic_graph(), folder[0], dist.get_world_size()))
        dist.broadcast_object_list(folder)
        yield folder[0]


def save_checkpoint(path: Path, shared: dict, loaders: dict[str, ds.DataLoader]) -> None:
    """One file, replaced in one step, so that every rank resumes from the same batch."""
    own = {"loaders": {split: loader.state_dict() for split, loader in loaders.items()}}
    own["random"] = torch.get_rng_state()
    if torch.cuda.is_initialized():
        own["cuda_random"] = torch.cuda.get_rng_state()
    ranks = [None] * dist.get_world_size()
    dist.all_gather_object(ranks, own)
    if dist.get_rank() == 0:
        partial = path.with_name(f"{path.name}.partial")
        torch.save({**shared, "ranks": ranks}, partial)
        partial.replace(path)


def load_checkpoint(path: Path, loaders: dict[str, ds.DataLoader]) -> dict:
    saved = torch.load(path, map_location="cpu", weights_only=True)
    own = saved["ranks"][dist.get_rank() % len(saved["ranks"])]
    for split, loader in loaders.items():
        loader.load_state_dict(own["loaders"][split])
    torch.set_rng_state(own["random"])
    if "cuda_random" in own and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(own["cuda_random"])
    return saved


def accuracy(model: HeteroSAGE, loader: ds.DataLoader) -> float:
    counts = count_correct(model, loader).to(loader.device)
    dist.all_reduce(counts)
    return float(counts[0] / counts[1])


def train(g: DistributedGraph, args) -> None:
    def say(text: str) -> None:
        if g.rank == 0:
            print(text, flush=True)

    labelled = [ntype for ntype in g.ntypes if "label" in g.owned_data(ntype)]
    if len(labelled) != 1:
        raise SystemExit(f"Expected a 'label' field on one node type, found it on {labelled}.")
    target, generated = labelled[0], not (args.data or args.parts)
    names = [
        name for name in ("label", *(f"{s}_mask" for s in SPLITS)) if name in g.owned_data(target)
    ]
    fields = {name: g.node_data(name, ntype=target) for name in names}

    torch.manual_seed(args.seed)
    sampler = ds.WalkTreeSampler(
        academic_spec(g) if generated else two_hop_spec(g, target, args.fanout),
        seed=args.seed,
        prefetch_node_feats=["feat"],
        prefetch_labels=["label"],
    )
    loaders = {
        split: ds.DataLoader(
            g,
            {target: ids},
            sampler,
            device=args.device,
            use_ddp=True,
            ddp_seed=args.seed,
            batch_size=max(args.batch_size // g.num_parts, 1) if split == "train" else 2048,
            shuffle=split == "train",
        )
        for split, ids in split_nodes(fields).items()
    }
    _, _, blocks = sampler.sample(g, {target: torch.tensor([0])})
    counts = {ntype: g.num_nodes(ntype) for ntype in g.ntypes}
    model = HeteroSAGE(blocks[0], counts, target, num_classes(fields), args)
    # The last layer also has weights for node types that are not classified.
    parallel = DistributedDataParallel(model.to(args.device), find_unused_parameters=True)
    optimizer = torch.optim.Adam(model.parameters(), args.lr, weight_decay=args.weight_decay)
    torch.manual_seed(args.seed + 1 + g.rank)  # Each rank drops out its own units.

    step, best = 0, {"accuracy": -1.0, "weights": model.state_dict()}
    if args.checkpoint and args.checkpoint.exists():
        saved = load_checkpoint(args.checkpoint, loaders)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step, best = saved["step"], saved["best"]
        say(f"resuming at step {step}")

    for epoch in range(loaders["train"].epoch, args.epochs or (5 if generated else 30)):
        model.train()
        for _, _, blocks in loaders["train"]:
            loss = F.cross_entropy(parallel(blocks), labels_of(blocks, target))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if args.checkpoint and step % args.checkpoint_every == 0:
                shared = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                save_checkpoint(args.checkpoint, {**shared, "step": step, "best": best}, loaders)
        validation = accuracy(model, loaders["val"])
        say(f"epoch {epoch}: validation accuracy {validation:.2%}")
        if validation > best["accuracy"]:
            best = {"accuracy": validation, "weights": copy.deepcopy(model.state_dict())}
    model.load_state_dict(best["weights"])
    say(f"test accuracy {accuracy(model, loaders['test']):.2%}")


def join_job(args) -> None:
    """Start the process group: NCCL on GPUs, gloo otherwise."""
    if args.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    timeout = datetime.timedelta(seconds=args.timeout)
    store, rank, size = next(dist.rendezvous("env://", timeout=timeout))
    # torchrun's store outlives a restart, and with it the addresses of the ranks that died.
    store = dist.PrefixStore(f"attempt {os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
    backend = "nccl" if args.device == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)


def main(argv: list[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", help="a folder written by `dglsampler partition`")
    parser.add_argument(
        "--checkpoint", type=Path, help="resume from this file, and keep it current"
    )
    parser.add_argument("--checkpoint-every", type=int, default=20, metavar="STEPS")
    parser.add_argument("--timeout", type=float, default=300, help="seconds to wait for a rank")
    parser.add_argument("--cache-rows", type=int, default=2000, help="remote rows kept per type")
    args = parser.parse_args(argv)
    if "LOCAL_RANK" not in os.environ:
        raise SystemExit(
            "Start this with: torchrun --nproc-per-node 2 examples/distributed_sage.py"
        )
    join_job(args)
    with parts_folder(args) as folder:
        train(open_partition(folder, timeout=args.timeout, cache_rows=args.cache_rows), args)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
