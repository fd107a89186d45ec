"""The adapter for copies of a Gymnasium environment, in this process and in workers."""

import functools
import importlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from drlcli.base.processes import Worker, close_all
from drlcli.base.seeds import derive
from drlcli.envs import process_state
from drlcli.envs.batch import Spaces, Step
from drlcli.envs.building import EnvFactory
from drlcli.envs.calls import CallLog, encode_answer
from drlcli.envs.env_copy import EnvCopy
from drlcli.envs.figures import Figures
from drlcli.envs.resumable import ResumableEnv, outcome_dtype
from drlcli.envs.statics import statics_of
from drlcli.envs.trial import Findings


class Group:
    """The copies that one process steps. Each method takes and returns an entry for each."""

    def __init__(
        self,
        factory: EnvFactory,
        findings: Findings,
        spaces: Spaces,
        seeds: list[int],
        info_keys: Sequence[str],
        raw: np.ndarray,
    ) -> None:
        """`raw` is where the outcomes go, as bytes, which are quick to pickle."""
        self._raw, outcomes = raw, raw.view(outcome_dtype(spaces, info_keys))
        self._decode, self._findings = spaces.actions.decode, findings
        if findings.uses_torch:
            importlib.import_module("torch")
        factory = factory.imported()
        self.copies: list[EnvCopy] = []
        self._envs: list[ResumableEnv] = []
        try:
            for seed, outcome in zip(seeds, outcomes, strict=True):
                self.copies.append(copy := EnvCopy(factory, seed, not findings.is_gymnasiums))
                env = ResumableEnv(copy, spaces, findings.mask_source, info_keys, outcome)
                self._envs.append(env)
            self._statics = statics_of(self.copies[0], factory)
            for env in self._envs if findings.copies == "together" else ():
                env.watch(self._statics.definitions)
        except BaseException:
            self.close()
            raise
        finally:
            process_state.leave()

    def outcomes(self) -> np.ndarray:
        return self._raw

    def step(self, actions: np.ndarray, active: list[bool]) -> np.ndarray:
        try:
            for index, action in enumerate(self._decode(actions)):
                if active[index]:
                    self._envs[index].step(action, actions[index])
        finally:
            process_state.leave()
        return self._raw

    def restart(self) -> np.ndarray:
        with _leaving():
            for env in self._envs:
                env.restart()
        return self._raw

    def call(self, calls: list[str]) -> list[str]:
        with _leaving():
            pairs = zip(self._envs, calls, strict=True)
            return [encode_answer(env.call(call)) for env, call in pairs]

    def states(self) -> list[dict[str, Any]]:
        obstacle = self._statics.obstacle()
        return [{"obstacle": obstacle} if obstacle else env.export_state() for env in self._envs]

    def replay(self, states: list[dict[str, Any]]) -> list[str | None]:
        with _leaving():
            return [env.replay(state) for env, state in zip(self._envs, states, strict=True)]

    def close(self) -> None:
        with _leaving():
            while self.copies:
                self.copies.pop().close()


@contextmanager
def _leaving() -> Iterator[None]:
    try:
        yield
    finally:
        process_state.leave()


