"""Programs as text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch

from dglsampler.ir._core import CONSTANT, Domain, Program, Type, Value


def format_type(type: Type) -> str:
    dtype = str(type.dtype).removeprefix("torch.")
    return f"{type.domain.value} {dtype}[{', '.join(map(str, type.shape))}]"


def value_names(program: Program) -> dict[Value, str]:
    return {value: f"%{index}" for index, value in enumerate(program.inputs + program.body)}


def format_names(values: Iterable[Value], names: Mapping[Value, str]) -> str:
    return ", ".join(names[value] for value in values)


def format_value(value: Value, names: Mapping[Value, str]) -> str:
    operands = [names[arg] for arg in value.args]
    if value.op is CONSTANT:
        operands.append(repr(value.attr[0]))
    elif not isinstance(value.attr, Domain | Type | torch.dtype | None):
        operands.append(repr(value.attr))
    elif isinstance(value.attr, Domain) and value.attr is not value.domain:
        operands.append(f"by {value.attr.value}")
    return f"{names[value]}: {format_type(value.type)} = {value.op.name}({', '.join(operands)})"


def format_program(program: Program) -> str:
    """Equal text means an equal program, so this is also the key under which kernels are kept."""
    names = value_names(program)
    lines = [format_value(value, names) for value in program.inputs + program.body]
    return "\n".join([*lines, f"return {format_names(program.outputs, names)}"])
