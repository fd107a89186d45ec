"""Mistakes in a user's model that would otherwise pass unnoticed, or fail far from their cause."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from drlcli.base import global_generators
from drlcli.base.errors import UserError
from drlcli.nets.model import Acted, Model

_ROWS = 32


def checked(acted: object, model: Model, rows: int) -> Acted:
    """What `act` returned, if it has the right form."""
    name = f"{type(model).__name__}.act"
    match acted:
        case Tensor() as action, Tensor() as carry, dict() as extras:
            pass
        case _:
            raise UserError(f"{name} must return the action, the carry and a dict of extras.")
    widths = {"action": (action, model.spaces.actions.width), "carry": (carry, model.carry_size)}
    for what, (tensor, width) in widths.items():
        if tensor.shape != (rows, width):
            raise UserError(
                f"{name} gave the {what} in shape {list(tensor.shape)}, not {[rows, width]}. It "
                "needs a row for each environment; a carry's width is the model's carry_size."
            )
    for key, tensor in extras.items():
        if not isinstance(tensor, Tensor) or tensor.shape[:1] != (rows,):
            raise UserError(f"{name}'s extra {key!r} must be a tensor, with a row for each step.")
    return action, carry, extras


@torch.no_grad()
def require_self_contained(model: Model) -> None:
    """A saved model must act as this one does: on its own weights, with no chance but `noise`."""
    layout, name = model.spaces.observations, type(model).__name__
    rows = torch.from_numpy(np.zeros((_ROWS, layout.width), layout.dtype))
    obs = model.preprocess(rows.to(model.value_scale.device))
    obs = obs if obs.legal is None else obs._replace(legal=~obs.legal)
    carry = obs.vector.new_zeros(_ROWS, model.carry_size)
    obs = model.after(carry, obs)

    def greedy() -> Tensor:
        return checked(model.act(obs, carry, model.no_noise(obs)), model, _ROWS)[0]

    with global_generators.torchs_kept():
        with _WeightsRead() as read:
            first = greedy()
        second = greedy()
    if strays := read.weights - set(model.parameters()):
        raise UserError(
            f"{name}.act reads a weight of shape {list(strays.pop().shape)} that is no part of the "
            "model, so a saved policy would lack it. Make its layer an attribute of the model, and "
            "use nn.ModuleList for a list. If it never learns, call requires_grad_(False) on it."
        )
    if not model.net.module and not torch.allclose(first.float(), second.float(), equal_nan=True):
        raise UserError(
            f"{name}.act draws random numbers of its own, so it has no greedy action. Take them "
            "from `noise`: for .sample(), (logits + noise.scale * noise.gumbel).argmax(1, True), "
            "or mean + noise.scale * std * noise.normal."
        )


class _WeightsRead(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.weights: set[Tensor] = set()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        tensors = _tensors_in([args, list(kwargs.values())])
        self.weights |= {
            each for each in tensors if isinstance(each, torch.nn.Parameter) and each.requires_grad
        }
        return function(*args, **kwargs)


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors_in(each)
