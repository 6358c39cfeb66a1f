"""Numbered calls of one compiled function, which threads claim without the GIL."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from dglsampler.backends.cpu._compiler import compile_function

_HEADER = ("claimed", "succeeded", "count", "function")


class NativeTasks:
    """Each thread that calls `work(words)` makes calls `function(task, count, *arguments)`, all
    on 64-bit integers, until none is left."""

    def __init__(self, function: int, count: int, arguments: Sequence[int]) -> None:
        fields = (0, 0, count, function, *arguments)
        self.words = (ctypes.c_int64 * len(fields))(*fields)
        self.work = _claiming_loop(len(arguments))

    @property
    def succeeded(self) -> int:
        """The sum of what the calls returned."""
        return self.words[_HEADER.index("succeeded")]


@functools.cache
def _claiming_loop(arity: int) -> Callable[[Any], None]:
    arguments = [f"argument.{index}" for index in range(arity)]
    lines = []
    for index, name in enumerate([*_HEADER, *arguments]):
        lines.append(f"%{name}.at = getelementptr i64, ptr %words, i64 {index}")
        if index >= _HEADER.index("count"):
            lines.append(f"%{name} = load {'ptr' if name == 'function' else 'i64'}, ptr %{name}.at")
    passed = ", ".join(f"i64 %{name}" for name in ("task", "count", *arguments))
    lines += [
        "br label %claim",
        "claim:",
        "%task = atomicrmw add ptr %claimed.at, i64 1 monotonic",
        "%remains = icmp slt i64 %task, %count",
        "br i1 %remains, label %run, label %done",
        "run:",
        f"%result = call i64 %function({passed})",
        "atomicrmw add ptr %succeeded.at, i64 %result monotonic",
        "br label %claim",
        "done:",
        "ret void",
    ]
    return compile_function("\n".join(["define void @kernel(ptr %words) {", *lines, "}"]))
