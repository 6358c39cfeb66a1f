"""What each traceable torch operation means, in IR.

Arguments follow torch's. A traced tensor arrives as an edge value, whose torch axis 0 is the edges,
and a captured tensor as a global value. Whatever an entry does not accept makes it raise.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from dglsampler.ir import _elementwise as ew
from dglsampler.ir import _shapes as shapes
from dglsampler.ir._core import EDGE, GLOBAL, Type, Value, constant, require
from dglsampler.ir._edges import gather, softmax, uniform
from dglsampler.ir._elementwise import cast, where

Number = Value | float
ALL_EDGES = "all edges"
"""Stands in a shape for the number of edges, so that one tape serves every batch."""

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Per-edge matrix products are unrolled, so larger ones are better left to torch.
_MAX_UNROLLED_PRODUCT = 4096


def _result_dtype(args: Sequence[Number]) -> torch.dtype:
    """torch's promotion, in which numbers and tensors without axes only raise the category."""
    strong = [x.dtype for x in args if isinstance(x, Value) and (x.domain is EDGE or x.shape)]
    weak = [x for x in args if not isinstance(x, Value) or (x.domain is GLOBAL and not x.shape)]
    dtypes = (
        x.dtype if isinstance(x, Value) else torch.result_type(x, x)
        for x in weak  # type: ignore[call-overload]
    )
    if not strong:
        return functools.reduce(torch.promote_types, dtypes)
    result = functools.reduce(torch.promote_types, strong)
    for dtype in dtypes:
        result = result if torch.can_cast(dtype, result) else dtype
    return result


def _on_edges(x: Number, rank: int, dtype: torch.dtype) -> Value:
    if not isinstance(x, Value):
        return constant(x, Type(EDGE, (1,) * rank, dtype))
    if x.domain is GLOBAL:
        extra = max(len(x.shape) - rank, 0)
        require(x.shape[:extra] in ((), (1,)), "a tensor that broadcasts over edges", x.shape)
        x = gather(shapes.with_rank(shapes.reshape(x, x.shape[extra:]), rank))
    require(len(x.shape) == rank, "per-edge tensors of one rank", rank + 1, len(x.shape) + 1)
    return cast(x, dtype)


def _rank(*args: Any) -> int:
    return max(len(x.shape) for x in args if isinstance(x, Value) and x.domain is EDGE)


def _promoted(*args: Number, floating: bool = False) -> list[Value]:
    dtype = _result_dtype(args)
    if floating and not dtype.is_floating_point:
        dtype = torch.get_default_dtype()
    return [_on_edges(x, _rank(*args), dtype) for x in args]


def _floating(x: Value) -> Value:
    return _promoted(x, floating=True)[0]


