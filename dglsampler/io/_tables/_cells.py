"""Small operations on Arrow columns that report the first cell at fault."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from torch import Tensor

from dglsampler.io._ids import pad_bytes
from dglsampler.io._tables._options import BadCell


def is_text(values: Any) -> bool:
    return str(values.type) in ("string", "large_string", "string_view")


def is_list(values: Any) -> bool:
    return isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def to_numpy(values: Any) -> np.ndarray:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def shown(values: Any, index: int) -> str:
    text = repr(values[index].as_py())
    return text if len(text) <= 60 else text[:57] + "..."


def reject(values: Any, wrong: Any, problem: str) -> None:
    """Raise for the first of ``values`` that is ``wrong``. ``problem`` follows the value."""
    wrong = wrong if isinstance(wrong, np.ndarray) else to_numpy(pc.fill_null(wrong, False))
    if wrong.any():
        index = int(wrong.argmax())
        raise BadCell(index, f"{shown(values, index)} {problem}")


def try_cast(values: Any, target: Any) -> Any:
    """``values`` as ``target``, or None if one of them does not convert."""
    try:
        # Arrow formats a message for every failure, so a few cells are tried first.
        values[:16].cast(target)
        return values.cast(target)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def cast(values: Any, target: Any, problem: str) -> Any:
    """``values`` as ``target``; raises for the first that does not convert."""
    converted = try_cast(values, target)
    if converted is not None:
        return converted
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        if try_cast(values[start:middle], target) is None:
            stop = middle
        else:
            start = middle
    raise BadCell(start, f"{shown(values, start)} {problem}")


def text_width(values: Any) -> int:
    """The last axis of the text tensor that holds ``values``."""
    return int(pc.max(pc.binary_length(values)).as_py() or 0) + 1


def string_buffers(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of strings, none null."""
    values = values.cast(pa.large_string())
    _, offsets, data = values.buffers()
    ends = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
    return ends, np.frombuffer(data, np.uint8)


def text_tensor(values: Any, width: int) -> Tensor:
    """Strings, none null, in the form that `pack_strings` gives them."""
    ends, data = string_buffers(values)
    return pad_bytes(data[ends[0] : ends[-1]], np.diff(ends), width)
