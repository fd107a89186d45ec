"""Lowering the operations that are not pointwise: copies, reductions, indexing, normalisation.

A rule takes a block, the operation's result, and then its arguments in order.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from drlcli.jit import products
from drlcli.jit.elementary import exp, log
from drlcli.jit.expressions import (
    FLOATS,
    INTEGERS,
    Expr,
    Operand,
    Unsupported,
    checked,
    computed_as,
    constant,
    gather,
    load,
    maximum,
    minimum,
    position,
    sqrt,
    value,
    where,
)
from drlcli.jit.statements import Block
from drlcli.jit.views import Shape, View

type Dims = Sequence[int] | int | None


def _require(condition: object) -> None:
    if not condition:
        raise Unsupported


def _dims(x: View, dims: Dims) -> list[int]:
    """None, or an empty list, means all."""
    _require(x.numel)
    if dims is None or dims == [] or not x.shape:
        return list(range(len(x.shape)))
    return sorted(dim % len(x.shape) for dim in ([dims] if isinstance(dims, int) else dims))


def _kept(out: View, x: View, dims: list[int]) -> View:
    """The result of a reduction, as with keepdim=True."""
    if len(out.shape) < len(x.shape):
        for dim in dims:
            out = out.unsqueeze(dim)
    return out


def _count(x: View, dims: list[int]) -> int:
    return math.prod(x.shape[dim] for dim in dims)


def _along(shape: Shape, dims: list[int]) -> Expr:
    """Each element's index in `dims`, as if they were flattened."""
    sizes = tuple(size if dim in dims else 1 for dim, size in enumerate(shape))
    return position(View.temporary(sizes, torch.int64))


def _number_or_load(source: View | float) -> Operand:
    return load(source) if isinstance(source, View) else source


# Making and copying


def _filled(number: float) -> Callable[..., object]:
    return lambda block, out, *_: block.assign(out, number)


def _copy(block: Block, out: View, x: View, *_: Any) -> None:
    block.assign(out, load(x))


def _arange(block: Block, out: View, *arguments: Any) -> None:
    numbers = arguments[:-4]  # then come the dtype, the layout, the device and pin_memory
    start, _, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    _require(isinstance(start, int) and isinstance(step, int))
    block.assign(out, _along(out.shape, [0]) * step + start)


def _cat(block: Block, out: View, parts: list[View], dim: int) -> None:
    start = 0
    for part in parts:
        if part.numel:
            block.assign(out.narrow(dim, start, part.shape[dim]), load(part))
            start += part.shape[dim]


def _stack(block: Block, out: View, parts: list[View], dim: int) -> None:
    for index, part in enumerate(parts):
        block.assign(out.select(dim % len(out.shape), index), load(part))


def _slice_backward(
    block: Block, out: View, grad: View, _: Any, dim: int, start: int, end: int, step: int
) -> None:
    chosen = range(out.shape[dim])[start:end:step]
    block.assign(out, 0)
    block.assign(out.narrow(dim, chosen.start, len(chosen), step), load(grad))


def _select_backward(block: Block, out: View, grad: View, _: Any, dim: int, index: int) -> None:
    block.assign(out, 0)
    block.assign(out.select(dim % len(out.shape), index % out.shape[dim]), load(grad))


# Reductions


def _reduction(fold: str, mean: bool = False) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: Dims | torch.dtype = None, *_: Any) -> None:
        dims = _dims(x, None if isinstance(dim, torch.dtype) else dim)
        terms = load(x).to(out.dtype).to(computed_as(out.dtype))
        total = block.reduce(fold, terms, x.shape, dims)
        block.assign(_kept(out, x, dims), total / _count(x, dims) if mean else total)

    return rule


def _truth(fold: str) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: Dims = None, *_: Any) -> None:
        _require(dim != [])
        dims = _dims(x, dim)
        block.assign(_kept(out, x, dims), block.reduce(fold, value(x).ne(0), x.shape, dims))

    return rule


def _extreme(fold: str) -> Callable[..., None]:
    """max or argmax, or both. The index is the first of equals, and NaN beats all."""

    def rule(block: Block, outs: list[View | None], x: View, dim: Dims = None, *_: Any) -> None:
        (values, indices), dims = outs, _dims(x, dim)
        best = block.reduce(fold, value(x), x.shape, dims)
        if values:
            block.assign(_kept(values, x, dims), best)
        if indices:
            found = where(value(x).eq(best) | value(x).isnan(), _along(x.shape, dims), x.numel)
            block.assign(_kept(indices, x, dims), block.reduce("min", found, x.shape, dims))

    return rule


def _arg(fold: str) -> Callable[..., None]:
    return lambda block, out, *arguments: _extreme(fold)(block, [None, out], *arguments)


