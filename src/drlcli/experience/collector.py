"""Letting an actor act in environments, and writing down what happens."""

from typing import NamedTuple

import numpy as np

from drlcli.base.errors import NotFinite, diverged
from drlcli.base.kernels import kernel
from drlcli.base.memory import require_memory
from drlcli.envs.batch import Envs, Step
from drlcli.envs.classic import ClassicEnvs, World, step_all
from drlcli.experience.rewards import Rewards
from drlcli.nets.actor import Actor
from drlcli.nets.choosing import Chooser, choose
from drlcli.nets.inference import Perceptron, forward
from drlcli.nets.normalizer import Normalizer

WAITED = -1
_NO_QUOTA = 2**62


class Steps(NamedTuple):
    """Transitions, indexed [time, environment]."""

    obs: np.ndarray
    outputs: np.ndarray
    """The acting network's outputs, from which the policy that acted can be rebuilt."""
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    age: np.ndarray
    """The step's index in its episode, or `WAITED` where the environment took no step."""


class Ledger(NamedTuple):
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
def _write_down(step: Step, steps: Steps, t: int, ledger: Ledger, obs: np.ndarray) -> bool:
    """Returns whether any environment has episodes left."""
    _copy_rows(step.next_obs, steps.next_obs[t])
    if t + 1 < len(steps.obs):
        _copy_rows(obs, steps.obs[t + 1])
    going = False
    for env in range(len(step.reward)):
        moved = step.moved[env]
        steps.age[t, env] = ledger.length[env] if moved else WAITED
        steps.reward[t, env] = step.reward[env] if moved else 0.0
        steps.terminated[t, env] = moved and step.terminated[env]
        steps.truncated[t, env] = moved and step.truncated[env]
        ledger.totals[0] += moved
        ledger.score[env] += steps.reward[t, env]
        ledger.length[env] += moved
        if steps.terminated[t, env] or steps.truncated[t, env]:
            ledger.totals[1] += 1
            ledger.totals[2] += ledger.score[env]
            ledger.totals[3] += ledger.length[env]
            ledger.longest[0] = max(ledger.longest[0], ledger.length[env])
            ledger.score[env], ledger.length[env] = 0.0, 0
            ledger.quota[env] -= 1
        going |= ledger.quota[env] > 0
    return going


@kernel
def _roll_out(
    net: Perceptron,
    chooser: Chooser,
    explore: float,
    world: World,
    step: Step,
    steps: Steps,
    ledger: Ledger,
) -> int:
    """`Collector._roll_out`, for when it need never return to Python."""
    for t in range(len(steps.obs)):
        forward(net, world.obs, steps.outputs[t])
        if not choose(chooser, explore, world.obs, steps.outputs[t], steps.action[t]):
            return -1
        step_all(world, steps.action[t], ledger.quota, step)
        if not _write_down(step, steps, t, ledger, world.obs):
            return t + 1
    return len(steps.obs)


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
        self._ledger = Ledger(self.quota, self.score, self.length, self.totals, longest)

    @property
    def steps(self) -> int:
        return int(self.totals.item(0))

    def allocate(self, length: int, remedy: str = "env.num_envs") -> Steps:
        layout, size = self.envs.spaces.observations, (length, self.count)
        row_bytes = 4 * (layout.width * layout.dtype.itemsize + self.actor.output_width) + 64
        require_memory(length * self.count * row_bytes, "The rollout", remedy)
        return Steps(
            obs=np.zeros((*size, layout.width), layout.dtype),
            outputs=np.zeros((*size, self.actor.output_width), np.float32),
            action=np.zeros((*size, self.envs.spaces.actions.width), np.float32),
            reward=np.zeros(size),
            next_obs=np.zeros((*size, layout.width), layout.dtype),
            terminated=np.zeros(size, bool),
            truncated=np.zeros(size, bool),
            age=np.zeros(size, np.int64),
        )

    def collect(self, steps: Steps, explore: float) -> Steps:
        """Fills `steps`. Returns it, cut short if every environment's quota ran out."""
        envs, actor = self.envs, self.actor
        envs.start()
        actor.refresh()
        steps.obs[0] = envs.obs
        if isinstance(envs, ClassicEnvs) and (net := actor.inference.perceptron) is not None:
            rest = envs.world, envs.outcome, steps, self._ledger
            taken = _roll_out(net, actor.chooser, explore, *rest)
        else:
            taken = self._roll_out(steps, explore)
        if taken < 0:
            raise diverged("The network's output")
        if taken < len(steps.obs):
            steps = Steps(*(column[:taken] for column in steps))
        if self.normalizer and self.normalizer.enabled:
            waited = steps.age[-1].min() == WAITED
            self.normalizer.observe(steps.obs[steps.age != WAITED] if waited else steps.obs)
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
        self._ledger = self._ledger._replace(longest=longest)

    def forget_episodes_under_way(self) -> None:
        self.score[:] = self.length[:] = 0

    def _roll_out(self, steps: Steps, explore: float) -> int:
        """Returns how many rows of `steps` were filled, or −1 if the network gave a NaN."""
        envs, act = self.envs, self.actor.act
        for t, (outputs, action) in enumerate(zip(steps.outputs, steps.action, strict=True)):
            if not act(envs.obs, explore, outputs, action):
                return -1
            try:
                step = envs.step(action, self.quota)
            except NotFinite as error:
                error.step = self.steps + self.count
                raise
            if not _write_down(step, steps, t, self._ledger, envs.obs):
                return t + 1
        return len(steps.obs)
