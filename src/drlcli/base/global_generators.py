"""The generators of `random`, `np.random` and torch, which a user's algorithm may draw from."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def kept() -> Iterator[None]:
    """The caller gets them back as they were."""
    before = export_state()
    try:
        with torchs_kept():
            yield
    finally:
        restore_state(before)


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number % 2**32)


def export_state() -> dict[str, Any]:
    return {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}


def restore_state(state: dict[str, Any]) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(state["numpy"])


def torchs_kept() -> AbstractContextManager[None]:
    """Torch has one for the CPU, and one for the GPU if that is in use."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    return torch.random.fork_rng(devices)


def seed_torch(number: int, device: str) -> None:
    """`torch.manual_seed` would also seed each GPU that the run does not use."""
    torch.default_generator.manual_seed(number)
    if device != "cpu":
        torch.cuda.manual_seed(number)


def export_torch(device: str) -> dict[str, np.ndarray]:
    on_gpu = {} if device == "cpu" else {"cuda": torch.cuda.get_rng_state().numpy()}
    return {"torch": torch.get_rng_state().numpy(), **on_gpu}


def restore_torch(state: dict[str, Any], device: str) -> None:
    torch.set_rng_state(torch.from_numpy(state["torch"]))
    if device != "cpu" and "cuda" in state:
        torch.cuda.set_rng_state(torch.from_numpy(state["cuda"]))
