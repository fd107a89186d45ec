"""Putting the global generators of `random` and `np.random` away, and taking them out again.

Their own `getstate` functions build 625 objects each, which takes as long as ten steps of a small
environment. So the words of the Mersenne Twisters are copied as bytes.
"""

import ctypes
import random
from typing import Any

import numpy as np

_TWISTER_BYTES = 4 * 625  # 624 words, and the position among them
_ANY_WORDS = [1] * 624

_PYTHONS: Any = random.random.__self__  # type: ignore[attr-defined]
# All that the C type adds to a bare object, which holds no pointer.
_PYTHONS_BYTES = (ctypes.c_char * _TWISTER_BYTES).from_address(id(_PYTHONS) + object.__basicsize__)
assert 0 <= random.Random.__mro__[1].__basicsize__ - object.__basicsize__ - _TWISTER_BYTES < 8


class PythonGenerator:
    def __init__(self, seed: int) -> None:
        self._seed, self._words = seed, b""
        self._spare_normal: float | None = None

    def put_away(self) -> None:
        self._words, self._spare_normal = _PYTHONS_BYTES.raw, _PYTHONS.gauss_next

    def take_out(self) -> None:
        if self._words:
            _PYTHONS_BYTES.raw, _PYTHONS.gauss_next = self._words, self._spare_normal
        else:
            random.seed(self._seed)


class NumpyGenerator:
    """Normal draws come in pairs, and a spare one lies outside the bit generator."""

    def __init__(self, seed: int) -> None:
        self._hold(np.random.MT19937(0))
        np.random.RandomState(self._bits).seed(seed)
        self._spare_normal: float | None = None
        self._state: Any = None

    def put_away(self) -> None:
        """Another must be taken out next."""
        if (bits := np.random.get_bit_generator()) is not self._bits:
            self._hold(bits)
        if self._words is None:
            self._state = np.random.get_state(legacy=False)
            return
        words, normal = self._words.raw, np.random.standard_normal()
        self._spare_normal = normal if self._words.raw == words else None
        self._words.raw = words

    def take_out(self) -> None:
        np.random.set_bit_generator(self._bits)
        if self._words is None:
            np.random.set_state(self._state)
        elif self._spare_normal is not None:
            words = self._words.raw
            np.random.set_state(("MT19937", _ANY_WORDS, 0, 1, self._spare_normal))  # type: ignore[arg-type]
            self._words.raw = words

    def _hold(self, bits: np.random.BitGenerator) -> None:
        self._bits = bits
        self._words: ctypes.Array[ctypes.c_char] | None = None
        if type(bits) is np.random.MT19937:
            self._words = (ctypes.c_char * _TWISTER_BYTES).from_address(bits.ctypes.state_address)