def _arithmetic(function: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def lower(input: Number, other: Number, *, alpha: float = 1) -> Value:
        a, b = _promoted(input, other)
        if a.dtype == torch.bool:
            return {operator.add: ew.OR, operator.mul: ew.AND}.get(function, _refuse)(a, b)
        return function(a, b if alpha == 1 else b * alpha)

    return lower


def _refuse(*args: Any) -> Value:
    raise NotImplementedError("it is not defined on booleans")


def _compared(function: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda input, other: function(*_promoted(input, other))


def _logical(function: Callable[..., Value], strict: bool = False) -> Callable[..., Value]:
    def lower(*args: Number) -> Value:
        require(not strict or _result_dtype(args) == torch.bool, "booleans", _result_dtype(args))
        return function(*(_on_edges(x, _rank(*args), torch.bool) for x in args))

    return lower


def _where(condition: Value, input: Number, other: Number) -> Value:
    rank, dtype = _rank(condition, input, other), _result_dtype([input, other])
    branches = (_on_edges(x, rank, dtype) for x in (input, other))
    return ew.WHERE(_on_edges(condition, rank, condition.dtype), *branches)


def _clamp(input: Value, min: Number | None = None, max: Number | None = None) -> Value:
    for bound, beyond in ((min, operator.lt), (max, operator.gt)):
        if bound is not None:
            input, limit = _promoted(input, bound)
            input = where(beyond(input, limit), limit, input)
    return input


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def lower(input: Value, other: Value) -> Value:
        require(isinstance(other, Value), "two tensors", other)
        a, b = _promoted(input, other)
        best = where(ew.OR(beats(a, b), ew.NOT(ew.EQ(a, a))), a, b)
        # torch shares a tie's gradient.
        return where(ew.EQ(a, b), a * 0.5 + b * 0.5, best) if a.dtype.is_floating_point else best

    return lower


def _power(input: Number, exponent: Number) -> Value:
    if not isinstance(input, Value):
        return ew.EXP(_floating(exponent) * math.log(input))  # type: ignore[arg-type]
    require(isinstance(exponent, int | float), "a number as the exponent", "a tensor")
    return ew.power(_promoted(input, exponent)[0], exponent)  # type: ignore[arg-type]


def _elu(input: Value, alpha: float = 1.0, inner: float = 1.0) -> Value:
    # Positive values stay out of exp, whose overflow would make their gradient NaN.
    negative = where(input > 0, 0, input)
    return where(input > 0, input, ew.EXPM1(negative * inner) * alpha)


def _softplus(input: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    linear = input * beta > threshold
    return where(linear, input, ew.LOG1P(ew.EXP(where(linear, 0, input * beta))) / beta)


def _gelu(input: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        inner = (input + ew.power(input, 3) * 0.044715) * math.sqrt(2 / math.pi)
        return input * 0.5 * (ew.TANH(inner) + 1)
    return input * 0.5 * (ew.ERF(input * math.sqrt(0.5)) + 1)


def _hardtanh(input: Value, min_val: float = -1.0, max_val: float = 1.0) -> Value:
    return where(input <= min_val, min_val, where(input >= max_val, max_val, input))


def _prelu(input: Value, weight: Value) -> Value:
    per_channel = (weight.size, *[1] * len(input.shape))[: len(input.shape)]
    return where(
        input > 0, input, input * cast(gather(shapes.reshape(weight, per_channel)), input.dtype)
    )


def _dropout(input: Value, p: float = 0.5, *, key: Value, salt: int) -> Value:
    require(0 <= p <= 1, "a probability", p)
    kept = uniform(key + salt, input.shape) >= p
    return input * where(kept, input.like(1 / (1 - p) if p < 1 else 0), 0)


def _axis(dim: int, rank: int) -> int:
    """A torch axis as a feature axis, among `rank` of those."""
    require(isinstance(dim, int) and 0 < abs(dim) <= rank, "an axis other than the edges'", dim)
    return dim - 1 if dim > 0 else dim + rank


def _sum(input: Value, dim: Any, keepdim: bool = False, *, dtype: Any = None) -> Value:
    axes = {_axis(each, len(input.shape)) for each in (dim if isinstance(dim, tuple) else [dim])}
    require(bool(axes), "an axis", dim)
    x = cast(input, dtype or (input.dtype if input.dtype.is_floating_point else torch.int64))
    for axis in sorted(axes, reverse=True):
        x = shapes.sum_axis(x, axis)
    remaining = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return x if keepdim else shapes.reshape(x, remaining)


def _mean(input: Value, dim: Any, keepdim: bool = False) -> Value:
    total = _sum(input, dim, keepdim)
    return total / (input.size / total.size)


def _norm(input: Value, p: Any = 2, dim: Any = None, keepdim: bool = False, **unset: None) -> Value:
    require(p in (1, 2, "fro") and not any(unset.values()), "the 1-norm or 2-norm", p)
    if p == 1:
        return _sum(ew.ABS(input), dim, keepdim)
    squares = _sum(input * input, dim, keepdim)
    # As in torch, the gradient at 0 is 0.
    zero = ew.EQ(squares, squares.like(0))
    return where(zero, 0, ew.SQRT(where(zero, 1, squares)))


def _normalize(
    input: Value, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None
) -> Value:
    return input / _clamp(_norm(input, p, dim, keepdim=True, out=out), eps)


def _cosine_similarity(x1: Value, x2: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    a, b = _promoted(x1, x2)
    require(a.shape == b.shape, "equal shapes", a.shape, b.shape)
    return _sum(_normalize(a, 2, dim, eps) * _normalize(b, 2, dim, eps), dim)


def _layer_norm(
    input: Value, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Value:
    dims = tuple(range(-len(normalized_shape), 0))
    centred = input - _mean(input, dims, keepdim=True)
    x = centred / ew.SQRT(_mean(centred * centred, dims, keepdim=True) + eps)
    x = x if weight is None else OPS["mul"](x, weight)
    return x if bias is None else OPS["add"](x, bias)


def _view(input: Value, rows: Any, *sizes: int) -> Value:
    known = math.prod(size for size in sizes if size != -1)
    require(rows == ALL_EDGES or (rows == -1 and known == input.size), "one row an edge", rows)
    return shapes.reshape(input, tuple(input.size // known if n == -1 else n for n in sizes))


def _expand(input: Value, rows: Any, *sizes: int) -> Value:
    require(rows in (ALL_EDGES, -1) and len(sizes) == len(input.shape), "no new axes", sizes)
    return shapes.broadcast(input, tuple(n if n != -1 else m for n, m in zip(sizes, input.shape)))


def _unsqueeze(input: Value, dim: int) -> Value:
    axis = _axis(dim, len(input.shape) + 1)
    return shapes.reshape(input, (*input.shape[:axis], 1, *input.shape[axis:]))


def _squeeze(input: Value, dim: int | None = None) -> Value:
    axes = range(len(input.shape)) if dim is None else [_axis(dim, len(input.shape))]
    kept = (size for axis, size in enumerate(input.shape) if size != 1 or axis not in axes)
    return shapes.reshape(input, tuple(kept))


def _flatten(input: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    shape = input.shape
    start, stop = _axis(start_dim, len(shape)), _axis(end_dim, len(shape)) + 1
    return shapes.reshape(input, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


def _index(input: Value, index: Any) -> Value:
    items = list(index) if isinstance(index, tuple) else [index]
    if Ellipsis in items:
        at, named = items.index(Ellipsis), sum(item is not None for item in items) - 1
        items[at : at + 1] = [slice(None)] * (len(input.shape) + 1 - named)
    require(items[0] == slice(None), "all edges, as in x[:, ...]", items[0])
    dim = 1
    for item in items[1:]:
        if item is None:
            input = _unsqueeze(input, dim)
        else:
            require(type(item) in (int, slice), "numbers and slices", item)
            picked = range(input.shape[dim - 1])[item]
            span = picked if isinstance(picked, range) else range(picked, picked + 1)
            require(span.step == 1 and len(span) > 0, "a plain, non-empty slice", item)
            input = shapes.slice_axis(input, dim - 1, span.start, len(span))
        if isinstance(item, int):
            input = _squeeze(input, dim)
        else:
            dim += 1
    return input


def _cat(tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = _promoted(*tensors)
    return shapes.concat(parts, _axis(dim, len(parts[0].shape)))


def _matmul(input: Value, other: Value, *, autocast: torch.dtype | None = None) -> Value:
    require(
        input.domain is EDGE and bool(input.shape), "rows of edge values on the left", input.shape
    )
    if autocast is not None and torch.float64 not in (input.dtype, other.dtype):
        input, other = cast(input, autocast), cast(other, autocast)
    if other.domain is EDGE:
        require(len(input.shape) == len(other.shape) >= 2, "matrices", input.shape, other.shape)
        require(input.shape[-1] == other.shape[-2], "sizes that match", input.shape, other.shape)
        products = _unsqueeze(input, -1) * _unsqueeze(other, -3)
        require(products.size <= _MAX_UNROLLED_PRODUCT, "small matrices", input.shape, other.shape)
        return _sum(products, -2)
    if len(other.shape) == 1:
        return _squeeze(shapes.MATMUL(input, shapes.reshape(other, (other.size, 1))), -1)
    return shapes.MATMUL(input, other)


def _linear(input: Value, weight: Value, bias: Value | None = None, **autocast: Any) -> Value:
    require(weight.domain is GLOBAL, "one weight for all edges", weight.shape)
    product = _matmul(
        input, shapes.TRANSPOSE(weight) if len(weight.shape) == 2 else weight, **autocast
    )
    return product if bias is None else product + _on_edges(bias, len(product.shape), product.dtype)


def _unary(primitive: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda input: primitive(_floating(input))


def _cast_to(dtype: torch.dtype) -> Callable[[Value], Value]:
    return lambda input: cast(input, dtype)


OPS: dict[str, Callable[..., Value]] = {
    "operand": lambda input: input,
    "edge_softmax": softmax,
    "add": _arithmetic(operator.add),
    "sub": _arithmetic(operator.sub),
    "mul": _arithmetic(operator.mul),
    "div": lambda input, other: operator.truediv(*_promoted(input, other, floating=True)),
    "neg": operator.neg,
    "pow": _power,
    "square": lambda input: input * input,
    "abs": ew.ABS,
    "sign": lambda input: where(input > 0, input.like(1), where(input < 0, input.like(-1), 0)),
    "reciprocal": _unary(lambda x: 1 / x),
    "rsqrt": _unary(lambda x: 1 / ew.SQRT(x)),
    **{each.name: _unary(each) for each in (ew.EXP, ew.EXPM1, ew.LOG, ew.LOG1P, ew.SQRT)},
    **{each.name: _unary(each) for each in (ew.SIN, ew.COS, ew.ERF, ew.SIGMOID, ew.TANH)},
    **{name: _compared(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    "eq": _compared(ew.EQ),
    "ne": _compared(lambda a, b: ew.NOT(ew.EQ(a, b))),
    "isnan": lambda input: ew.NOT(ew.EQ(input, input)),
    **{f"logical_{each.name}": _logical(each) for each in (ew.AND, ew.OR, ew.NOT)},
    **{f"bitwise_{each.name}": _logical(each, strict=True) for each in (ew.AND, ew.OR, ew.NOT)},
    "where": _where,
    "masked_fill": lambda input, mask, value: cast(_where(mask, value, input), input.dtype),
    "clamp": _clamp,
    "clamp_min": lambda input, min: _clamp(input, min),
    "clamp_max": lambda input, max: _clamp(input, None, max),
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "relu": lambda input: where(input <= 0, 0, input),
    "relu6": lambda input: _hardtanh(input, 0, 6),
    "leaky_relu": lambda input, negative_slope=0.01: where(
        input > 0, input, input * negative_slope
    ),
    "prelu": _prelu,
    "elu": lambda input, alpha=1.0: _elu(input, alpha),
    "celu": lambda input, alpha=1.0: _elu(input, alpha, 1 / alpha),
    "selu": lambda input: _elu(input, _SELU_ALPHA) * _SELU_SCALE,
    "gelu": _gelu,
    "silu": lambda input: input * ew.SIGMOID(input),
    "mish": lambda input: input * ew.TANH(_softplus(input)),
    "softplus": _softplus,
    "softsign": lambda input: input / (ew.ABS(input) + 1),
    "log_sigmoid": lambda input: -_softplus(-input, threshold=40),
    "hardtanh": _hardtanh,
    "hardsigmoid": lambda input: _hardtanh(input + 3, 0, 6) / 6,
    "hardswish": lambda input: input * _hardtanh(input + 3, 0, 6) / 6,
    "dropout": _dropout,
    "sum": _sum,
    "mean": _mean,
    "vecdot": lambda x, y, *, dim=-1: _sum(OPS["mul"](x, y), dim),
    "norm": _norm,
    "vector_norm": lambda x, ord=2, dim=None, keepdim=False: _norm(x, ord, dim, keepdim),
    "normalize": _normalize,
    "cosine_similarity": _cosine_similarity,
    "layer_norm": _layer_norm,
    "view": _view,
    "expand": _expand,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "flatten": _flatten,
    "getitem": _index,
    "cat": _cat,
    "stack": lambda tensors, dim=0: _cat([_unsqueeze(x, dim) for x in _promoted(*tensors)], dim),
    "matmul": _matmul,
    "linear": _linear,
    "detach": ew.DETACH,
    "clone": lambda input: input,
    "contiguous": lambda input: input,
    "to": cast,
    "ones_like": lambda input: shapes.broadcast(input.like(1), input.shape),
    "zeros_like": lambda input: shapes.broadcast(input.like(0), input.shape),
    **{name: _cast_to(getattr(torch, name)) for name in ("float", "double", "half", "bfloat16")},
    **{name: _cast_to(getattr(torch, name)) for name in ("long", "int", "bool")},
}

ALIASES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "truediv": "div",
    "negative": "neg",
    "absolute": "abs",
    "clip": "clamp",
    "max": "maximum",
    "min": "minimum",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "reshape": "view",
    "concat": "cat",
    "concatenate": "cat",
    "mm": "matmul",
    "bmm": "matmul",
    "logsigmoid": "log_sigmoid",
    "linalg_vecdot": "vecdot",
    "linalg_vector_norm": "vector_norm",
    "linalg_norm": "vector_norm",
}
