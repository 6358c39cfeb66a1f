"""`dglsampler partition`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "partition",
        help="split a graph into one store per rank",
        description="Write one store per part and a partition book, for distributed training, "
        "and report their balance and edge cut.",
    )
    parser.add_argument("graph", metavar="STORE", help="a store, or any graph that ds.load reads")
    parser.add_argument("--parts", type=int, required=True, metavar="N", help="one per rank")
    parser.add_argument("--out", metavar="FOLDER", help="where to write (default: STORE-N-parts)")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--method",
        choices=("hash", "range", "metis"),
        help="hash (the default) and range stream the store; metis needs pymetis",
    )
    how.add_argument(
        "--assignment",
        metavar="FILE",
        help="each node's part: an .npz with an array per node type, or an .npy for one type",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from dglsampler.distributed import partition

    source = Path(args.graph).resolve()
    name = source.name if source.is_dir() else source.stem
    out = args.out or source.with_name(f"{name}-{args.parts}-parts")
    assignment = None if args.assignment is None else _read_assignment(args.assignment)
    report = partition(
        args.graph, out, args.parts, method=args.method, assignment=assignment, progress=True
    )
    print(f"{report}\nwrote {out}")


def _read_assignment(path: str) -> Any:
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = [loaded] if isinstance(loaded, np.ndarray) else list(loaded.values())
    except (ValueError, EOFError, BadZipFile):
        raise ValueError(f"{path} is not an .npy or .npz file of integers") from None
    for array in arrays:
        if array.dtype.kind not in "iu":
            raise ValueError(f"{path} holds {array.dtype}; expected integers, one part per node")
    return loaded if isinstance(loaded, np.ndarray) else dict(zip(loaded, arrays))
