"""Scoring the greedy policy, in environments of its own, without touching the training."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch

from drlcli.base.errors import say
from drlcli.envs.task import Task
from drlcli.experience.collector import Collector
from drlcli.experience.rollouts import quotas
from drlcli.maths.returns import running_returns
from drlcli.nets.actor import Actor
from drlcli.nets.compiling import Runtime
from drlcli.nets.model import Model
from drlcli.training.runtime import own_generators

_MOST_ENVS = 16


class Score(NamedTuple):
    returns: np.ndarray
    steps: int

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    def as_result(self) -> dict[str, Any]:
        """A final score's part of `result.json`."""
        return {"eval_return": self.mean, "eval_return_std": self.std}


class Evaluator:
    def __init__(self, task: Task, model: Model, runtime: Runtime, cap: int) -> None:
        self._cap = None if task.has_time_limit else cap
        self._task = task.limited_to(cap) if self._cap else task
        self._model, self._runtime = model, runtime.without_builds()
        self.is_cheap = task.compiled
        self._likely_length: float = task.time_limit or cap

    def __call__(
        self, episodes: int, seed: int, on_progress: Callable[[], None] = lambda: None
    ) -> Score:
        task = self._task
        count = min(episodes, task.blueprint.settings.num_envs, _MOST_ENVS)
        alone = not task.takes_long(episodes * self._likely_length)
        with (
            own_generators(),
            closing(task.open(count, seed, alone=alone, threads=torch.get_num_threads())) as envs,
        ):
            collector = Collector(envs, Actor(self._model, count, seed, 1.0, self._runtime))
            collector.quota[:] = quotas(episodes, count)
            buffer = collector.allocate(1024 if task.compiled else 32)
            returns, so_far, capped = [], np.zeros(count), 0
            while collector.quota.any():
                steps = collector.collect(buffer, explore=0.0)
                totals = running_returns(steps.reward, steps.age == 0, 1.0, so_far)
                returns.append(totals[steps.terminated | steps.truncated])
                capped += int((steps.age[steps.truncated] + 1 == self._cap).sum())
                on_progress()
        self._likely_length = collector.steps / episodes
        if capped:
            say(
                f"{capped} of {episodes} evaluation episodes were cut at {self._cap:,} steps, as "
                "the environment has no time limit. eval.max_episode_steps sets that cap."
            )
            self._cap = None  # said once
        return Score(np.concatenate(returns), collector.steps)
