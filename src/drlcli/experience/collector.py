"""Letting an actor act in environments, and writing down what happens."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drlcli.base.errors import NotFinite, diverged
from drlcli.base.kernels import bound, call_native, kernel
from drlcli.base.memory import require_memory
from drlcli.envs.batch import Envs, Step
from drlcli.envs.classic import ClassicEnvs, World, step_all
from drlcli.experience.rewards import Rewards
from drlcli.experience.steps import WAITED, Steps
from drlcli.jit.tape import Tape
from drlcli.nets.actor import Actor, ActorArrays, prepare
from drlcli.nets.normalizer import Normalizer

_NO_QUOTA = 2**62
_NOT_FINITE, _FAILED = -1, -2


class EpisodeStats(NamedTuple):
    """For each environment, the episode under way; and totals over the finished ones."""

    quota: np.ndarray
    """Episodes left to play."""
    score: np.ndarray
    length: np.ndarray
    totals: np.ndarray
    """Steps taken; then episodes, their returns and their lengths since the last drain."""
    longest: np.ndarray


@kernel
def _copy_rows(source: np.ndarray, into: np.ndarray) -> None:
    for row in range(source.shape[0]):
        for i in range(source.shape[1]):
            into[row, i] = source[row, i]


@kernel
def _take_outputs(outputs: np.ndarray, action: np.ndarray, extras: np.ndarray) -> bool:
    """Returns whether they are all finite."""
    width, finite = action.shape[1], True
    for env in range(len(outputs)):
        for i in range(outputs.shape[1]):
            finite &= math.isfinite(outputs[env, i])
            if i < width:
                action[env, i] = outputs[env, i]
            else:
                extras[env, i - width] = outputs[env, i]
    return finite


@kernel
def _write_down(
    step: Step, obs: np.ndarray, actor: ActorArrays, steps: Steps, stats: EpisodeStats, t: int
) -> bool:
    """Also prepares the next step, if there is one. Returns whether there is."""
    _copy_rows(actor.obs, steps.obs[t])
    _copy_rows(step.next_obs, steps.next_obs[t])
    going, carried = False, actor.carry.shape[1]
    for env in range(len(step.reward)):
        moved = step.moved[env]
        steps.age[t, env] = stats.length[env] if moved else WAITED
        steps.reward[t, env] = step.reward[env] if moved else 0.0
        steps.terminated[t, env] = moved and step.terminated[env]
        steps.truncated[t, env] = moved and step.truncated[env]
        ended = steps.terminated[t, env] or steps.truncated[t, env]
        for i in range(carried if moved else 0):
            actor.carry[env, i] = 0 if ended else steps.extras[t, env, carried + i]
        stats.totals[0] += moved
        stats.score[env] += steps.reward[t, env]
        stats.length[env] += moved
        if ended:
            stats.totals[1] += 1
            stats.totals[2] += stats.score[env]
            stats.totals[3] += stats.length[env]
            stats.longest[0] = max(stats.longest[0], stats.length[env])
            stats.score[env], stats.length[env] = 0.0, 0
            stats.quota[env] -= 1
        going |= stats.quota[env] > 0
    going &= t + 1 < len(steps.obs)
    if going:
        prepare(actor, obs)
    return going


@kernel
def _roll_out(
    play: int,
    tape: int,
    world: World,
    step: Step,
    actor: ActorArrays,
    steps: Steps,
    stats: EpisodeStats,
) -> int:
    """`Collector._roll_out`, for when neither the model nor the environment needs Python."""
    prepare(actor, world.obs)
    t = 0
    while True:
        if call_native(play, tape, 1):
            return _FAILED
        if not _take_outputs(actor.outputs, steps.action[t], steps.extras[t]):
            return _NOT_FINITE
        step_all(world, steps.action[t], stats.quota, step)
        if not _write_down(step, world.obs, actor, steps, stats, t):
            return t + 1
        t += 1


class Collector:
    saved = ("envs", "actor", "score", "length", "totals")

    def __init__(
        self,
        envs: Envs,
        actor: Actor,
        normalizer: Normalizer | None = None,
        rewards: Rewards | None = None,
    ) -> None:
        self.envs, self.actor, self.normalizer = envs, actor, normalizer
        self.count, self.rewards = len(envs.obs), rewards
        self.quota = np.full(self.count, _NO_QUOTA)
        self.score, self.length = np.zeros(self.count), np.zeros(self.count, np.int64)
        self.totals = np.zeros(4)
        longest = np.zeros(1, np.int64)
        self._stats = EpisodeStats(self.quota, self.score, self.length, self.totals, longest)
        self._last: tuple[Steps, Steps] | None = None
        self._native: tuple[Tape, Callable[[], int]] | None = None
        self._writer: tuple[Step, Callable[[int], bool]] | None = None
        """Kernels that are bound to the arrays of the last call."""

    @property
    def steps(self) -> int:
        return int(self.totals.item(0))

    def allocate(self, length: int, remedy: str = "env.num_envs") -> Steps:
        layout, size = self.envs.spaces.observations, (length, self.count)
        row_bytes = 4 * (layout.width * layout.dtype.itemsize + self.actor.record.itemsize) + 64
        require_memory(length * self.count * row_bytes, "The rollout", remedy)
        return Steps(
            obs=np.zeros((*size, layout.width), layout.dtype),
            action=np.zeros((*size, self.envs.spaces.actions.width), np.float32),
            reward=np.zeros(size),
            next_obs=np.zeros((*size, layout.width), layout.dtype),
            terminated=np.zeros(size, bool),
            truncated=np.zeros(size, bool),
            age=np.zeros(size, np.int64),
            extras=np.zeros(size, self.actor.record),
        )

    def collect(self, steps: Steps, explore: float) -> Steps:
        """Fills `steps`. Returns it, cut short if every environment's quota ran out."""
        envs, actor = self.envs, self.actor
        envs.start()
        actor.arrays.explore[0] = explore
        if not self._last or self._last[0] is not steps:
            self._last = steps, steps.for_kernels()
            self._native = self._writer = None
        if isinstance(envs, ClassicEnvs) and (tape := actor.compiled.tape()):
            if not self._native or self._native[0] is not tape:
                rest = envs.world, envs.outcome, actor.arrays, self._last[1], self._stats
                self._native = tape, bound(_roll_out, tape.player, tape.address, *rest)
            taken = self._native[1]()
        else:
            taken = self._roll_out(self._last[1])
        if taken == _FAILED:
            actor()  # which raises it
        if taken == _NOT_FINITE:
            raise diverged("The network's output")
        steps = steps.head(taken)
        if self.normalizer and self.normalizer.enabled:
            waited = steps.age[-1].min() == WAITED
            self.normalizer.observe(steps.obs[steps.valid] if waited else steps.obs)
        if self.rewards:
            self.rewards.transform(steps.reward, steps.age)
        return steps

    def drain_episodes(self) -> dict[str, float]:
        """Means, in raw rewards, over the episodes that ended since the last call."""
        episodes, returns, lengths = self.totals[1:].tolist()
        self.totals[1:] = 0
        if not episodes:
            return {}
        return {"return": returns / episodes, "episode_length": lengths / episodes}

    def keep_longest_in(self, longest: np.ndarray) -> None:
        """`longest` holds one number, which is kept at the length of the longest episode."""
        self._stats, self._last = self._stats._replace(longest=longest), None

    def forget_episodes_under_way(self) -> None:
        self.score[:] = self.length[:] = self.actor.carry[:] = 0

    def _roll_out(self, steps: Steps) -> int:
        """Returns how many rows of `steps` were filled, or `_NOT_FINITE`."""
        envs, act, arrays = self.envs, self.actor, self.actor.arrays
        prepare(arrays, envs.obs)
        for t, (action, extras) in enumerate(zip(steps.action, steps.extras, strict=True)):
            act()
            if not _take_outputs(arrays.outputs, action, extras):
                return _NOT_FINITE
            try:
                step = envs.step(action, self.quota)
            except NotFinite as error:
                error.step = self.steps + self.count
                raise
            if not self._writer or self._writer[0] is not step:
                fixed = step, envs.obs, arrays, steps, self._stats
                self._writer = step, bound(_write_down, *fixed, then=(t,))
            if not self._writer[1](t):
                break
        return t + 1
