"""A task: an environment that has been tried out, and of which batches can be opened."""

import copy
import functools
import math
import pickle
import time
from collections.abc import Sequence
from contextlib import closing

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from drlcli.base.errors import UserError
from drlcli.base.processes import usable_cores
from drlcli.envs import classic
from drlcli.envs.adapter import GymnasiumEnvs
from drlcli.envs.batch import Envs, Frame, Spaces
from drlcli.envs.building import Blueprint, Wrap, layers
from drlcli.envs.instance import MASK_KEY, seed_globals, unpack_reset, unpack_step

_SECONDS_A_ROUND_TRIP = 60e-6
# torch's idle threads spin for milliseconds. On two cores they hold the one that a worker needs.
_SECONDS_A_CROWDED_TRIP = 5e-3
_LEAST_SECONDS_OF_STEPPING = 2.0  # a worker takes 0.3 s to start, and more if it imports torch
_OWN_SECONDS_A_STEP = 15e-6  # to seed, check and pack it, which a worker also does
TRIAL_STEPS = 7


class Task:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, settings = blueprint.pinned(), blueprint.settings
        seed_globals(0)
        with closing(self.blueprint.build()) as env:
            for name in ("observation_space", "action_space"):
                if not isinstance(getattr(env, name, None), gymnasium.Space):
                    raise UserError(f"{settings.id} has no {name}. Set it to a Gymnasium space.")
            layout = env.observation_space, env.action_space, settings.drop, settings.frame_stack
            self.spaces = Spaces.of(*layout, masked=False)
            masked, self._step_seconds = self._try_out(env)
            self.spaces = Spaces.of(*layout, masked=masked)
            self.time_limit = env.spec.max_episode_steps if env.spec else None
            self.has_time_limit = any(isinstance(each, TimeLimit) for each in layers(env))
        changed = settings.kwargs or settings.wrappers or settings.frame_stack > 1
        self._classic = (
            None if changed or settings.backend == "gymnasium" else classic.TASKS.get(settings.id)
        )

    @property
    def compiled(self) -> bool:
        return self._classic is not None

    def wrapped(self, wrap: Wrap, renders: bool = False) -> Task:
        """The same task inside one more wrapper, which must leave the spaces as they are."""
        task, outermost = copy.copy(self), (*self.blueprint.outermost, wrap)
        renders |= self.blueprint.renders
        task.blueprint = copy.replace(self.blueprint, outermost=outermost, renders=renders)
        task._classic = None
        return task

    def limited_to(self, steps: int) -> Task:
        limited = self.wrapped(functools.partial(TimeLimit, max_episode_steps=steps))
        limited.has_time_limit = True
        return limited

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

        With `alone`, it starts no processes. `threads` choose the actions between steps.
        """
        if self._classic and self.time_limit:
            return classic.ClassicEnvs(
                self._classic, self.time_limit, self.spaces, count, seed, first
            )
        workers = 0 if alone else self._workers(count, steps, threads)
        return GymnasiumEnvs(self.blueprint, self.spaces, count, seed, first, workers, info_keys)

    def takes_long(self, steps: float) -> bool:
        """Whether so many steps repay the start of a worker."""
        return steps * self._step_seconds >= _LEAST_SECONDS_OF_STEPPING

    def _workers(self, count: int, steps: float, threads: int = 1) -> int:
        asked = self.blueprint.settings.workers
        crowded = threads >= usable_cores() == 2
        trip = _SECONDS_A_CROWDED_TRIP if crowded else _SECONDS_A_ROUND_TRIP
        # n processes take work / n + trip × (n − 1), which is least at n = √(work / trip).
        worthwhile = int(math.sqrt(count * self._step_seconds / trip)) * self.takes_long(steps)
        wanted = min(usable_cores(), worthwhile) - 1 if asked == "auto" else asked
        if min(wanted, count - 1) <= 0:
            return 0
        try:
            cloudpickle.dumps(self.blueprint)
        except (TypeError, pickle.PicklingError) as error:
            if asked == "auto":
                return 0
            raise UserError(
                f"The environment cannot be sent to a worker process: {error}. "
                "Name it as env=path/to/file.py:Name, or set env.workers=0."
            ) from None
        return wanted

    def _try_out(self, env: gymnasium.Env) -> tuple[bool, float]:
        """Whether the environment gives action masks, and how long a step takes."""
        try:
            observation, info = unpack_reset(env.reset(seed=0))
        except TypeError as error:
            if "keyword argument" not in str(error):
                raise
            raise UserError(
                f"{error}. Write it as reset(self, *, seed=None, options=None)."
            ) from None
        actions, layout = self.spaces.actions, self.spaces.observations
        masked, seconds = False, []
        for _ in range(TRIAL_STEPS):  # several, as the first ones are slow
            Frame(self.spaces, np.zeros(layout.frame_width, layout.dtype)).write(observation)
            rows = np.zeros((1, actions.width), np.float32)
            if info.get(MASK_KEY) is not None and actions.logits:
                masked, ends = True, np.cumsum(actions.choices)[:-1]
                legal = np.split(actions.encode_mask(info[MASK_KEY]), ends)
                rows[0, : len(legal)] = [choice.argmax() for choice in legal]
            started = time.perf_counter()
            answer = env.step(*actions.decode(rows))
            seconds.append(time.perf_counter() - started)
            observation, _reward, terminated, truncated, info = unpack_step(answer)
            if terminated or truncated:
                observation, info = unpack_reset(env.reset())
        return masked, sorted(seconds)[len(seconds) // 2] + _OWN_SECONDS_A_STEP
