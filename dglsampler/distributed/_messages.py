"""Nested lists and dicts of tensors and plain values, as one buffer of bytes."""

from __future__ import annotations

import json
import math
from typing import Any

import torch

_ALIGNMENT = 16


def encode(message: Any) -> list[torch.Tensor]:
    """Byte tensors that, joined, hold a JSON outline and then the data of each tensor."""
    pieces: list[torch.Tensor] = []
    size = 0

    def describe(tensor: object) -> dict[str, Any]:
        nonlocal size
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"Cannot send a {type(tensor).__name__} to another rank.")
        dtype = str(tensor.dtype).removeprefix("torch.")
        described = {"tensor_at": size, "dtype": dtype, "shape": list(tensor.shape)}
        if tensor.numel():
            data = tensor.detach().contiguous().view(-1).as_strided((tensor.numel(),), (1,))
            padding = torch.zeros(-data.nbytes % _ALIGNMENT, dtype=torch.uint8)
            pieces.extend((data.view(torch.uint8), padding))
            size += data.nbytes + len(padding)
        return described

    outline = json.dumps(message, default=describe).encode()
    outline += b" " * (-len(outline) % _ALIGNMENT)
    head = bytearray(len(outline).to_bytes(_ALIGNMENT, "little") + outline)
    return [torch.frombuffer(head, dtype=torch.uint8), *pieces]


def decode(buffer: torch.Tensor) -> Any:
    """The message in `buffer`. Its tensors are views of the buffer, and its tuples are lists."""
    data_start = _ALIGNMENT + int.from_bytes(buffer[:_ALIGNMENT].numpy().tobytes(), "little")

    def restore(entry: dict[str, Any]) -> Any:
        if "tensor_at" not in entry:
            return entry
        dtype = getattr(torch, entry["dtype"])
        start = data_start + entry["tensor_at"]
        data = buffer[start : start + math.prod(entry["shape"]) * dtype.itemsize]
        return data.view(dtype).view(entry["shape"])

    return json.loads(buffer[_ALIGNMENT:data_start].numpy().tobytes(), object_hook=restore)
