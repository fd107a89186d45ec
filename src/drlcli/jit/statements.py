"""What operations are lowered to: loops over elements, and matrix products."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import torch

from drlcli.jit.expressions import (
    FLOATS,
    Expr,
    Operand,
    constant,
    limits,
    load,
    maximum,
    minimum,
)
from drlcli.jit.views import Shape, View

_MOST_TERMS_IN_FLOAT32 = 1024
"""Longer sums are kept in float64, to be as exact as torch's pairwise ones."""


class Fold(NamedTuple):
    combine: Callable[[Expr, Expr], Expr]
    start: Callable[[torch.dtype], float]


FOLDS = {
    "sum": Fold(Expr.__add__, lambda dtype: 0),
    "max": Fold(maximum, lambda dtype: limits(dtype)[0]),
    "min": Fold(minimum, lambda dtype: limits(dtype)[1]),
}


class Assign(NamedTuple):
    """`out = value` at each index of `shape`, to which every view is broadcast."""

    shape: Shape
    out: View
    value: Expr
    fold: str | None = None
    """Combines the values along the dimensions in which `out` is broadcast."""
    offset: Expr | None = None
    """Scatters: each value goes this far past its element of `out`, one at a time and in order."""


class Product(NamedTuple):
    """`out = a @ b`, each [batch, rows, columns]. The columns of `b` are adjacent in memory.

    Factors of int32 hold pairs of bfloat16s, which are neighbours in the sum.
    """

    out: View
    a: View
    b: View
    by_dots: bool = False
    """The terms of each sum are adjacent instead, in both factors, and fill whole vectors."""


class Target(NamedTuple):
    """What the choice of loops depends on in a processor."""

    lanes: int
    """float32s in a vector."""
    dots_bfloat16: bool = False
    """Its quickest product of bfloat16s is AVX-512's, which takes them in pairs."""


class Block:
    """The statements of one operation."""

    def __init__(self, target: Target) -> None:
        self.lanes, self.dots_bfloat16 = target
        self.statements: list[Assign | Product] = []

    def assign(self, out: View, value: Operand) -> View:
        value = value.to(out.dtype) if isinstance(value, Expr) else constant(value, out.dtype)
        if out.numel:
            self.statements.append(Assign(out.shape, out, value))
        return out

    def scatter(self, shape: Shape, out: View, offset: Expr, value: Expr) -> None:
        if math.prod(shape):
            self.statements.append(Assign(shape, out, value.to(out.dtype), offset=offset))

    def reduce(self, fold: str, value: Expr, shape: Shape, dims: Collection[int]) -> Expr:
        """`value`, which has `shape`, folded over `dims`. They remain, with size 1."""
        dtype, terms = value.dtype, math.prod(shape[dim] for dim in dims)
        if fold == "sum" and dtype in FLOATS and terms > _MOST_TERMS_IN_FLOAT32:
            value = value.to(torch.float64)
        kept = tuple(1 if dim in dims else size for dim, size in enumerate(shape))
        out = View.temporary(kept, value.dtype)
        self.statements.append(Assign(shape, out, value, fold if terms > 1 else None))
        return load(out).to(dtype)

    def stored(self, value: Expr, shape: Shape) -> Expr:
        """Worked out once, and not anew in each larger loop that uses it."""
        return load(self.assign(View.temporary(shape, value.dtype), value))
