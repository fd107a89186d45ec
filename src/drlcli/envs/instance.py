"""One Gymnasium environment, stepped so that its state can be rebuilt.

Copying or pickling a simulator silently loses state. So an instance keeps an *anchor* (a seeded
reset, and the attributes that it carried into it) and the actions since. To restore is to play them
again, and a checksum of all that was observed tells whether that gave the same states.
"""

import math
import random
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random.mtrand import set_bit_generator

from drlcli.base.errors import NotFinite, UserError
from drlcli.envs import attributes
from drlcli.envs.batch import Frame, Spaces
from drlcli.envs.building import Blueprint, is_atari

MASK_KEY = "action_mask"
LONGEST_REPLAY = 1_000_000
"""Steps. In a longer episode the actions are let go, to keep memory flat."""
_ITEMS_A_STEP = 10
"""Anchors grow rarer as the attributes grow, so that each step pays for copying only this many."""


def outcome_dtype(spaces: Spaces, info_keys: Sequence[str]) -> np.dtype:
    """What one step leaves. `first` is filled when an episode starts."""
    frame = (spaces.observations.dtype, (spaces.observations.frame_width,))
    fields = [("reward", "f8"), ("info", "f8", (len(info_keys),)), ("next", *frame)]
    return np.dtype([*fields, ("first", *frame), ("terminated", "?"), ("truncated", "?")], True)


def seed_globals(seed: int) -> np.random.BitGenerator:
    """Many environments draw from `random` or `np.random`. Each gets streams of its own."""
    random.seed(seed)
    stream = np.random.PCG64(seed)
    set_bit_generator(stream)
    return stream


class Instance:
    def __init__(
        self,
        blueprint: Blueprint,
        spaces: Spaces,
        seed: int,
        info_keys: Sequence[str],
        outcome: np.ndarray,
    ) -> None:
        self._spaces, self._seed, self._info_keys, self._outcome = spaces, seed, info_keys, outcome
        self._next, self._first = (Frame(spaces, outcome[key][0]) for key in ("next", "first"))
        self._info = outcome["info"][0]
        self._ending = outcome["reward"], outcome["terminated"], outcome["truncated"]
        self._global_stream = seed_globals(seed)
        self.env = blueprint.build()
        self._foreign = attributes.foreign_layers(self.env)
        # Seeding Atari reloads the game, so it is seeded only at anchors, and those are rare.
        self._seeds_every_episode = not is_atari(self.env)
        self._anchor_due = self._anchor_every = 500 if self._seeds_every_episode else 20_000
        self._episode = self._checksum = self._steps = 0
        self._actions = bytearray()
        self._reset(seeded=True)
        self._anchor: dict[str, Any] = {"episode": 0, "attributes": {}}
        self._attributes = attributes.Attributes(self._foreign)

    def step(self, action: Any, row: np.ndarray) -> None:
        """`action` is `row`, decoded."""
        if self._foreign:
            random.seed(self._episode_seed() + self._steps + 1)
            set_bit_generator(self._global_stream)
        observation, reward, terminated, truncated, info = unpack_step(self.env.step(action))
        self._steps += 1
        if self._steps <= LONGEST_REPLAY:
            self._actions += row.tobytes()
        self._see(observation, info, self._next)
        rewards, terminations, truncations = self._ending
        rewards[0], terminations[0], truncations[0] = reward, terminated, truncated
        self._checksum = zlib.crc32(rewards.tobytes(), self._checksum)
        for index, key in enumerate(self._info_keys):
            self._info[index] = _figure(info, key)
        if terminated or truncated:
            self._episode += 1
            if self._steps >= self._anchor_due:
                self._drop_anchor()
            else:
                self._reset(self._seeds_every_episode)

    def export_state(self) -> dict[str, Any]:
        return {
            "anchor": self._anchor,
            "actions": np.frombuffer(bytes(self._actions), np.float32),
            "episode": self._episode,
            "checksum": self._checksum,
        }

    def replay(self, state: dict[str, Any]) -> bool:
        """Bring a new instance to an exported state. False if the environment did not follow."""
        try:
            if state["anchor"]["episode"]:
                self._episode = state["anchor"]["episode"]
                self._attributes.put_back(state["anchor"]["attributes"])
                self._drop_anchor()
            rows = state["actions"].reshape(-1, self._spaces.actions.width)
            for action, row in zip(self._spaces.actions.decode(rows), rows, strict=True):
                self.step(action, row)
        except Exception:  # in other states the old actions may be illegal
            return False
        return bool(self._checksum == state["checksum"])

    def restart_after(self, episode: int) -> None:
        self._episode = episode + 1
        self._drop_anchor()

    def _drop_anchor(self) -> None:
        self._anchor = {"episode": self._episode, "attributes": self._attributes.changes()}
        affordable = min(self._attributes.work // _ITEMS_A_STEP, LONGEST_REPLAY // 2)
        self._anchor_due = max(self._anchor_every, affordable)
        self._actions.clear()
        _renew_physics(self.env.unwrapped)
        self._checksum = self._steps = 0
        self._reset(seeded=True)

    def _episode_seed(self) -> int:
        # 31 bits, which every simulator takes. The odd stride visits each of them once.
        return (self._seed + self._episode * ((self._seed >> 31) | 1)) % 2**31

    def _reset(self, seeded: bool) -> None:
        if self._foreign:  # not the episode's seed, or `np.random` would echo `self.np_random`
            self._global_stream = seed_globals(self._episode_seed() + 2**32)
        answer = self.env.reset(seed=self._episode_seed() if seeded else None)
        self._see(*unpack_reset(answer), self._first)

    def _see(self, observation: Any, info: dict[str, Any], frame: Frame) -> None:
        spaces, mask = self._spaces, info.get(MASK_KEY)
        if mask is not None and not spaces.observations.mask_size and spaces.actions.logits:
            raise UserError(
                f"info['{MASK_KEY}'] appeared in the middle of a run. Return it from reset() too."
            )
        frame.write(observation, mask)
        self._checksum = zlib.crc32(frame.bytes, self._checksum)


def _renew_physics(env: Any) -> None:
    """A Box2D world outlives a reset, and orders its contacts by all that it has ever held."""
    if type(env).__module__.startswith("gymnasium.envs.box2d"):
        env._destroy()
        env.__setstate__(env.__getstate__())  # builds it again, from its arguments


def unpack_reset(answer: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
        raise UserError("The environment's reset() must return (observation, info dict).")
    return answer


def unpack_step(answer: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    try:
        observation, reward, terminated, truncated, info = answer
        reward = reward.item() if isinstance(reward, np.ndarray) else float(reward)
        info = info or {}
    except TypeError, ValueError:
        raise UserError(
            "The environment's step() must return (observation, reward, terminated, truncated, "
            "info), with one number as the reward."
        ) from None
    if not math.isfinite(reward):
        raise NotFinite("A reward", "Check what the environment's step() returns.")
    return observation, reward, bool(terminated), bool(truncated), info


def _figure(info: dict[str, Any], key: str) -> float:
    try:
        return float(np.mean(info.get(key, math.nan)))
    except TypeError, ValueError:
        raise UserError(f"log.info: info['{key}'] is {info[key]!r}, not a number.") from None
