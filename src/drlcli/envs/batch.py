"""The contract: all that the rest of the program knows of an environment."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Dict

from drlcli.base.errors import NotFinite
from drlcli.envs.actions import Actions
from drlcli.envs.observations import Observations
from drlcli.envs.parts import from_json, shown, to_json

MASK_KEY = "action_mask"


@dataclass(frozen=True)
class Spaces:
    observations: Observations
    actions: Actions

    @classmethod
    def of(
        cls,
        observed: Any,
        acted: Any,
        drop: Sequence[str],
        frames: int,
        masked: bool,
        pictures: str = "bounded",
    ) -> Spaces:
        actions = Actions(acted)
        return cls(Observations(observed, drop, frames, actions.logits * masked, pictures), actions)

    @property
    def mask_is_observed(self) -> bool:
        """Whether the observation has a part that is a mask over the actions."""
        space = self.observations.space
        part = space.spaces.get(MASK_KEY) if isinstance(space, Dict) else None
        return part is not None and math.prod(part.shape or ()) == self.actions.logits > 1

    def to_json(self) -> dict[str, Any]:
        return {
            "observation": to_json(self.observations.space),
            "action": to_json(self.actions.space),
            "drop": list(self.observations.drop),
            "frames": self.observations.frames,
            "masked": self.observations.mask_size > 0,
            "pictures": self.observations.picture_rule,
            "origin": self.observations.origin.tolist(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Spaces:
        observed, acted = from_json(saved["observation"]), from_json(saved["action"])
        rest = (saved[key] for key in ("drop", "frames", "masked", "pictures"))
        spaces = cls.of(observed, acted, *rest)
        spaces.observations.origin[:] = saved["origin"]
        return spaces

    def layout(self) -> object:
        """Equal for two `Spaces` if a network of the one can read and act in the other."""
        seen = self.observations
        parts = [(part.path, part.kind, part.space.shape, part.choices) for part in seen.parts]
        return parts, seen.width, [(part.path, part.space) for part in self.actions.parts]


class Frame:
    """Writes observations into one array. Its views are made once, as they cost more than that."""

    def __init__(self, spaces: Spaces, array: np.ndarray) -> None:
        layout = spaces.observations
        self.bytes, self._actions = array.data, spaces.actions
        self._slots = [(part, slot, layout.origin_of(part)) for part, slot in layout.slots(array)]
        self._floats = layout.floats_of(array)
        self._legal = self._floats[layout.mask_start :] if layout.mask_size else None

    def write(self, observation: Any, mask: Any = None) -> None:
        """With no `mask`, every action is legal."""
        for part, slot, origin in self._slots:
            part.write(observation, slot, origin)
        if self._legal is not None:
            self._legal[:] = 1 if mask is None else self._actions.encode_mask(mask)
        if 0 in np.isfinite(self._floats).tobytes():  # several times as quick as all()
            remedy = f"It is {shown(observation)}. Make every entry a number that fits float32."
            raise NotFinite("An observation", remedy)


class Step(NamedTuple):
    """One step of each slot. The arrays are reused by the next step."""

    next_obs: np.ndarray
    """What the action led to, even where the episode then ended."""
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    moved: np.ndarray
    """Whether the slot took a step. If not, the rest of its row means nothing."""


class Envs(Protocol):
    """A batch of slots, in each of which one agent plays one episode after another.

    A slot whose episode ends begins the next within the same step. Each kind of environment is an
    adapter to this. One that can be restored exactly does so in `restore_state`; any other begins
    fresh episodes there, and sets `interrupted`.
    """

    spaces: Spaces
    obs: np.ndarray
    """The row that each slot is waiting for an action on. It is always the same array."""
    info: np.ndarray
    """[slot, key]: the figures that were asked for, of each slot's latest step. NaN if absent."""
    interrupted: str
    """Why a restore had to give up the episodes that were under way, if it did."""
    calls_users_code: bool
    """False if a step runs nothing but drl's code and that of a suite that it knows."""

    def start(self) -> None:
        """Begins the first episodes, unless that or a restore has been done."""

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        """Slots whose `active` entry is 0 wait."""

    def restart(self) -> None:
        """Gives up the episodes under way, and begins the next."""

    def drain_info(self) -> dict[str, float]:
        """Means of the `info` figures that were asked for, since the last call."""

    def lent(self) -> AbstractContextManager[None]:
        """Steps taken meanwhile count for nothing in `drain_info`."""

    def call(self, call: str) -> list[str]:
        """Makes a written `Call` of each environment, and gives their encoded answers.

        What it changes is part of the state that a restore brings back, exact or not.
        """

    def close(self) -> None: ...
