"""The steps that a picture is drawn from."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drlcli.base.seeds import generator
from drlcli.envs.batch import Envs
from drlcli.nets.actor import AT_RANDOM, Actor, prepare
from drlcli.nets.compiling import Runtime
from drlcli.nets.model import Model

_MORE_EPISODES, _MORE_STEPS, _WANDERING_STEPS = 30, 3000, 10_000
_SECONDS_FOR_MORE = 10.0
_BYTES_FOR_MORE = 2**26
"""A slow environment, or a large observation, gives fewer of those."""
_STEPS_OF_ONE_MOOD = 10


class Steps(NamedTuple):
    """Each has a row for each step."""

    obs: np.ndarray
    carry: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def joined(parts: Sequence[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


class Playing:
    def __init__(self, envs: Envs, model: Model, sampled: bool, seed: int) -> None:
        """`envs` has one slot."""
        self._envs, self._explore = envs, float(sampled)
        self._actor = Actor(model, Runtime(), 1, seed, keeps_extras=False)
        self._width, self._rng = model.spaces.actions.width, generator(seed, "wandering")
        self._is_under_way, self._room = False, _BYTES_FOR_MORE // envs.obs.nbytes
        envs.start()

    def episode(self, most_steps: int, deadline: float = np.inf) -> Steps:
        if self._is_under_way:
            self._envs.restart()
            self._actor.carry[:] = 0
        steps = [self._step(self._explore)]
        while self._is_under_way and len(steps) < most_steps and time.monotonic() < deadline:
            steps.append(self._step(self._explore))
        return joined(steps)

    def more_episodes(self) -> list[Steps]:
        """To show where the policy goes."""
        episodes: list[Steps] = []
        left, deadline = min(_MORE_STEPS, self._room), time.monotonic() + _SECONDS_FOR_MORE
        while left > 0 and len(episodes) < _MORE_EPISODES and time.monotonic() < deadline:
            episodes.append(self.episode(min(_MORE_STEPS // 3, left), deadline))
            left -= len(episodes[-1].obs)
        return episodes

    def wandering(self) -> Steps:
        """To find which states there are, and where actions lead. Random steps alone would stay
        near the start, so now and then the policy leads."""
        steps: list[Steps] = []
        most, deadline = min(_WANDERING_STEPS, self._room), time.monotonic() + _SECONDS_FOR_MORE
        while not steps or (len(steps) < most and time.monotonic() < deadline):
            explore = AT_RANDOM if self._rng.random() < 2 / 3 else self._explore
            steps += (
                self._step(explore) for _ in range(self._rng.geometric(1 / _STEPS_OF_ONE_MOOD))
            )
        return joined(steps)

    def _step(self, explore: float) -> Steps:
        envs, actor = self._envs, self._actor
        obs, carry = envs.obs.copy(), actor.carry.copy()
        actor.arrays.explore[0] = explore
        prepare(actor.arrays, obs)
        actor()
        outputs, size = actor.arrays.outputs, carry.shape[1]
        action = outputs[:, : self._width].copy()
        step = envs.step(action, np.ones(1, np.int64))
        self._is_under_way = not (step.terminated[0] or step.truncated[0])
        next_carry = outputs[:, self._width + size : self._width + 2 * size]
        actor.carry[:] = next_carry if self._is_under_way else 0
        outcome = step.reward, step.next_obs, step.terminated, step.truncated
        return Steps(obs, carry, action, *map(np.copy, outcome))
