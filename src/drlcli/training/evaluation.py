"""Playing episodes to score a policy, in copies of the environment that serve nothing else."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from drlcli.base import global_generators
from drlcli.base.errors import say
from drlcli.base.state import export_state, restore_state
from drlcli.envs.batch import Envs, Step
from drlcli.envs.task import Task
from drlcli.experience.collector import Collector
from drlcli.experience.rollouts import quotas
from drlcli.jit.compiled import checked_once
from drlcli.maths.returns import running_returns
from drlcli.nets.actor import Actor
from drlcli.nets.compiling import Runtime
from drlcli.nets.model import Model
from drlcli.training.scores import Score

_FEWEST_COPIES, _MOST_COPIES = 4, 16
_LEAST_CAP, _PATIENCE = 10_000, 10
"""With no time limit, an episode is cut at twice the longest that has ended, or at `_LEAST_CAP`.
The first to get there may run on for `_PATIENCE` times as long, in case it does end."""


def usual_cap(longest: int) -> int:
    return max(_LEAST_CAP, 2 * longest)


class _NotingEnds:
    """Stands in for `Envs`, and keeps the figures with which each episode ended."""

    def __init__(self, envs: Envs) -> None:
        self._envs = envs
        self.figures: list[np.ndarray] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        step = self._envs.step(actions, active)
        self.figures += list(self._envs.info[step.moved & (step.terminated | step.truncated)])
        return step


class _Episodes(NamedTuple):
    """An entry for each, in the order of their ends."""

    returns: np.ndarray
    length: np.ndarray
    terminated: np.ndarray
    cut: np.ndarray
    figures: np.ndarray


class Evaluator:
    """Its copies are built once, and go on from one evaluation to the next, as a script's would."""

    def __init__(
        self,
        task: Task,
        model: Model,
        runtime: Runtime,
        seed: int,
        most_episodes: int,
        cap: int | None,
        longest: np.ndarray,
        info_keys: Sequence[str] = (),
        ground: str = "",
    ) -> None:
        """`longest` holds the length of training's longest episode. Copies that were saved on
        another `ground` are not restored."""
        self._info_keys, self._ground = info_keys, ground
        self._task, self._model, self._seed = task, model, seed
        self._runtime = runtime
        self._actor: Actor | None = None
        self._given_cap, self._trainings_longest = cap, longest
        self._most_episodes = most_episodes
        # Copies that each began a data set from its start would score only that start.
        repeats = task.findings.is_gymnasiums and task.findings.has_time_limit
        most = min(most_episodes, max(task.factory.settings.num_envs, _FEWEST_COPIES), _MOST_COPIES)
        self._count = max(most, 1) if repeats else 1
        self.is_cheap = task.compiled
        self.can_sample = model.stochastic
        self.interrupted = ""
        self._envs: Envs | None = None
        self._lender: Collector | None = None
        self._longest, self._endless, self._said_cut = np.zeros(1, np.int64), False, False
        self._settled: dict[str, Any] = {"envs": None, "longest": 0, "endless": False}

    def borrow_from(self, training: Collector) -> None:
        """For an environment that can exist only once."""
        self._lender = training

    def __call__(
        self,
        episodes: int,
        seed: int,
        on_progress: Callable[[], None] = lambda: None,
        sampled: bool = False,
    ) -> Score:
        envs = self._opened(seed)
        count = len(envs.obs)
        actor = self._actor = self._actor or Actor(
            self._model, self._runtime, count, keeps_extras=False
        )
        actor.reset(seed)
        with (
            global_generators.torchs_kept(),  # a user's network may draw from it
            envs.lent(),
            nullcontext() if envs.calls_users_code else checked_once(),
        ):
            if self._lender and self._lender.length.any():  # training's episode is played out first
                self._lender.forget_episodes_under_way()
                self._play(envs, actor, 1, True, on_progress)
            score = self._play(envs, actor, episodes, sampled, on_progress)
        if score.cut and not self._said_cut:
            self._said_cut = True
            say(
                f"Evaluation episodes were cut at {self.cap:,} steps, as the environment has no "
                "time limit. eval.max_episode_steps sets that cap."
            )
        return score

    @property
    def cap(self) -> int:
        longest = max(self._longest.item(), self._trainings_longest.item())
        return self._given_cap or usual_cap(longest)

    def settle(self) -> None:
        """Call when an evaluation is complete. A checkpoint never holds half of one."""
        envs = copy.deepcopy(export_state(self._envs)) if self._envs else self._settled["envs"]
        self._settled = {"envs": envs, "longest": self._longest.item(), "endless": self._endless}

    def export_state(self) -> dict[str, Any]:
        return self._settled | {"ground": self._ground}

    def restore_state(self, state: dict[str, Any]) -> None:
        if state.get("ground", "") == self._ground:
            self._settled = copy.deepcopy(state)
            self._longest[:], self._endless = state["longest"], state["endless"]

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _opened(self, seed: int) -> Envs:
        task = self._task
        if self._lender:
            return self._lender.envs
        if task.compiled:
            return task.open(self._count, seed)
        if not self._envs:
            spec = task.factory.spec
            steps = self._most_episodes * ((spec and spec.max_episode_steps) or _LEAST_CAP)
            alone, threads = not task.takes_long(steps), torch.get_num_threads()
            self._envs = task.open(self._count, self._seed, self._info_keys, alone, threads=threads)
            saved = self._settled["envs"]
            if saved and len(saved["obs"]) == self._count:  # or eval.* has been changed
                restore_state(self._envs, saved)
                self.interrupted = self._envs.interrupted
        return self._envs

    def _play(
        self,
        envs: Envs,
        actor: Actor,
        episodes: int,
        sampled: bool,
        on_progress: Callable[[], None],
    ) -> Score:
        noting, keys = _NotingEnds(envs), () if self._task.compiled else self._info_keys
        collector = Collector(cast(Envs, noting) if keys else envs, actor)
        collector.keep_longest_in(self._longest)
        collector.quota[:] = quotas(episodes, collector.count)
        buffer = collector.allocate(1024 if self._task.compiled else 32)
        played, so_far = [], np.zeros(collector.count)
        capped = not self._task.findings.has_time_limit  # and then there is one copy
        at_cap: _Episodes | None = None
        while collector.quota.any():
            limit = self.cap * (1 if at_cap is None else _PATIENCE)
            rows = limit - collector.length.item() if capped else len(buffer.obs)
            steps = collector.collect(buffer.head(rows), float(sampled))
            totals = running_returns(steps.reward, steps.age == 0, 1.0, so_far)
            if count := (ends := steps.terminated | steps.truncated).sum():
                figures, noting.figures = np.reshape(noting.figures, (count, len(keys))), []
                lengths, uncut = steps.age[ends] + 1, np.zeros(count, bool)
                played.append(
                    _Episodes(totals[ends], lengths, steps.terminated[ends], uncut, figures)
                )
                at_cap = None
            elif capped and collector.length.item() >= limit:
                flags = np.array([False]), np.array([True])
                now = _Episodes(so_far.copy(), collector.length.copy(), *flags, envs.info.copy())
                if at_cap is None and not (self._given_cap or self._endless):
                    at_cap = now
                    continue
                played.append(at_cap or now)
                at_cap, self._endless = None, True
                envs.restart()
                collector.forget_episodes_under_way()
                collector.quota -= 1
            on_progress()
        whole = _Episodes(*map(np.concatenate, zip(*played, strict=True)))
        columns = {"length": whole.length, "terminated": whole.terminated, "cut": whole.cut}
        info = dict(zip(keys, whole.figures.T, strict=True))
        return Score(whole.returns, collector.steps, int(whole.cut.sum()), sampled, columns, info)
