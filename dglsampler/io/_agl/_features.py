"""How a record's features lie in a graph's fields.

Rows of unequal length are padded, so every field is a dense tensor that can be sampled, stored
and moved like any other: NAME.keys and NAME.values hold NAME.lens entries in each row.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from dglsampler.io._ids import ORIGINAL_ID

LENS, KEYS, VALUES, RAWS = ".lens", ".keys", ".values", ".raws"


def is_padded(name: str) -> bool:
    return name == ORIGINAL_ID or name.endswith((KEYS, VALUES, RAWS))


def sparse_name(field: str, data: Mapping[str, Tensor]) -> str | None:
    """The sparse feature that ``field`` is a part of, if any."""
    name = field.rpartition(".")[0]
    is_part = field.endswith((LENS, KEYS, VALUES)) and name + LENS in data and name + KEYS in data
    return name if is_part else None


def sparse_parts(data: Mapping[str, Tensor], name: str) -> tuple[Tensor, Tensor, Tensor | None]:
    """A sparse feature's row lengths, and its keys and values end to end, without padding."""
    if name + LENS not in data or name + KEYS not in data:
        raise KeyError(f"expected the fields {name + LENS!r} and {name + KEYS!r}, got {list(data)}")
    lens, keys, values = data[name + LENS], data[name + KEYS], data.get(name + VALUES)
    is_raw = keys.ndim == 3 and keys.dtype == torch.uint8 and values is None
    if (
        lens.ndim != 1
        or lens.is_floating_point()
        or keys.is_floating_point()
        or not (keys.ndim == 2 or is_raw)
        or (values is not None and values.shape != keys.shape)
        or bool(((lens < 0) | (lens > keys.shape[1])).any())
    ):
        raise ValueError(
            f"expected the sparse feature {name!r} to have integer keys of shape (rows, width), "
            "values of that shape, and lens from 0 to width"
        )
    used = torch.arange(keys.shape[1], device=keys.device) < lens[:, None]
    return lens.long(), keys[used], None if values is None else values[used]


def sparse_feature(data: Mapping[str, Tensor], name: str, width: int) -> Tensor:
    """A record's sparse feature as a sparse COO matrix of shape (rows, ``width``).

    ``data`` is one type's fields, such as ``g.ndata``. Records do not store the width. Keys
    without values count as 1, and the values of a repeated key add up.
    """
    lens, keys, values = sparse_parts(data, name)
    if keys.ndim != 1:
        raise TypeError(f"the keys of {name!r} are strings; read them with unpack_bytes")
    outside = keys[(keys < 0) | (keys >= width)]
    if len(outside):
        raise ValueError(f"expected the keys of {name!r} in [0, {width}), got {int(outside[0])}")
    values = torch.ones(len(keys), device=keys.device) if values is None else values
    indices = torch.stack([torch.repeat_interleave(lens), keys.long()])
    shape = (len(lens), width)
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=False).coalesce()
