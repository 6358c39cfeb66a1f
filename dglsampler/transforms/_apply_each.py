"""One function over the features of every node type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def apply_each(data: Any, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`fn` of each value of a dict, of each item of a sequence, or else of `data` itself."""
    if isinstance(data, Mapping):
        return {key: fn(value, *args, **kwargs) for key, value in data.items()}
    if isinstance(data, Sequence):
        return [fn(value, *args, **kwargs) for value in data]
    return fn(data, *args, **kwargs)
