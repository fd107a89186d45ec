"""Softmax and layer normalisation."""

from collections.abc import Callable
from typing import Any

import torch

from drlcli.jit.elementary import exp, log
from drlcli.jit.expressions import sqrt, value
from drlcli.jit.rules.arguments import Rules, count, dims_of, kept, kept_shape, require
from drlcli.jit.statements import Block
from drlcli.jit.views import View


def _softmax(logarithm: bool) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, dim: int, _: bool) -> None:
        dims = dims_of(x, dim)
        shifted = value(x) - block.reduce("max", value(x), x.shape, dims)
        if logarithm:
            total = block.reduce("sum", exp(shifted), x.shape, dims)
            block.assign(out, shifted - block.stored(log(total), kept_shape(x, dims)))
        else:
            weights = block.stored(exp(shifted), x.shape)
            block.assign(out, weights / block.reduce("sum", weights, x.shape, dims))

    return rule


def _softmax_backward(block: Block, out: View, grad: View, y: View, dim: int, _: Any) -> None:
    total = block.reduce("sum", value(grad) * value(y), y.shape, dims_of(y, dim))
    block.assign(out, value(y) * (value(grad) - total))


def _log_softmax_backward(block: Block, out: View, grad: View, y: View, dim: int, _: Any) -> None:
    total = block.reduce("sum", value(grad), y.shape, dims_of(y, dim))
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
    (out, mean, scale), dims = outs, dims_of(x, range(-len(shape), 0))
    require(x.dtype != torch.bfloat16)
    block.assign(mean, block.reduce("sum", value(x), x.shape, dims) / count(x, dims))
    centred = value(x) - value(mean)
    variance = block.reduce("sum", centred * centred, x.shape, dims) / count(x, dims)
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
    (of_x, of_weight, of_bias), dims = outs, dims_of(x, range(-len(shape), 0))
    require(x.dtype != torch.bfloat16)
    batch = list(range(dims[0]))
    normal = (value(x) - value(mean)) * value(scale)
    if of_x:
        slope = value(grad) * (value(weight) if weight else 1)
        level = block.reduce("sum", slope, x.shape, dims)
        tilt = block.reduce("sum", slope * normal, x.shape, dims)
        block.assign(of_x, value(scale) * (slope - (level + normal * tilt) * (1 / count(x, dims))))
    for out, terms in (of_weight, value(grad) * normal), (of_bias, value(grad)):
        if out:
            block.assign(kept(out, x, batch), block.reduce("sum", terms, x.shape, batch))


RULES: Rules = {
    "_softmax": _softmax(logarithm=False),
    "_log_softmax": _softmax(logarithm=True),
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
}
