"""A task: an environment that has been tried out, and of which batches can be opened."""

import copy
import math
from collections.abc import Sequence
from typing import Any

from drlcli.base.errors import UserError
from drlcli.base.processes import usable_cores
from drlcli.envs import classic
from drlcli.envs.batch import Envs, Spaces
from drlcli.envs.building import EnvFactory, Wrap
from drlcli.envs.gymnasium_envs import GymnasiumEnvs
from drlcli.envs.statics import keeps_state_in
from drlcli.envs.trial import Trial

_SECONDS_A_ROUND_TRIP = 60e-6
# torch's idle threads spin for milliseconds. On two cores they hold the one that a worker needs.
_SECONDS_A_CROWDED_TRIP = 5e-3
_LEAST_SECONDS_OF_STEPPING = 2.0  # a worker takes 0.3 s to start, and more if it imports torch
_OWN_SECONDS_A_STEP = 15e-6  # to swap generators, check and pack it, which a worker also does
_MOST_COPIES_APART = 256


class Task:
    """It holds the copies that it was tried out on, so close it."""

    def __init__(
        self, factory: EnvFactory, is_new: bool = True, metrics: Sequence[str] = ()
    ) -> None:
        """A run that has begun may go on with what a new one would be refused. `metrics` are keys
        that `info` must hold when an episode ends."""
        self.factory, settings = factory.imported(), factory.settings
        trial = Trial(self.factory, is_new, metrics)
        self._trial: Trial | None = trial
        self.spaces, self.findings = trial.spaces, trial.findings
        changed = settings.kwargs or settings.wrappers or settings.frame_stack > 1
        self._classic = (
            None if changed or settings.backend == "gymnasium" else classic.TASKS.get(settings.id)
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trial": None}

    def close(self) -> None:
        if self._trial:
            self._trial.close()

    @property
    def compiled(self) -> bool:
        return self._classic is not None

    @property
    def exists_once(self) -> bool:
        return self.findings.copies == "one"

    def adopt(self, spaces: Spaces) -> None:
        """Makes its observations read as they do in `spaces`, which must have the same layout."""
        self.spaces.observations.origin[:] = spaces.observations.origin

    def beside(self, factory: EnvFactory, is_new: bool, metrics: Sequence[str]) -> Task:
        """A task whose copies are to exist along with this one's, and not to change them."""
        assert self._trial
        shared = None if self.findings.is_gymnasiums else self._trial.statics()
        other = Task(factory, is_new, metrics)
        # As when a constructor loads its split of the data into a global.
        name = shared.rewritten() if shared and other.findings.copies == "together" else None
        if name and factory.settings.copies == "auto":
            other.findings = copy.replace(
                other.findings, copies="apart", cause=keeps_state_in(name)
            )
        return other

    def filmed(self, camera: Wrap) -> Task:
        task = copy.copy(self)
        task.factory, task._classic = copy.replace(self.factory, camera=camera), None
        task.findings = copy.replace(self.findings, copies="one")  # the camera is in this process
        return task

    def require_room_for(self, copies: int, remedy: str = "Set env.num_envs=1") -> None:
        cause = self.findings.cause
        if self.exists_once and copies > 1:
            raise UserError(
                f"Only one copy of the environment can exist: {cause}. {remedy}. "
                "If its copies are meant to differ, set env.copies=together."
            )
        if self.findings.copies == "apart" and copies > _MOST_COPIES_APART:
            raise UserError(
                f"Each copy of the environment needs a process, as {cause}. "
                f"Keep env.num_envs within {_MOST_COPIES_APART}."
            )
        if self.findings.copies == "apart":
            self.factory.require_sendable(f"Each copy needs one, as {cause}.")

    def open(
        self,
        count: int,
        seed: int,
        info_keys: Sequence[str] = (),
        alone: bool = False,
        steps: float = math.inf,
        first: int = 0,
        threads: int = 1,
    ) -> Envs:
        """`count` copies, numbered from `first`, to take about `steps` steps.

        With `alone`, it starts no processes for speed. `threads` choose the actions between steps.
        """
        if self._classic and (spec := self.factory.spec):
            limit = self.factory.settings.max_episode_steps or spec.max_episode_steps or 0
            return classic.ClassicEnvs(self._classic, limit, self.spaces, count, seed, first)
        self.require_room_for(count)
        workers = 0 if alone else self._workers(count, steps, threads)
        numbers = range(first, first + count)
        shared = self.factory, self.findings, self.spaces
        return GymnasiumEnvs(*shared, numbers, seed, workers, info_keys)

    def takes_long(self, steps: float) -> bool:
        """Whether so many steps repay the start of a worker."""
        return steps * self._step_seconds >= _LEAST_SECONDS_OF_STEPPING

    @property
    def _step_seconds(self) -> float:
        return self.findings.step_seconds + _OWN_SECONDS_A_STEP

    def _workers(self, count: int, steps: float, threads: int = 1) -> int:
        asked = self.factory.settings.workers
        crowded = threads >= usable_cores() == 2
        trip = _SECONDS_A_CROWDED_TRIP if crowded else _SECONDS_A_ROUND_TRIP
        # n processes take work / n + trip × (n − 1), which is least at n = √(work / trip).
        worthwhile = int(math.sqrt(count * self._step_seconds / trip)) * self.takes_long(steps)
        wanted = min(usable_cores(), worthwhile) - 1 if asked == "auto" else asked
        if min(wanted, count - 1) <= 0 or (asked == "auto" and self.factory.unsendable()):
            return 0
        self.factory.require_sendable("With env.workers=0 it needs none.")
        return wanted
