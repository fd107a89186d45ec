"""The losses that are operations of their own in torch. It composes the rest."""

from collections.abc import Callable

import torch

from drlcli.jit.elementary import exp, log_sigmoid
from drlcli.jit.expressions import (
    FLOATS,
    Expr,
    checked,
    constant,
    gather,
    load,
    maximum,
    minimum,
    value,
    where,
)
from drlcli.jit.rules.arguments import Rules, along, dims_of, kept, require
from drlcli.jit.statements import Block
from drlcli.jit.views import View

_NONE, _MEAN = 0, 1
"""Torch's numbers for `reduction`; the third is the sum."""


def _reduce(block: Block, out: View, loss: Expr, x: View, reduction: int) -> None:
    dims = dims_of(x, None)
    if reduction != _NONE:
        loss, out = block.reduce("sum", loss, x.shape, dims), kept(out, x, dims)
    block.assign(out, loss / x.numel if reduction == _MEAN else loss)


def _loss(of_error: Callable[..., Expr]) -> Callable[..., None]:
    def rule(block: Block, out: View, x: View, target: View, reduction: int, *more: float) -> None:
        require(x.shape == target.shape and x.dtype == target.dtype in FLOATS)
        _reduce(block, out, of_error(load(x) - load(target), *more), x, reduction)

    return rule


def _loss_backward(slope: Callable[..., Expr]) -> Callable[..., None]:
    def rule(block: Block, out: View, grad: View, x: View, target: View, *more: float) -> None:
        require(x.numel and grad.dtype == x.dtype == target.dtype in FLOATS)
        share = 1 / x.numel if more[0] == _MEAN else 1
        block.assign(out, slope(load(x) - load(target), *more[1:]) * share * load(grad))

    return rule


def _huber(error: Expr, delta: float) -> Expr:
    return where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def _huber_slope(error: Expr, delta: float) -> Expr:
    return minimum(maximum(error, -delta), delta)


def _smooth_l1(error: Expr, beta: float) -> Expr:
    require(beta)
    return where(abs(error) < beta, 0.5 * error * error / beta, abs(error) - 0.5 * beta)


def _smooth_l1_slope(error: Expr, beta: float) -> Expr:
    require(beta)
    return _huber_slope(error / beta, 1)


def _binary_cross_entropy_with_logits(
    block: Block,
    out: View,
    x: View,
    target: View,
    weight: View | None,
    positive: View | None,
    reduction: int,
) -> None:
    require(x.shape == target.shape and x.dtype in FLOATS)
    require(all(each.dtype == x.dtype for each in (target, weight, positive) if each))
    emphasis = (load(positive) - 1) * load(target) + 1 if positive else 1
    loss = (1 - load(target)) * load(x) - log_sigmoid(load(x)) * emphasis
    _reduce(block, out, loss * (load(weight) if weight else 1), x, reduction)


def _labels(x: View, target: View, weight: View | None, ignored: int) -> tuple[Expr, Expr, Expr]:
    """For each row of `x`: whether it counts, its class, and that class's weight."""
    require(len(x.shape) == 2 and x.numel and x.dtype in FLOATS and target.dtype == torch.int64)
    given = load(target.unsqueeze(1))
    counts = given.ne(ignored)
    label = checked(where(counts, given, 0), x.shape[1])
    if weight:
        return counts, label, gather(weight.narrow(0, 0, 1), label * weight.strides[0])
    return counts, label, constant(1, x.dtype)


def _nll_loss(
    block: Block,
    outs: list[View],
    x: View,
    target: View,
    weight: View | None,
    reduction: int,
    ignored: int,
) -> None:
    (out, total), (counts, label, share) = outs, _labels(x, target, weight, ignored)
    rows = x.narrow(1, 0, 1)
    loss = where(counts, -gather(rows, label * x.strides[1]) * share, 0)
    if reduction == _NONE:
        block.assign(out.unsqueeze(1), loss)
        block.assign(total, 0)
        return
    summed = block.reduce("sum", loss, rows.shape, [0])
    shares = block.reduce("sum", where(counts, share, 0), rows.shape, [0])
    block.assign(total.expand((1, 1)), shares)
    block.assign(out.expand((1, 1)), summed / shares if reduction == _MEAN else summed)


def _nll_loss_backward(
    block: Block,
    out: View,
    grad: View,
    x: View,
    target: View,
    weight: View | None,
    reduction: int,
    ignored: int,
    total: View,
) -> None:
    counts, label, share = _labels(x, target, weight, ignored)
    slope = load(grad.unsqueeze(1) if reduction == _NONE else grad)
    slope = slope / load(total) if reduction == _MEAN else slope
    block.assign(out, where(counts & along(x.shape, [1]).eq(label), -slope * share, 0))


def _log_sigmoid(block: Block, outs: list[View], x: View) -> None:
    out, for_backward = outs
    block.assign(out, log_sigmoid(value(x)))
    block.assign(for_backward, exp(-abs(value(x))))


RULES: Rules = {
    "mse_loss": _loss(lambda error: error * error),
    "mse_loss_backward": _loss_backward(lambda error: 2 * error),
    "huber_loss": _loss(_huber),
    "huber_loss_backward": _loss_backward(_huber_slope),
    "smooth_l1_loss": _loss(_smooth_l1),
    "smooth_l1_loss_backward": _loss_backward(_smooth_l1_slope),
    "binary_cross_entropy_with_logits": _binary_cross_entropy_with_logits,
    "nll_loss_forward": _nll_loss,
    "nll_loss_backward": _nll_loss_backward,
    "log_sigmoid_forward": _log_sigmoid,
}
