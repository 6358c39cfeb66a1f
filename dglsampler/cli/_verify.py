"""`dglsampler verify`."""

from __future__ import annotations

import argparse
from typing import Any

from dglsampler.io import verify


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "verify",
        help="check a store's checksums",
        description="Read a whole store, and fail if a checksum is wrong or an id is out of range.",
    )
    parser.add_argument("store", metavar="STORE")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    verify(args.store, progress=True)
    print(f"{args.store} is sound")