def _vector_norm(block: Block, out: View, x: View, order: float, dim: Dims, *_: Any) -> None:
    _require(order == 2 and out.dtype == x.dtype)
    dims = _dims(x, dim)
    norm = abs(value(x))  # as in torch, one element's cannot overflow
    if _count(x, dims) > 1:
        norm = sqrt(block.reduce("sum", value(x) * value(x), x.shape, dims))
    block.assign(_kept(out, x, dims), norm)


# Normalisation


def _softmax(logarithm: bool) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: int, _: bool) -> None:
        dims = _dims(x, dim)
        shifted = value(x) - block.reduce("max", value(x), x.shape, dims)
        if logarithm:
            total = block.reduce("sum", exp(shifted), x.shape, dims)
            block.assign(out, shifted - block.stored(log(total), _kept_shape(x, dims)))
        else:
            weights = block.stored(exp(shifted), x.shape)
            block.assign(out, weights / block.reduce("sum", weights, x.shape, dims))

    return rule


def _kept_shape(x: View, dims: list[int]) -> Shape:
    return tuple(1 if dim in dims else size for dim, size in enumerate(x.shape))


def _softmax_backward(block: Block, out: View, grad: View, y: View, dim: int, _: Any) -> None:
    total = block.reduce("sum", value(grad) * value(y), y.shape, _dims(y, dim))
    block.assign(out, value(y) * (value(grad) - total))


def _log_softmax_backward(block: Block, out: View, grad: View, y: View, dim: int, _: Any) -> None:
    total = block.reduce("sum", value(grad), y.shape, _dims(y, dim))
    block.assign(out, value(grad) - exp(value(y)) * total)


def _layer_norm(
    block: Block,
    outs: list[View],
    x: View,
    shape: list[int],
    weight: View | None,
    bias: View | None,
    epsilon: float,
) -> None:
    (out, mean, scale), dims = outs, _dims(x, range(-len(shape), 0))
    _require(x.dtype != torch.bfloat16)
    block.assign(mean, block.reduce("sum", value(x), x.shape, dims) / _count(x, dims))
    centred = value(x) - value(mean)
    variance = block.reduce("sum", centred * centred, x.shape, dims) / _count(x, dims)
    block.assign(scale, 1 / sqrt(variance + epsilon))
    y = centred * value(scale) * (value(weight) if weight else 1)
    block.assign(out, y + value(bias) if bias else y)


def _layer_norm_backward(
    block: Block,
    outs: list[View | None],
    grad: View,
    x: View,
    shape: list[int],
    mean: View,
    scale: View,
    weight: View | None,
    *_: Any,
) -> None:
    (of_x, of_weight, of_bias), dims = outs, _dims(x, range(-len(shape), 0))
    _require(x.dtype != torch.bfloat16)
    batch = list(range(dims[0]))
    normal = (value(x) - value(mean)) * value(scale)
    if of_x:
        slope = value(grad) * (value(weight) if weight else 1)
        level = block.reduce("sum", slope, x.shape, dims)
        tilt = block.reduce("sum", slope * normal, x.shape, dims)
        block.assign(of_x, value(scale) * (slope - (level + normal * tilt) * (1 / _count(x, dims))))
    for out, terms in (of_weight, value(grad) * normal), (of_bias, value(grad)):
        if out:
            block.assign(_kept(out, x, batch), block.reduce("sum", terms, x.shape, batch))


# Losses

_NONE, _MEAN = 0, 1
"""Torch's numbers for `reduction`; the third is the sum."""


def _loss(of_error: Callable[..., Expr]) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, target: View, reduction: int, *more: float) -> None:
        _require(x.shape == target.shape and x.dtype == target.dtype in FLOATS)
        loss, dims = of_error(load(x) - load(target), *more), _dims(x, None)
        if reduction != _NONE:
            loss, out = block.reduce("sum", loss, x.shape, dims), _kept(out, x, dims)
        block.assign(out, loss / x.numel if reduction == _MEAN else loss)

    return rule


def _loss_backward(slope: Callable[..., Expr]) -> Callable[..., None]:
    def rule(block: Block, out: View, grad: View, x: View, target: View, *more: float) -> None:
        _require(x.numel and grad.dtype == x.dtype == target.dtype in FLOATS)
        share = 1 / x.numel if more[0] == _MEAN else 1
        block.assign(out, slope(load(x) - load(target), *more[1:]) * share * load(grad))

    return rule


def _huber(error: Expr, delta: float) -> Expr:
    return where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def _huber_slope(error: Expr, delta: float) -> Expr:
    return minimum(maximum(error, -delta), delta)


# Indexing


