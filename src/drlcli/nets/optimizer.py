"""Gradient steps, written as tensor operations so that they compile with the loss."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from drlcli.base import ranks
from drlcli.base.errors import UserError

type Method = Literal["adam", "muon", "rmsprop", "sgd"]

_ADAM_DECAYS = (0.9, 0.999)
_RMSPROP_DECAY = 0.99
_EPSILON = 1e-5
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_SMALLEST_MATRIX = 16


class Weights:
    """Parameters, moved into one flat tensor, so that a step is a few operations for all."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.flat = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        pieces = self.flat.split([parameter.numel() for parameter in self.parameters])
        for parameter, piece in zip(self.parameters, pieces, strict=True):
            parameter.data = piece.view_as(parameter)


class Optimizer:
    saved = ("mean", "mean_square", "bias")

    def __init__(self, weights: Weights, method: Method, max_grad_norm: Tensor | None) -> None:
        self.weights, self.method, self.max_grad_norm = weights, method, max_grad_norm
        self.mean, self.mean_square = (torch.zeros_like(weights.flat) for _ in range(2))
        self.bias = weights.flat.new_zeros(2)  # 1 − decayᵗ, for each of Adam's moments
        self._rates = 1 - weights.flat.new_tensor(_ADAM_DECAYS)

    def zero_grad(self) -> None:
        raise UserError("This optimiser is stepped by descend(loss, (optimizer, step_size)) alone.")

    step = zero_grad

    @torch.no_grad()
    def apply(self, gradients: Iterable[Tensor], step_size: Tensor) -> Tensor:
        """Step against the gradient. Returns its norm before clipping."""
        gradient = torch.cat([each.reshape(-1) for each in gradients])
        norm: Tensor = torch.linalg.vector_norm(gradient)
        if self.max_grad_norm is not None:
            gradient *= norm.maximum(self.max_grad_norm).reciprocal() * self.max_grad_norm
        if self.method == "sgd":
            direction = gradient
        elif self.method == "rmsprop":
            self.mean_square.lerp_(gradient * gradient, 1 - _RMSPROP_DECAY)
            direction = gradient / (self.mean_square.sqrt() + _EPSILON)
        else:  # Kingma and Ba 2015, with the bias corrections taken out as scalars
            self.mean.lerp_(gradient, 1 - _ADAM_DECAYS[0])
            self.mean_square.lerp_(gradient * gradient, 1 - _ADAM_DECAYS[1])
            self.bias += self._rates * (1 - self.bias)
            root = self.bias[1].sqrt()
            direction = self.mean / (self.mean_square.sqrt() + _EPSILON * root)
            step_size = step_size * root / self.bias[0]
            if self.method == "muon":
                direction = self._muon(gradient, direction, self.bias[0] / root)
        self.weights.flat -= step_size * direction
        return norm

    def _muon(self, gradient: Tensor, adam: Tensor, unscale: Tensor) -> Tensor:
        """Adam's direction, but for matrices the orthogonalised momentum (Jordan et al. 2024)."""
        parameters = self.weights.parameters
        sizes = [each.numel() for each in parameters]
        ahead = gradient.lerp(self.mean, _ADAM_DECAYS[0]).split(sizes)
        pieces = list(adam.split(sizes))
        for shape in dict.fromkeys(each.shape for each in parameters):
            if len(shape) > 1 and min(shape[:2]) >= _SMALLEST_MATRIX:
                alike = [index for index, each in enumerate(parameters) if each.shape == shape]
                steps = orthogonalized(torch.stack([ahead[i].view(shape[0], -1) for i in alike]))
                for index, step in zip(alike, steps * unscale, strict=True):
                    pieces[index] = step.flatten()
        return torch.cat(pieces)


def orthogonalized(matrices: Tensor) -> Tensor:
    """Each with its singular values made nearly equal, and entries about as large as Adam's."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return 0.2 * math.sqrt(x.shape[2]) * x


def descend(loss: Tensor, *steps: tuple[Optimizer, Tensor]) -> Tensor:
    """One step of each optimiser, with its step size, down one loss. Returns ‖gradient‖."""
    slopes = _gradients(loss, steps)
    if ranks.count > 1:
        flat = ranks.averaged(torch.cat([each.reshape(-1) for each in slopes]))
        slopes = list(flat.split([each.numel() for each in slopes]))
    gradients = iter(slopes)
    norms = [
        optimizer.apply([next(gradients) for _ in optimizer.weights.parameters], step_size)
        for optimizer, step_size in steps
    ]
    return functools.reduce(torch.hypot, norms)


def _gradients(loss: Tensor, steps: Sequence[tuple[Optimizer, Tensor]]) -> list[Tensor]:
    if not steps or not all(type(step) is tuple and type(step[0]) is Optimizer for step in steps):
        raise UserError(
            "Call descend(loss, (optimizer, step_size), ...), with optimisers from "
            "setup.optimizer and a step size such as setup.dials.alpha."
        )
    groups = [optimizer.weights.parameters for optimizer, _ in steps]
    parameters = [each for group in groups for each in group]
    slopes = torch.autograd.grad(loss, parameters, allow_unused=True)
    reached = {
        id(each) for each, slope in zip(parameters, slopes, strict=True) if slope is not None
    }
    if any(reached.isdisjoint(map(id, group)) for group in groups):
        raise UserError(
            "descend() was given an optimiser none of whose weights the loss depends on. Look for "
            "the wrong optimiser, a target network in place of the learned one, or a detach()."
        )
    pairs = zip(parameters, slopes, strict=True)
    return [torch.zeros_like(each) if slope is None else slope for each, slope in pairs]


@torch.no_grad()
def polyak_update(target: nn.Module, learned: nn.Module, tau: Tensor | float = 1.0) -> None:
    """w′ ← (1 − τ)w′ + τw."""
    for old, new in zip(target.parameters(), learned.parameters(), strict=True):
        old.lerp_(new, tau)
