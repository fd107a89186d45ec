"""What the rest of the program knows of an environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from drlcli.base.errors import NotFinite
from drlcli.envs.actions import Actions
from drlcli.envs.observations import Observations
from drlcli.envs.parts import from_json, to_json


@dataclass(frozen=True)
class Spaces:
    observations: Observations
    actions: Actions

    @classmethod
    def of(
        cls, observed: Any, acted: Any, drop: Sequence[str], frames: int, masked: bool
    ) -> Spaces:
        actions = Actions(acted)
        return cls(Observations(observed, drop, frames, actions.logits * masked), actions)

    def to_json(self) -> dict[str, Any]:
        return {
            "observation": to_json(self.observations.space),
            "action": to_json(self.actions.space),
            "drop": list(self.observations.drop),
            "frames": self.observations.frames,
            "masked": self.observations.mask_size > 0,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Spaces:
        observed, acted = from_json(saved["observation"]), from_json(saved["action"])
        return cls.of(observed, acted, saved["drop"], saved["frames"], saved["masked"])

    def layout(self) -> object:
        """Equal for two `Spaces` if a network of the one can read and act in the other."""
        seen = self.observations
        parts = [(part.path, part.kind, part.space.shape, part.choices) for part in seen.parts]
        return parts, seen.width, [(part.path, part.space) for part in self.actions.parts]


class Frame:
    """Writes observations into one array. Its views are made once, as they cost more than that."""

    def __init__(self, spaces: Spaces, array: np.ndarray) -> None:
        layout = spaces.observations
        self.bytes, self._actions, self._slots = array.data, spaces.actions, layout.slots(array)
        self._floats = layout.floats_of(array)
        self._legal = self._floats[layout.mask_start :] if layout.mask_size else None

    def write(self, observation: Any, mask: Any = None) -> None:
        """With no `mask`, every action is legal."""
        for part, slot in self._slots:
            part.write(observation, slot)
        if self._legal is not None:
            self._legal[:] = 1 if mask is None else self._actions.encode_mask(mask)
        if 0 in np.isfinite(self._floats).tobytes():  # several times as quick as all()
            raise NotFinite("An observation", "Check what the environment returns, as float32.")


class Step(NamedTuple):
    """One step of each environment. The arrays are reused by the next step."""

    next_obs: np.ndarray
    """What the action led to, even where the episode then ended."""
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Envs(Protocol):
    """Copies of an environment. One whose episode ends starts the next within the same step."""

    spaces: Spaces
    obs: np.ndarray
    """The row that each copy is waiting for an action on."""
    interrupted: bool
    """Whether a restore had to give up the episodes that were under way."""

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        """Copies whose `active` entry is 0 wait, and their part of the result means nothing."""

    def drain_info(self) -> dict[str, float]:
        """Means of the `info` figures that were asked for, since the last call."""

    def close(self) -> None: ...
