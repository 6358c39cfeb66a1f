"""A linear layer with a weight for each type: one matrix product a type, never one a row."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from dglsampler.function.tracing._tracer import autocast_dtype
from dglsampler.graph._ids import check_range
from dglsampler.nn._inputs import check_choice


class TypedLinear(nn.Module):
    """Row i is multiplied by the weight of type `x_type[i]`, as in `dgl.nn.TypedLinear`.

    The regularizer "basis" mixes `num_bases` shared matrices; "bdd" is block diagonal.
    """

    def __init__(
        self,
        in_size: int,
        out_size: int,
        num_types: int,
        regularizer: str | None = None,
        num_bases: int | None = None,
    ) -> None:
        super().__init__()
        check_choice("regularizer", regularizer, (None, "basis", "bdd"))
        if regularizer is not None and not num_bases:
            raise ValueError(f"Expected num_bases for {regularizer!r}, got {num_bases}.")
        self.in_size, self.out_size, self.num_types = in_size, out_size, num_types
        self.regularizer = regularizer
        self._blocks = num_bases if num_bases and regularizer == "bdd" else 1
        if in_size % self._blocks or out_size % self._blocks:
            raise ValueError(
                f"Expected sizes that num_bases={num_bases} divides, got {in_size} and {out_size}."
            )
        if regularizer == "bdd":
            self.W = nn.Parameter(torch.empty(num_types, in_size * out_size // self._blocks))
        elif regularizer == "basis" and num_bases:
            self.W = nn.Parameter(torch.empty(num_bases, in_size, out_size))
            self.coeff = nn.Parameter(torch.empty(num_types, num_bases))
        else:
            self.W = nn.Parameter(torch.empty(num_types, in_size, out_size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_size // self._blocks)
        nn.init.uniform_(self.W, -bound, bound)
        if self.regularizer == "basis":
            nn.init.xavier_uniform_(self.coeff, gain=nn.init.calculate_gain("relu"))

    def get_weight(self) -> Tensor:
        return torch.tensordot(self.coeff, self.W, 1) if self.regularizer == "basis" else self.W

    def forward(self, x: Tensor, x_type: Tensor, sorted_by_type: bool = False) -> Tensor:
        """`sorted_by_type` is accepted and not needed: sorted types are noticed."""
        blocks = self._blocks
        weight = self.get_weight().view(self.num_types, blocks, self.in_size // blocks, -1)
        return typed_product(x, weight, x_type)


def typed_product(x: Tensor, weight: Tensor, types: Tensor) -> Tensor:
    """Rows (n, blocks * in) times block-diagonal weights (types, blocks, in, out)."""
    width = weight.shape[1] * weight.shape[2]
    if x.dim() != 2 or x.shape[1] != width or types.shape != x.shape[:1]:
        raise ValueError(
            f"Expected rows of {width} features and a type for each, got shapes "
            f"{tuple(x.shape)} and {tuple(types.shape)}."
        )
    dtype = autocast_dtype(x.device)
    if dtype is not None and x.dtype != torch.float64:
        x, weight = x.to(dtype), weight.to(dtype)
    return _product(x, weight, types)


def _by_type(types: Tensor, num_types: int) -> tuple[Tensor | None, list[int]]:
    """The order that sorts the rows, None if they are sorted, and the count of each type."""
    check_range(types, num_types, "type")
    order = None if bool((types.diff() >= 0).all()) else torch.argsort(types, stable=True)
    return order, torch.bincount(types, minlength=num_types).tolist()


def _segments(x: Tensor, order: Tensor | None, counts: list[int], blocks: int) -> Iterator[Tensor]:
    """Each type's rows, as (blocks, rows, features)."""
    rows = x if order is None else x.index_select(0, order)
    return iter(rows.unflatten(1, (blocks, -1)).transpose(0, 1).split(counts, 1))


# Operators, so that torch.compile does not meet the loops over counts that only the data knows.
@torch.library.custom_op("dglsampler::typed_product", mutates_args=())
def _product(x: Tensor, weight: Tensor, types: Tensor) -> Tensor:
    num_types, blocks, _, size = weight.shape
    order, counts = _by_type(types, num_types)
    out = x.new_empty(len(x), blocks * size)
    parts = zip(_segments(x, order, counts, blocks), weight, _segments(out, None, counts, blocks))
    for rows, matrices, target in parts:
        if rows.shape[1]:
            target.copy_(torch.bmm(rows, matrices))
    return out if order is None else torch.empty_like(out).index_copy_(0, order, out)


@torch.library.custom_op("dglsampler::typed_outer", mutates_args=())
def _outer(x: Tensor, y: Tensor, types: Tensor, num_types: int, blocks: int) -> Tensor:
    order, counts = _by_type(types, num_types)
    pairs = zip(_segments(x, order, counts, blocks), _segments(y, order, counts, blocks))
    return torch.stack([torch.bmm(left.mT, right) for left, right in pairs])


@_product.register_fake
def _(x: Tensor, weight: Tensor, types: Tensor) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[1] * weight.shape[3])


@_outer.register_fake
def _(x: Tensor, y: Tensor, types: Tensor, num_types: int, blocks: int) -> Tensor:
    return x.new_empty(num_types, blocks, x.shape[1] // blocks, y.shape[1] // blocks)


def _save_three(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _product_backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, types = ctx.saved_tensors
    for_x, for_weight, _ = ctx.needs_input_grad
    return (
        _product(g, weight.mT, types) if for_x else None,
        _outer(x, g, types, *weight.shape[:2]) if for_weight else None,
        None,
    )


def _outer_backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
    x, y, types = ctx.saved_tensors
    return _product(y, g.mT, types), _product(x, g, types), None, None, None


_product.register_autograd(_product_backward, setup_context=_save_three)
_outer.register_autograd(_outer_backward, setup_context=_save_three)
