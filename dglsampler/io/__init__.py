"""Graphs from and to files: the store, tables, other libraries' formats and AGL's records."""

from dglsampler.io._ids import (
    ORIGINAL_ID,
    find_nodes,
    original_ids,
    pack_strings,
    unpack_bytes,
    unpack_strings,
)
from dglsampler.io._load import load, save, verify
from dglsampler.io._manifest import StoreError
from dglsampler.io._pyg import from_pyg, to_pyg
from dglsampler.io._tables._api import read_ogb, read_tables
from dglsampler.io._tables._options import EdgeTable, NodeTable, TableError

__all__ = [
    "ORIGINAL_ID",
    "EdgeTable",
    "NodeTable",
    "StoreError",
    "TableError",
    "find_nodes",
    "from_pyg",
    "load",
    "original_ids",
    "pack_strings",
    "read_ogb",
    "read_tables",
    "save",
    "to_pyg",
    "unpack_bytes",
    "unpack_strings",
    "verify",
]
