"""What a module keeps in plain attributes, such as `self.temperature`, which state_dict misses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

PREFIX = "attribute:"
"""Sets their names apart from those of weights."""


def attributes_of(model: nn.Module) -> dict[str, np.ndarray]:
    """Copies of the numbers, arrays and tensors in it and in its submodules."""
    return {name: np.array(value) for name, value in _plain(model)}


def set_attributes(model: nn.Module, values: dict[str, np.ndarray]) -> None:
    current = attributes_of(model)
    modules = dict(model.named_modules())
    for name, value in values.items():
        path, _, key = name.removeprefix(PREFIX).rpartition(".")
        if (owner := modules.get(path)) is None or np.array_equal(current.get(name, ()), value):
            continue
        match now := getattr(owner, key, None):
            case Tensor() if now.shape == value.shape:
                now.detach().copy_(torch.from_numpy(value))
            case Tensor():
                setattr(owner, key, torch.tensor(value).to(now))
            case np.ndarray():
                setattr(owner, key, value.copy())
            case _:
                setattr(owner, key, torch.tensor(value) if value.ndim else value.item())


def _plain(model: nn.Module) -> Iterator[tuple[str, Any]]:
    for path, module in model.named_modules():
        for key, value in vars(module).items():
            if isinstance(value, Tensor) and not value.requires_grad:
                value = (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy()
            is_numeric = isinstance(value, np.ndarray | np.number) and value.dtype.kind in "biuf"
            if (is_numeric or isinstance(value, int | float)) and key != "training":
                yield f"{PREFIX}{path}.{key}", value
