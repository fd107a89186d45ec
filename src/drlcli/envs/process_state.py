"""What a process has one of, and each copy of an environment needs its own of."""

import ctypes
import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

_MT19937_BYTES = 4 * 625  # 624 words, and the position among them


class ProcessState:
    """The generators of `random`, `np.random` and torch, and the working folder.

    It starts as a script's does that was run in `folder` and seeded them all with `seed`. Use it as
    a context, or `enter` several in a row and then `leave`.
    """

    _spare: dict[str, Any] | None

    def __init__(self, seed: int, folder: str) -> None:
        self._home = self.folder = folder
        self._seed = seed
        self._python = random.Random(seed).getstate()
        self._torch: Any = None
        self._spaces: list[tuple[Space[Any], Any]] = []
        self._hold(np.random.MT19937(0))
        np.random.RandomState(self._bits).seed(seed)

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
        moved = os.path.relpath(Path.cwd(), self._home)
        return {"python": random.getstate(), "numpy": numpy, "torch": torch.hex(), "folder": moved}

    def restore_state(self, state: dict[str, Any]) -> None:
        version, words, spare = state["python"]
        random.setstate((version, tuple(words), spare))
        np.random.set_state(state["numpy"])
        self._words_before = b""
        os.chdir(Path(self._home, state["folder"]))
        if state["torch"]:
            import torch

            torch.set_rng_state(torch.tensor([*bytes.fromhex(state["torch"])], dtype=torch.uint8))

    def _put_away(self) -> None:
        self._python, self.folder = random.getstate(), os.getcwd()  # noqa: PTH109  (much quicker)
        if (bits := np.random.get_bit_generator()) is not self._bits:
            self._hold(bits)
        # A spare normal draw lies outside the bit generator, and reading it costs ten steps of a
        # small environment. So that is done only after a draw.
        if self._spare or self._words is None or self._words.raw != self._words_before:
            state: Any = np.random.get_state(legacy=False)
            self._spare = state if state["has_gauss"] else None
            self._words_before = self._words.raw if self._words else b""
        if torch := _torch_generator():
            self._torch = torch.get_state()
        if self._spaces:
            self._spaces = [(space, space._np_random) for space, _ in self._spaces]

    def _take_out(self, before: ProcessState) -> None:
        random.setstate(self._python)
        np.random.set_bit_generator(self._bits)
        if self._spare:
            if "key" in (inner := self._spare["state"]):
                inner["key"] = np.asarray(inner["key"]).tolist()  # which numpy reads much sooner
            np.random.set_state(self._spare)
        if torch := _torch_generator():
            torch.set_state(self._torch_as_seeded() if self._torch is None else self._torch)
        for space, generator in self._spaces:
            space._np_random = generator
        if self.folder != before.folder:
            os.chdir(self.folder)

    def _hold(self, bits: np.random.BitGenerator) -> None:
        self._bits, self._words_before = bits, b""
        self._spare = None
        self._words: ctypes.Array[ctypes.c_char] | None = None
        if type(bits) is np.random.MT19937:
            self._words = (ctypes.c_char * _MT19937_BYTES).from_address(bits.ctypes.state_address)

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
