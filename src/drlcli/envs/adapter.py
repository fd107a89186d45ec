"""Gymnasium environments as a batch, in this process and, if that is faster, in workers too."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from drlcli.base.errors import say
from drlcli.base.processes import Worker
from drlcli.base.seeds import derive
from drlcli.envs.batch import Spaces, Step
from drlcli.envs.building import Blueprint
from drlcli.envs.instance import Instance, outcome_dtype


class Share:
    """The instances that one process steps. Each method returns one entry for each."""

    def __init__(
        self,
        blueprint: Blueprint,
        spaces: Spaces,
        seeds: list[int],
        info_keys: Sequence[str],
        raw: np.ndarray,
    ) -> None:
        """`raw` is where the outcomes go, as bytes, which are quick to pickle."""
        self._raw, outcomes = raw, raw.view(outcome_dtype(spaces, info_keys))
        self._decode = spaces.actions.decode
        self.instances = [
            Instance(blueprint, spaces, seed, info_keys, outcomes[i])
            for i, seed in enumerate(seeds)
        ]

    def outcomes(self) -> np.ndarray:
        return self._raw

    def step(self, actions: np.ndarray, active: list[int]) -> np.ndarray:
        for index, action in enumerate(self._decode(actions)):
            if active[index]:
                self.instances[index].step(action, actions[index])
        return self._raw

    def states(self) -> list[dict[str, Any]]:
        return [instance.export_state() for instance in self.instances]

    def replay(self, states: list[dict[str, Any]]) -> list[bool]:
        return [each.replay(state) for each, state in zip(self.instances, states, strict=True)]

    def restart_after(self, episodes: list[int]) -> np.ndarray:
        for instance, episode in zip(self.instances, episodes, strict=True):
            instance.restart_after(episode)
        return self._raw

    def close(self) -> None:
        for instance in self.instances:
            instance.env.close()


class GymnasiumEnvs:
    def __init__(
        self,
        blueprint: Blueprint,
        spaces: Spaces,
        count: int,
        seed: int,
        first: int,
        workers: int,
        info_keys: Sequence[str],
    ) -> None:
        self.spaces, self._info_keys, self._count = spaces, info_keys, count
        self.interrupted = False
        self._info_totals = np.zeros((2, 2, len(info_keys)))  # [final, any step][sum, count]
        layout = spaces.observations
        self._outcomes = np.zeros(count, outcome_dtype(spaces, info_keys))
        self._raw = self._outcomes.view(np.uint8).reshape(count, -1)
        self.obs = np.zeros((count, layout.width), layout.dtype)
        ending = (self._outcomes[key] for key in ("reward", "terminated", "truncated"))
        self._step = Step(np.zeros_like(self.obs), *ending)
        self._newest = self._step.next_obs[:, -layout.frame_width :], self._outcomes["next"]

        bounds = np.linspace(0, count, min(workers + 1, count) + 1).astype(int).tolist()
        self._spans = [slice(*pair) for pair in itertools.pairwise(bounds)]
        seeds = [derive(seed, first + index) for index in range(count)]
        builders = [
            functools.partial(Share, blueprint, spaces, seeds[span], info_keys, self._raw[span])
            for span in self._spans
        ]
        self._workers = [Worker("An environment worker", build) for build in builders[1:]]
        try:
            self.local = builders[0]()
            self._begin_all("outcomes")
        except BaseException:
            self._close_workers()
            raise

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        moving = active.tolist()
        if self._workers:
            self._refresh("step", actions, moving)
        else:  # it writes straight into `_outcomes`
            self.local.step(actions, moving)
        step, (newest, frames) = self._step, self._newest
        if self.spaces.observations.frames > 1:
            step.next_obs[:, : -frames.shape[1]] = self.obs[:, frames.shape[1] :]
        newest[...] = frames
        moved: Any = ... if all(moving) else active > 0
        self.obs[moved] = step.next_obs[moved]
        terminated, truncated, ended = step.terminated.tolist(), step.truncated.tolist(), []
        for env, moves in enumerate(moving):
            if moves and (terminated[env] or truncated[env]):
                self._begin(env)
                ended.append(env)
        if self._info_keys:
            for totals, which in zip(self._info_totals, (ended, moved), strict=True):
                figures = self._outcomes["info"][which]
                totals += np.nansum(figures, axis=0), np.isfinite(figures).sum(axis=0)
        return step

    def drain_info(self) -> dict[str, float]:
        means = {
            f"{key}{suffix}": total / count
            for suffix, totals in zip(("", "_per_step"), self._info_totals, strict=True)
            for key, (total, count) in zip(self._info_keys, totals.T, strict=True)
            if count
        }
        self._info_totals[:] = 0
        return means

    def export_state(self) -> dict[str, Any]:
        states = itertools.chain(*self._each("states"))
        return {
            "obs": self.obs,
            "info": dict(zip(self._info_keys, self._info_totals.T.tolist(), strict=True)),
            "instances": {str(index): state for index, state in enumerate(states)},
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        for index, key in enumerate(self._info_keys):
            self._info_totals.T[index] = state["info"].get(key, 0)
        states = [state["instances"][str(index)] for index in range(self._count)]
        self.obs[:] = state["obs"]
        self.interrupted = not all(itertools.chain(*self._each("replay", states)))
        if self.interrupted:
            say(
                "The environment cannot be restored exactly: the same seed and actions led to "
                "other states. Going on from fresh episodes; all else is as it was."
            )
            self._begin_all("restart_after", [each["episode"] for each in states])

    def close(self) -> None:
        self._close_workers()
        self.local.close()

    def _close_workers(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _each(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every share at once, each with its part of each argument."""
        for worker, span in zip(self._workers, self._spans[1:], strict=True):
            worker.send(method, *[each[span] for each in arguments])
        own = getattr(self.local, method)(*[each[self._spans[0]] for each in arguments])
        return [own, *(worker.receive() for worker in self._workers)]

    def _refresh(self, method: str, *arguments: Any) -> None:
        for span, raw in zip(self._spans, self._each(method, *arguments), strict=True):
            self._raw[span] = raw

    def _begin_all(self, method: str, *arguments: Any) -> None:
        self._refresh(method, *arguments)
        for env in range(self._count):
            self._begin(env)

    def _begin(self, env: int) -> None:
        """An episode's first frame fills the whole stack."""
        self.obs[env].reshape(self.spaces.observations.frames, -1)[:] = self._outcomes["first"][env]
