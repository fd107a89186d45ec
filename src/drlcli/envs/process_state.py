"""What a process has one of, and each copy of an environment needs its own of."""

import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from drlcli.envs.generators import NumpyGenerator, PythonGenerator
from drlcli.envs.snapshots import Unsaveable


class ProcessState:
    """The generators of `random`, `np.random` and torch, and the working folder.

    It starts as a script's does that was run in `folder` and seeded them all with `seed`. Use it as
    a context, or `enter` several in a row and then `leave`.
    """

    def __init__(self, seed: int, folder: str) -> None:
        self._home = self.folder = folder
        self._seed = seed
        self._python, self._numpy = PythonGenerator(seed), NumpyGenerator(seed)
        self._torch: Any = None
        self._spaces: list[tuple[Space[Any], Any]] = []

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, *_: object) -> None:
        leave()

    def enter(self) -> None:
        global _entered
        if (before := _entered) is not self:
            before._put_away()
            _entered = self
            self._take_out(before)

    def include(self, spaces: list[Space[Any]]) -> None:
        """Spaces have generators too, and those that are a class's attributes serve every copy."""
        self._spaces = [(space, None) for space in spaces]

    @property
    def drew_from_torch(self) -> bool:
        """Use this and the next two while it is entered."""
        torch = _torch_generator()
        return bool(torch) and not torch.get_state().equal(self._torch_as_seeded())

    def export_state(self) -> dict[str, Any]:
        numpy: Any = np.random.get_state(legacy=False)
        numpy["state"] = {name: np.asarray(each).tolist() for name, each in numpy["state"].items()}
        torch = _torch_generator().get_state().numpy().tobytes() if self.drew_from_torch else b""
        return {
            "python": random.getstate(),
            "numpy": numpy,
            "torch": torch.hex(),
            "folder": self._moved(),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        if state["folder"] != self._moved():  # a checkpoint does not choose the working folder
            raise Unsaveable("it has changed its working folder since its first reset")
        version, words, spare = state["python"]
        random.setstate((version, tuple(words), spare))
        np.random.set_state(state["numpy"])
        if state["torch"]:
            import torch

            torch.set_rng_state(torch.tensor([*bytes.fromhex(state["torch"])], dtype=torch.uint8))

    def _moved(self) -> str:
        return os.path.relpath(Path.cwd(), self._home)

    def _put_away(self) -> None:
        self._python.put_away()
        self._numpy.put_away()
        self.folder = os.getcwd()  # noqa: PTH109  (much quicker)
        if torch := _torch_generator():
            self._torch = torch.get_state()
        if self._spaces:
            self._spaces = [(space, space._np_random) for space, _ in self._spaces]

    def _take_out(self, before: ProcessState) -> None:
        self._python.take_out()
        self._numpy.take_out()
        if torch := _torch_generator():
            torch.set_state(self._torch_as_seeded() if self._torch is None else self._torch)
        for space, generator in self._spaces:
            space._np_random = generator
        if self.folder != before.folder:
            os.chdir(self.folder)

    def _torch_as_seeded(self) -> Any:
        return sys.modules["torch"].Generator().manual_seed(self._seed).get_state()


def _torch_generator() -> Any:
    """A worker process imports torch only for an environment that uses it."""
    torch = sys.modules.get("torch")
    return torch and torch.default_generator


_entered = _CALLERS = ProcessState(0, "")


def leave() -> None:
    """Gives the program back its own."""
    _CALLERS.enter()