class GymnasiumEnvs:
    """Its copies are built by `start` or by a restore, whichever comes first."""

    def __init__(
        self,
        factory: EnvFactory,
        findings: Findings,
        spaces: Spaces,
        numbers: range,
        seed: int,
        workers: int,
        info_keys: Sequence[str],
    ) -> None:
        """`numbers` are those of its copies, among all that come of this seed."""
        self.spaces, self._findings, self._info_keys = spaces, findings, info_keys
        self._factory, self._numbers, self._seed = factory, numbers, seed
        self.interrupted, self.calls_users_code = "", not findings.is_gymnasiums
        self._figures = Figures(info_keys)
        count, layout = len(numbers), spaces.observations
        self._outcomes = np.zeros(count, outcome_dtype(spaces, info_keys))
        self._raw = self._outcomes.view(np.uint8).reshape(count, -1)
        self.obs = np.zeros((count, layout.width), layout.dtype)
        ending = {key: self._outcomes[key] for key in ("reward", "terminated", "truncated")}
        self._step = Step(np.zeros_like(self.obs), **ending, moved=np.zeros(count, bool))
        self._newest = self._step.next_obs[:, -layout.frame_width :], self._outcomes["next"]
        self.info, self._calls = self._outcomes["info"], CallLog()
        self._steps = self._built_at = 0
        self._is_whole = True

        apart = findings.copies == "apart"
        bounds = np.linspace(0, count, (count if apart else min(workers + 1, count)) + 1)
        self._spans = [slice(*pair) for pair in itertools.pairwise(bounds.astype(int).tolist())]
        self._own_span = None if apart else self._spans.pop(0)
        self._workers: list[Worker] = []
        self.local: Group | None = None

    def start(self) -> None:
        if self.local or self._workers:
            return
        # 31 bits, which every simulator takes. Copies that are built later get other episodes.
        seeds = [derive(self._seed, number, self._built_at) % 2**31 for number in self._numbers]

        def builder(span: slice) -> functools.partial[Group]:
            shared = self._factory, self._findings, self.spaces
            return functools.partial(Group, *shared, seeds[span], self._info_keys, self._raw[span])

        try:
            for span in self._spans:
                self._workers.append(Worker("An environment worker", builder(span)))
                self._workers[-1].send("outcomes")
            if self._own_span:
                self.local = builder(self._own_span)()
            self._begin_all([worker.receive() for worker in self._workers])
        except BaseException:
            self.close()
            raise

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        step, (newest, frames) = self._step, self._newest
        moving = np.greater(active, 0, out=step.moved).tolist()
        self._is_whole = False
        if self._workers:
            self._take(self._each("step", actions, moving))
        elif self.local:  # it writes straight into `_outcomes`
            self.local.step(actions, moving)
        self._is_whole = True
        self._steps += 1
        if self.spaces.observations.frames > 1:
            step.next_obs[:, : -frames.shape[1]] = self.obs[:, frames.shape[1] :]
        newest[...] = frames
        moved: Any = ... if all(moving) else step.moved
        self.obs[moved] = step.next_obs[moved]
        terminated, truncated, ended = step.terminated.tolist(), step.truncated.tolist(), []
        for env, moves in enumerate(moving):
            if moves and (terminated[env] or truncated[env]):
                self._begin(env)
                ended.append(env)
        if self._info_keys:
            self._figures.add(self.info[ended], self.info[moved])
        return step

    def restart(self) -> None:
        self._begin_all(self._each("restart"))

    def drain_info(self) -> dict[str, float]:
        return self._figures.drain()

    @contextmanager
    def lent(self) -> Iterator[None]:
        totals = self._figures.totals.copy()
        try:
            yield
        finally:
            self._figures.totals[:] = totals

    def call(self, call: str) -> list[str]:
        self.start()
        answers = list(itertools.chain(*self._each("call", [call] * len(self.obs))))
        self._calls.add(call)
        return answers

    def export_state(self) -> dict[str, Any]:
        obstacle = self._findings.obstacle or ("" if self._is_whole else "it had failed")
        if not obstacle:
            self.start()
        states = [] if obstacle else list(itertools.chain(*self._each("states")))
        obstacle = next((each["obstacle"] for each in states if "obstacle" in each), obstacle)
        copies = {} if obstacle else {str(index): state for index, state in enumerate(states)}
        return {
            "obs": self.obs,
            "info": self._figures.export_state(),
            "steps": self._steps,
            "built_at": self._built_at,
            "obstacle": obstacle,
            "copies": copies,
            "calls": self._calls.export_state(),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self._figures.restore_state(state["info"])
        self._steps, self.interrupted = state["steps"], state["obstacle"] or self._findings.obstacle
        self._built_at = self._steps if self.interrupted else state["built_at"]
        self._calls.restore_state(state.get("calls", []))
        self.start()
        if not self.interrupted:
            faults = itertools.chain(*self._each("replay", list(state["copies"].values())))
            self.interrupted = next(filter(None, faults), "")
            if not self.interrupted:
                self.obs[:] = state["obs"]
            elif self._calls:  # these copies have had some of the calls, and new ones get them all
                self.close()
                self._built_at = self._steps
                self.start()
            else:
                self.restart()
        if self.interrupted and self._calls:
            for call in self._calls:
                self._each("call", [call] * len(self.obs))
            self.restart()

    def close(self) -> None:
        workers, local, self._workers, self.local = self._workers, self.local, [], None
        with ExitStack() as stack:
            stack.callback(close_all, workers)
            if local:
                local.close()

    def _each(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every group at once, each with its part of each argument."""
        for worker, span in zip(self._workers, self._spans, strict=True):
            worker.send(method, *[each[span] for each in arguments])
        answers, waiting = [], iter(self._workers)
        try:
            if self.local:
                own = [each[self._own_span] for each in arguments]
                answers.append(getattr(self.local, method)(*own))
            answers += (worker.receive() for worker in waiting)
        except Exception:
            for worker in waiting if method == "call" else ():  # a checkpoint is still to be made
                with suppress(Exception):
                    worker.receive()
            raise
        return answers

    def _take(self, outcomes: list[np.ndarray]) -> None:
        """Those of the workers, which come last. The local group's are in place already."""
        for span, raw in zip(reversed(self._spans), reversed(outcomes), strict=False):
            self._raw[span] = raw

    def _begin_all(self, outcomes: list[np.ndarray]) -> None:
        self._take(outcomes)
        for env in range(len(self.obs)):
            self._begin(env)

    def _begin(self, env: int) -> None:
        """An episode's first frame fills the whole stack."""
        self.obs[env].reshape(self.spaces.observations.frames, -1)[:] = self._outcomes["first"][env]
