"""The equations of a GRU and an LSTM, laid out as torch's are, and their gradients through time.

`x` is the input's share of the gates. `goes_on` is 0 at an episode's first step, and otherwise 1.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from drlcli.jit.scanning import Step, Tensors, scan


def _gru(state: Tensors, inputs: Tensors, weights: Tensors) -> Tensors:
    (x, goes_on), (weight, bias) = inputs, weights
    h = state[0] * goes_on
    (x_r, x_z, x_n), (h_r, h_z, h_n) = x.chunk(3, 1), torch.addmm(bias, h, weight).chunk(3, 1)
    r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
    n = torch.tanh(x_n + r * h_n)
    return n + z * (h - n), h, r, z, n, h_n


def _gru_backward(later: Tensors, inputs: Tensors, weights: Tensors) -> Tensors:
    d_output, goes_on, h, r, z, n, h_n = inputs
    d_h = later[0] + d_output
    d_n = d_h * (1 - z) * (1 - n * n)
    d_z = d_h * (h - n) * z * (1 - z)
    d_r = d_n * h_n * r * (1 - r)
    d_x, d_hidden = torch.cat([d_r, d_z, d_n], 1), torch.cat([d_r, d_z, d_n * r], 1)
    return (d_h * z + d_hidden @ weights[0]) * goes_on, d_x, d_hidden


def _lstm(state: Tensors, inputs: Tensors, weights: Tensors) -> Tensors:
    (x, goes_on), (weight, bias) = inputs, weights
    h, c = (each * goes_on for each in state)
    i, f, g, o = (x + torch.addmm(bias, h, weight)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    next_c = f * c + i * g
    squashed = next_c.tanh()
    return o * squashed, next_c, h, c, i, f, g, o, squashed


def _lstm_backward(later: Tensors, inputs: Tensors, weights: Tensors) -> Tensors:
    d_output, goes_on, _, c, i, f, g, o, squashed = inputs
    d_h = later[0] + d_output
    d_c = later[1] + d_h * o * (1 - squashed * squashed)
    d_i, d_f, d_g = d_c * g * i * (1 - i), d_c * c * f * (1 - f), d_c * i * (1 - g * g)
    d_gates = torch.cat([d_i, d_f, d_g, d_h * squashed * o * (1 - o)], 1)
    earlier_c = d_c * f * goes_on
    return d_gates @ weights[0] * goes_on, earlier_c, d_gates


class Cell(NamedTuple):
    gates: int
    states: int
    """The first is the output, h."""
    keep_gate: int
    """The gate that holds on to the state as it nears 1."""
    forward: Step
    """Gives the next state; then what `backward` reads, beginning with the h that it took."""
    backward: Step
    """Gives the gradient of the state before; then of x, and last of the state's share."""


CELLS = {"gru": Cell(3, 1, 1, _gru, _gru_backward), "lstm": Cell(4, 2, 1, _lstm, _lstm_backward)}


def unroll(
    cell: Cell, state: Tensors, x: Tensor, goes_on: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """h at each step: [time, batch, size]. The first state counts as a constant."""
    h: Tensor = _Unroll.apply(cell, state, x, goes_on, weight, bias)
    return h


class _Unroll(torch.autograd.Function):
    """Autograd would record each step apart, and take a small product for the weights at each."""

    @staticmethod
    def forward(
        ctx: Any,
        cell: Cell,
        state: Tensors,
        x: Tensor,
        goes_on: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        results = scan(cell.forward, state, (x, goes_on), (weight, bias))
        ctx.cell = cell
        ctx.save_for_backward(weight, goes_on, *results[cell.states :])
        return results[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        cell, (weight, goes_on, h, *rest) = ctx.cell, ctx.saved_tensors
        zeros, inputs = [torch.zeros_like(h[0])] * cell.states, (d_output, goes_on, h, *rest)
        results = scan(cell.backward, zeros, inputs, (weight.T.contiguous(),), reverse=True)
        d_x, d_hidden = results[cell.states], results[-1].flatten(0, 1)
        return None, None, d_x, None, h.flatten(0, 1).T @ d_hidden, d_hidden.sum(0)
