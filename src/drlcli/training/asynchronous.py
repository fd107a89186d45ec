"""The driver of an asynchronous algorithm: worker processes that learn on shared weights.

A worker copies the shared weights, takes a rollout and one ordinary step, and adds the change that
the step made to the shared weights. Optimiser and normaliser statistics lie in shared memory
outright. Nothing is locked (Mnih et al. 2016; Recht et al. 2011).
"""

import functools
import tempfile
import time
from contextlib import closing
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from drlcli.algos.catalogue import FOR_ONE_PROCESS
from drlcli.base.errors import NotFinite, UserError
from drlcli.base.processes import Worker, close_all
from drlcli.base.seeds import derive
from drlcli.base.state import export_state, restore_state
from drlcli.envs.calls import CallLog
from drlcli.training.learner import Agent, Learner, Recipe
from drlcli.training.reports import MeanMetrics, Report

_SHIFT_SECONDS = 0.1
"""How long a worker learns before it reports."""


def _statistics(agent: Agent) -> list[tuple[Any, str]]:
    owners: list[Any] = [*agent.setup.optimizers, agent.normalizer]
    return [(owner, name) for owner in owners for name in owner.saved] + [
        (agent.rewards, "moments"),
        (agent, "longest_episode"),
    ]


def _arrays(agent: Agent) -> list[np.ndarray]:
    """What the workers share: each optimiser's weights, then the statistics."""
    weights = [optimizer.weights.flat for optimizer in agent.setup.optimizers]
    statistics = [getattr(owner, name) for owner, name in _statistics(agent)]
    return [export_state(each) for each in (*weights, *statistics)]


def _mapped(folder: str, count: int) -> list[np.ndarray]:
    return [np.asarray(np.load(Path(folder, f"{i}.npy"), mmap_mode="r+")) for i in range(count)]


class _AsynchronousLearner:
    def __init__(self, recipe: Recipe, seed: int, folder: str) -> None:
        torch.set_num_threads(1)
        self._learner = Learner(recipe, seed, alone=True)
        self._agent = agent = self._learner.agent
        own, count = _arrays(agent), len(agent.setup.optimizers)
        shared = _mapped(folder, len(own))
        self._weights = list(zip(own[:count], shared[:count], strict=True))
        for (owner, name), array in zip(_statistics(agent), shared[count:], strict=True):
            is_tensor = isinstance(getattr(owner, name), torch.Tensor)
            setattr(owner, name, torch.from_numpy(array) if is_tensor else array)
        self._learner.collector.keep_longest_in(agent.longest_episode)

    def ready(self, calls: list[str]) -> None:
        """`calls` are those that the environments had before a resume."""
        self._agent.normalizer.publish()
        for call in calls:
            self.call_envs(call)
        if calls:
            self._learner.collector.envs.restart()

    def call_envs(self, call: str) -> list[str]:
        return self._learner.call_envs(call)

    def work(self, progress: float, most_steps: int) -> Report:
        learner, began, before = self._learner, time.monotonic(), self._learner.steps
        while learner.steps - before < most_steps and time.monotonic() - began < _SHIFT_SECONDS:
            copies = [shared.copy() for _, shared in self._weights]
            for (own, _), copy in zip(self._weights, copies, strict=True):
                own[:] = copy
            learner.advance(progress)
            for (own, shared), copy in zip(self._weights, copies, strict=True):
                shared += own - copy
        return learner.report(learner.steps - before)

    def close(self) -> None:
        self._learner.close()


class Asynchronous:
    """Its own agent is a snapshot of the shared one, to evaluate and to save."""

    calls_users_code = True

    def __init__(self, recipe: Recipe, workers: int) -> None:
        if recipe.settings.device != "cpu":
            raise UserError(
                f"{recipe.settings.algo.name}'s workers share weights in main memory. "
                f"Use device=cpu, or {FOR_ONE_PROCESS}."
            )
        self.agent, self.steps = Agent(recipe, recipe.settings.seed), 0
        self._recipe, self._count = recipe, workers
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._reports: list[Report] = []
        self._calls = CallLog()
        self._shared: list[np.ndarray] = []
        self._means = MeanMetrics()

    def advance(self, progress: float) -> None:
        self._wait_for(1)
        while self._reports:  # only here, so that the step stands still for a callback
            self.steps += (report := self._reports.pop()).steps
            self._means.add(report)
        shift = self._recipe.settings.total_steps // (100 * self._count)
        while self._idle:
            self._idle.pop().send("work", progress, max(shift, 1))
        for own, shared in zip(_arrays(self.agent), self._shared, strict=True):
            own[...] = shared
        self.agent.normalizer.publish()
        self.agent.rewards.publish()

    def check(self) -> None:
        """Each worker checks its losses before it reports."""

    def drain(self) -> dict[str, float]:
        return self._means.drain()

    def call_envs(self, call: str) -> list[str]:
        self._wait_for(self._count)
        answers = []
        for worker in self._workers:
            worker.send("call_envs", call)
            answers += worker.receive()
        self._calls.add(call)
        return answers

    def export_state(self) -> dict[str, Any]:
        calls = self._calls.export_state()
        return {"agent": export_state(self.agent), "steps": self.steps, "calls": calls}

    def restore_state(self, state: dict[str, Any]) -> None:
        restore_state(self.agent, state["agent"])
        self.steps = state["steps"]
        self._calls.restore_state(state.get("calls", []))
        self.agent.interrupted = f"{self._recipe.settings.algo.name}'s workers do not save theirs"

    def close(self) -> None:
        workers, self._workers = self._workers, []
        with closing(self.agent.evaluation):
            close_all(workers)

    def _start(self) -> None:
        arrays = _arrays(self.agent)
        # The files go once every worker has mapped them, so a kill leaves nothing behind.
        with tempfile.TemporaryDirectory(prefix="drl-shared-") as folder:
            for index, array in enumerate(arrays):
                np.save(Path(folder, f"{index}.npy"), array)
            self._shared = _mapped(folder, len(arrays))
            for index in range(self._count):
                seed = derive(self._recipe.settings.seed, "worker", index, self.steps)
                build = functools.partial(_AsynchronousLearner, self._recipe, seed, folder)
                name = f"{self._recipe.settings.algo.name}'s worker {index}"
                self._workers.append(Worker(name, build))
                self._workers[-1].send("ready", list(self._calls))
            for worker in self._workers:
                worker.receive()
        self._idle = list(self._workers)

    def _wait_for(self, idle: int) -> None:
        if not self._workers:
            self._start()
        while len(self._idle) < idle:
            busy = [worker for worker in self._workers if worker not in self._idle]
            for worker in cast(list[Worker], wait(cast(Any, busy))):
                try:
                    self._reports.append(worker.receive())
                except NotFinite as error:
                    error.step = None  # it counts that worker's steps alone
                    raise
                self._idle.append(worker)
