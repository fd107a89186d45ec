"""The generators of `random`, `np.random` and torch, which a user's algorithm may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def kept() -> Iterator[None]:
    """The caller gets them back as they were."""
    before = export_state()
    try:
        with torch.random.fork_rng(devices=[]):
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
