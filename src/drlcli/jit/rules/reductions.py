"""Sums, extremes and moments along dimensions."""

import math
from collections.abc import Callable
from typing import Any

import torch

from drlcli.jit.elementary import exp, log
from drlcli.jit.expressions import (
    BAD_ARGUMENT,
    FAILURES,
    FLOATS,
    computed_as,
    ensured,
    load,
    sqrt,
    value,
    where,
)
from drlcli.jit.rules.arguments import (
    Dims,
    Rules,
    along,
    count,
    dims_of,
    kept,
    kept_shape,
    require,
)
from drlcli.jit.statements import Block
from drlcli.jit.views import View

_LONGEST_RUNNING_SUM = 64
"""Each element of one is summed anew, so torch is quicker for longer ones."""


def _reduction(fold: str, mean: bool = False) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: Dims | torch.dtype = None, *_: Any) -> None:
        dims = dims_of(x, None if isinstance(dim, torch.dtype) else dim)
        terms = load(x).to(out.dtype).to(computed_as(out.dtype))
        total = block.reduce(fold, terms, x.shape, dims)
        block.assign(kept(out, x, dims), total / count(x, dims) if mean else total)

    return rule


def _truth(fold: str) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: Dims = None, *_: Any) -> None:
        require(dim != [])
        dims = dims_of(x, dim)
        block.assign(kept(out, x, dims), block.reduce(fold, value(x).ne(0), x.shape, dims))

    return rule


def _extreme(fold: str) -> Callable[..., None]:
    """max or argmax, or both. The index is the first of equals, and NaN beats all."""

    def rule(block: Block, outs: list[View | None], x: View, dim: Dims = None, *_: Any) -> None:
        (values, indices), dims = outs, dims_of(x, dim)
        best = block.reduce(fold, value(x), x.shape, dims)
        if values:
            block.assign(kept(values, x, dims), best)
        if indices:
            found = where(value(x).eq(best) | value(x).isnan(), along(x.shape, dims), x.numel)
            block.assign(kept(indices, x, dims), block.reduce("min", found, x.shape, dims))

    return rule


def _arg(fold: str) -> Callable[..., None]:
    return lambda block, out, *arguments: _extreme(fold)(block, [None, out], *arguments)


def _vector_norm(block: Block, out: View, x: View, order: float, dim: Dims, *_: Any) -> None:
    require(order in (1, 2) and out.dtype == x.dtype)
    dims = dims_of(x, dim)
    norm = abs(value(x))  # as in torch, one element's cannot overflow
    if order == 1:
        norm = block.reduce("sum", norm, x.shape, dims)
    elif count(x, dims) > 1:
        norm = sqrt(block.reduce("sum", value(x) * value(x), x.shape, dims))
    block.assign(kept(out, x, dims), norm)


def _moments(root: bool) -> Callable[..., None]:
    """The variance or its root, and perhaps the mean. As in torch, they are summed in float64."""

    def rule(
        block: Block, outs: Any, x: View, dim: Dims, correction: float | None, _: bool
    ) -> None:
        spread, *means = [outs] if isinstance(outs, View) else outs
        dims, wide = dims_of(x, dim), load(x).to(torch.float64)
        freedom = count(x, dims) - (1 if correction is None else correction)
        require(freedom > 0)  # torch warns
        mean = block.reduce("sum", wide, x.shape, dims) / count(x, dims)
        centred = wide - block.stored(mean, kept_shape(x, dims))
        variance = block.reduce("sum", centred * centred, x.shape, dims) / freedom
        block.assign(kept(spread, x, dims), sqrt(variance) if root else variance)
        for out in means:
            block.assign(kept(out, x, dims), mean)

    return rule


def _logsumexp(block: Block, out: View, x: View, dim: Dims, _: bool) -> None:
    require(x.dtype in FLOATS)
    dims = dims_of(x, dim)
    largest = block.reduce("max", load(x), x.shape, dims)
    shift = where(abs(largest).eq(math.inf), 0, largest)
    total = block.reduce("sum", exp(load(x) - shift), x.shape, dims)
    block.assign(kept(out, x, dims), log(total) + shift)


def _cumsum(block: Block, out: View, x: View, dim: int, _: Any) -> None:
    require(x.shape and x.numel and x.shape[dim] <= _LONGEST_RUNNING_SUM)
    dim, last = dim % len(x.shape), len(x.shape)
    shape = *x.shape, x.shape[dim]
    terms = x.with_dims([*x.narrow(dim, 0, 1).dims, x.dims[dim]])
    term = load(terms).to(out.dtype).to(computed_as(out.dtype))
    so_far = where(along(shape, [last]) <= along(shape, [dim]), term, 0)
    block.assign(out.unsqueeze(last), block.reduce("sum", so_far, shape, [last]))


def _assert(block: Block, _: None, condition: View, message: str) -> None:
    require(message == FAILURES[BAD_ARGUMENT][1])
    block.assign(View.of(torch.zeros(())).expand(condition.shape), ensured(load(condition)))


RULES: Rules = {
    "_assert_async.msg": _assert,
    "sum": _reduction("sum"),
    "mean": _reduction("sum", mean=True),
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max.default": _reduction("max"),
    "min.default": _reduction("min"),
    "max.dim": _extreme("max"),
    "min.dim": _extreme("min"),
    "argmax": _arg("max"),
    "argmin": _arg("min"),
    "any": _truth("max"),
    "all": _truth("min"),
    "_is_all_true": _truth("min"),
    "linalg_vector_norm": _vector_norm,
    "var.correction": _moments(root=False),
    "var_mean.correction": _moments(root=False),
    "std.correction": _moments(root=True),
    "std_mean.correction": _moments(root=True),
    "logsumexp": _logsumexp,
    "cumsum": _cumsum,
}
