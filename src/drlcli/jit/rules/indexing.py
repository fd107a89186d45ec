"""Gathers and scatters. Every index is checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from drlcli.jit.expressions import FLOATS, Expr, checked, constant, gather, load, where
from drlcli.jit.rules.arguments import Rules, number_or_load, require
from drlcli.jit.statements import Block
from drlcli.jit.views import Shape, View

_INDICES = torch.int64, torch.int32
"""Torch takes an index of uint8 for a mask."""


def _indexed(x: View, dim: int, index: View) -> tuple[View, Expr]:
    """`x` where its index in `dim` is 0, and how far past that `index` points."""
    require(x.shape and x.numel and len(index.shape) == len(x.shape))
    return x.narrow(dim, 0, 1), checked(load(index), x.shape[dim]) * x.strides[dim]


def _within(x: View, shape: Shape) -> View:
    """`gather` and `scatter` take an index that is smaller than `x`."""
    require(len(shape) == len(x.shape))
    return x.with_dims((min(own, size), s) for (own, s), size in zip(x.dims, shape, strict=True))


def _in_dim(index: View, dim: int, x: View) -> View:
    """A vector of indices, laid along one of the dimensions of `x`."""
    require(x.shape and len(index.shape) == 1)
    rank = len(x.shape)
    return index.with_dims(index.dims[0] if d == dim % rank else (1, 0) for d in range(rank))


def _gather(block: Block, out: View, x: View, dim: int, index: View, _: bool) -> None:
    first, offset = _indexed(x, dim, index)
    block.assign(out, gather(_within(first, index.shape), offset))


def _index_select(block: Block, out: View, x: View, dim: int, index: View) -> None:
    block.assign(out, gather(*_indexed(x, dim, _in_dim(index, dim, x))))


def _picked(x: View, indices: list[View | None]) -> tuple[View, Expr]:
    """For x[i], x[i, j], x[:, i] and so on, which count negative indices from the end.

    `x` where the indices are 0, in the result's shape, and how far past that they point.
    """
    sliced = next(at for at, index in enumerate(indices) if index)
    given = [index for index in indices[sliced:] if index and index.dtype in _INDICES]
    require(x.numel and sliced + len(given) == len(indices))
    before, after = x.dims[:sliced], x.dims[len(indices) :]
    offset = constant(0, torch.int64)
    for index, (size, stride) in zip(given, x.dims[sliced:], strict=False):
        at = load(index.with_dims(index.dims + [(1, 0)] * len(after))).to(torch.int64)
        offset += checked(where(at < 0, at + size, at), size) * stride
    picks = np.broadcast_shapes(*(index.shape for index in given))
    return x.with_dims([*before, *((size, 0) for size in picks), *after]), offset


def _index(block: Block, out: View, x: View, indices: list[View | None]) -> None:
    block.assign(out, gather(*_picked(x, indices)))


def _index_put(
    block: Block, out: View, x: View, indices: list[View | None], source: View, add: bool
) -> None:
    first, offset = _picked(out, indices)
    require(x.dtype == source.dtype != torch.bfloat16 and len(source.shape) <= len(first.shape))
    block.assign(out, load(x))
    given = load(source)
    block.scatter(first.shape, first, offset, gather(first, offset) + given if add else given)


def _embedding(block: Block, out: View, weight: View, index: View, *_: Any) -> None:
    require(weight.numel and len(weight.shape) == 2)
    row = checked(load(index.unsqueeze(len(index.shape))), weight.shape[0])
    block.assign(out, gather(weight.select(0, 0), row * weight.strides[0]))


def _embedding_backward(
    block: Block, out: View, grad: View, index: View, rows: int, padding: int, by_frequency: bool
) -> None:
    require(out.numel and out.dtype in FLOATS and not by_frequency)
    row = checked(load(index.unsqueeze(len(index.shape))), rows)
    first, offset = out.select(0, 0), row * out.strides[0]
    block.assign(out, 0)
    total = gather(first, offset) + where(row.eq(padding), 0, load(grad))
    block.scatter(grad.shape, first, offset, total)


def _scatter(add: bool) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: int, index: View, source: Any) -> None:
        require(x.dtype != torch.bfloat16)
        first, offset = _indexed(out, dim, index)
        first = _within(first, index.shape)
        source = _within(source, index.shape) if isinstance(source, View) else source
        given = constant(number_or_load(source), out.dtype)
        block.assign(out, load(x))
        block.scatter(index.shape, first, offset, gather(first, offset) + given if add else given)

    return rule


def _index_add(
    block: Block, out: View, x: View, dim: int, index: View, source: View, alpha: float
) -> None:
    require(x.dtype != torch.bfloat16 and len(source.shape) == len(x.shape))
    first, offset = _indexed(out, dim, _in_dim(index, dim, x))
    block.assign(out, load(x))
    block.scatter(source.shape, first, offset, gather(first, offset) + load(source) * alpha)


RULES: Rules = {
    "gather": _gather,
    "index_select": _index_select,
    "index": _index,
    "embedding": _embedding,
    "scatter.src": _scatter(add=False),
    "scatter.value": _scatter(add=False),
    "scatter_add": _scatter(add=True),
    "index_add": _index_add,
    "index_put": _index_put,
    "embedding_dense_backward": _embedding_backward,
}
