"""What the learner makes of rewards. Logged returns and scores are always in raw rewards."""

import math
from typing import Any, Literal

import numpy as np

from drlcli.base import ranks
from drlcli.maths.returns import running_returns
from drlcli.nets.mirror import Mirror
from drlcli.nets.model import Model

type Treatment = Literal["auto", "raw", "clipped", "scaled"]

_HANDOVER = 256
"""Steps of each environment over which an inherited scale gives way to the task's own."""
_ORDINARY = 2**-7, 2**9
"""The sizes of the largest reward with which the off-policy defaults learn."""


class Rewards:
    """`scaled` divides by the root mean square of the discounted return, so values are near 1.

    The usual standard deviation is 0 when every return is the same, and the scale then explodes.

    `auto` is for replay, whose buffer outlives any scale. It stores rewards as they are, and
    divides each batch by a unit: 1, unless the largest reward so far is far from ordinary.
    """

    def __init__(self, treatment: Treatment, model: Model, gamma: float, envs: int) -> None:
        self._treatment, self._model, self._gamma = treatment, model, gamma
        self._value_scale = Mirror(model.value_scale)
        self._scale: float = self._value_scale.array.item()
        self.so_far = np.zeros(envs)
        self.moments = np.zeros(2)
        """How many returns have been seen, and the sum of their squares."""
        self._inherited: float | None = None
        self._largest = 0.0
        self._learned = False
        """Whether the critics' values are in the current unit, and not just as initialised."""

    @property
    def clips(self) -> bool:
        return self._treatment == "clipped"

    def inherit(self) -> None:
        """Starts from the scale of a model that has learned before, perhaps another task."""
        self._inherited, self._learned = self._scale, True
        self.publish()

    def transform(self, reward: np.ndarray, age: np.ndarray) -> None:
        if self.clips:
            reward.clip(-1, 1, out=reward)
        elif self._treatment == "scaled":
            returns = running_returns(reward, age == 0, self._gamma, self.so_far)[age >= 0]
            returns = ranks.joined(returns)
            self.moments += returns.size, np.square(returns).sum()
            reward /= self.publish()
        elif self._treatment == "auto":
            self._largest = max(self._largest, *map(abs, reward.ravel().tolist()))

    def transform_batch(self, reward: np.ndarray) -> None:
        """For stored rewards that are about to be learned from."""
        if self._treatment != "auto" or not self._largest:
            return
        before, unit = self._scale, self._unit()
        if unit != before:
            # Rewards that dwarf those so far make what was learned small (van Hasselt et al. 2016).
            if self._learned and unit > before:
                self._model.multiply_values(before / unit)
            self._set_scale(unit)
        self._learned = True
        if unit != 1:
            reward /= unit

    def publish(self) -> float:
        """Tells the model the current scale, so that it can undo it."""
        if self._treatment != "auto":
            self._set_scale(self._size_of_returns() if self._treatment == "scaled" else 1.0)
        return self._scale

    def _set_scale(self, scale: float) -> None:
        self._value_scale.array[...] = self._scale = scale
        self._value_scale.push()

    def _unit(self) -> float:
        """The current one is kept while it serves, so that it seldom changes."""
        low, high = _ORDINARY
        for unit in (1.0, self._scale):
            if low <= self._largest / unit <= high:
                return unit
        return 2.0 ** round(math.log2(self._largest))

    def _size_of_returns(self) -> float:
        count, squares = self.moments.tolist()
        if not squares:
            return self._inherited or 1.0
        size: float = (squares / count) ** 0.5
        # A run's first returns are cut short, and would mislead a critic that has learned already.
        share = 1 - count / (_HANDOVER * len(self.so_far) * ranks.count)
        if self._inherited and share > 0:
            size *= (self._inherited / size) ** share
        return size

    def export_state(self) -> dict[str, Any]:
        sums = {"so_far": self.so_far, "moments": self.moments}
        return sums | {
            "inherited": self._inherited,
            "largest": self._largest,
            "learned": self._learned,
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self.so_far[:], self.moments[:] = state["so_far"], state["moments"]
        self._inherited = state.get("inherited")
        self._largest, self._learned = state.get("largest", 0.0), state.get("learned", False)
        self._scale = self._model.value_scale.item()
