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

__all__ = [
    "ORIGINAL_ID",
    "StoreError",
    "find_nodes",
    "load",
    "original_ids",
    "pack_strings",
    "save",
    "unpack_bytes",
    "unpack_strings",
    "verify",
]
