"""What torch.compile needs to be told, without importing it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def constant_under_compile(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, which would take a second to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