def _indexed(x: View, dim: int, index: View) -> tuple[View, Expr]:
    """`x` where its index in `dim` is 0, and how far past that `index` points."""
    _require(x.shape and x.numel and len(index.shape) == len(x.shape))
    return x.narrow(dim, 0, 1), checked(load(index), x.shape[dim]) * x.strides[dim]


def _within(x: View, shape: Shape) -> View:
    """`gather` and `scatter` take an index that is smaller than `x`."""
    _require(len(shape) == len(x.shape))
    return x.with_dims((min(own, size), s) for (own, s), size in zip(x.dims, shape, strict=True))


def _in_dim(index: View, dim: int, x: View) -> View:
    """A vector of indices, laid along one of the dimensions of `x`."""
    _require(x.shape and len(index.shape) == 1)
    rank = len(x.shape)
    return index.with_dims(index.dims[0] if d == dim % rank else (1, 0) for d in range(rank))


def _gather(block: Block, out: View, x: View, dim: int, index: View, _: bool) -> None:
    first, offset = _indexed(x, dim, index)
    block.assign(out, gather(_within(first, index.shape), offset))


def _index_select(block: Block, out: View, x: View, dim: int, index: View) -> None:
    block.assign(out, gather(*_indexed(x, dim, _in_dim(index, dim, x))))


def _index(block: Block, out: View, x: View, indices: list[View | None]) -> None:
    """x[i], x[i, j] and so on, which count negative indices from the end."""
    _require(x.numel and all(index and index.dtype in INTEGERS for index in indices))
    rest = x.dims[len(indices) :]
    offset = constant(0, torch.int64)
    for index, (size, stride) in zip(filter(None, indices), x.dims, strict=False):
        at = load(index.with_dims(index.dims + [(1, 0)] * len(rest))).to(torch.int64)
        offset += checked(where(at < 0, at + size, at), size) * stride
    block.assign(out, gather(x.with_dims(rest), offset))


def _embedding(block: Block, out: View, weight: View, index: View, *_: Any) -> None:
    _require(weight.numel and len(weight.shape) == 2)
    row = checked(load(index.unsqueeze(len(index.shape))), weight.shape[0])
    block.assign(out, gather(weight.select(0, 0), row * weight.strides[0]))


def _scatter(add: bool) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: int, index: View, source: Any) -> None:
        _require(x.dtype != torch.bfloat16)
        first, offset = _indexed(out, dim, index)
        first = _within(first, index.shape)
        source = _within(source, index.shape) if isinstance(source, View) else source
        given = constant(_number_or_load(source), out.dtype)
        block.assign(out, load(x))
        block.scatter(index.shape, first, offset, gather(first, offset) + given if add else given)

    return rule


def _index_add(
    block: Block, out: View, x: View, dim: int, index: View, source: View, alpha: float
) -> None:
    _require(x.dtype != torch.bfloat16 and len(source.shape) == len(x.shape))
    first, offset = _indexed(out, dim, _in_dim(index, dim, x))
    block.assign(out, load(x))
    block.scatter(source.shape, first, offset, gather(first, offset) + load(source) * alpha)


RULES: dict[str, Callable[..., object]] = {
    **dict.fromkeys(
        ["empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"], lambda *_: None
    ),
    **dict.fromkeys(["zero", "zeros", "zeros_like", "new_zeros"], _filled(0)),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], _filled(1)),
    **dict.fromkeys(
        ["full", "full_like", "fill", "copy"],
        lambda block, out, _, source, *rest: block.assign(out, _number_or_load(source)),
    ),
    "new_full": lambda block, out, _, size, number, *rest: block.assign(out, number),
    "scalar_tensor": lambda block, out, number, *_: block.assign(out, number),
    "arange": _arange,
    "clone": _copy,
    "_to_copy": _copy,
    "cat": _cat,
    "stack": _stack,
    "slice_backward": _slice_backward,
    "select_backward": _select_backward,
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
    "_softmax": _softmax(logarithm=False),
    "_log_softmax": _softmax(logarithm=True),
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "mse_loss": _loss(lambda error: error * error),
    "mse_loss_backward": _loss_backward(lambda error: 2 * error),
    "huber_loss": _loss(_huber),
    "huber_loss_backward": _loss_backward(_huber_slope),
    "gather": _gather,
    "index_select": _index_select,
    "index": _index,
    "embedding": _embedding,
    "scatter.src": _scatter(add=False),
    "scatter.value": _scatter(add=False),
    "scatter_add": _scatter(add=True),
    "index_add": _index_add,
    "mm.default": products.multiply,
    "bmm.default": products.multiply,
    "addmm.default": products.multiply_and_add,
    "baddbmm.default": products.multiply_and_add,
}
"""By the operation's name, or by its name and overload."""
