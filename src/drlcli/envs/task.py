"""A task: an environment that has been tried out, and of which batches can be opened."""

import copy
import dataclasses
import time
from collections.abc import Sequence
from contextlib import closing

import gymnasium
import numpy as np

from drlcli.base.errors import UserError
from drlcli.base.processes import usable_cores
from drlcli.envs import classic
from drlcli.envs.adapter import GymnasiumEnvs
from drlcli.envs.batch import Envs, Frame, Spaces
from drlcli.envs.building import Blueprint
from drlcli.envs.instance import MASK_KEY, seed_globals, unpack_reset, unpack_step

# A round trip to a worker takes about 0.1 ms; its share of a step has to outweigh that.
_LEAST_SECONDS_FOR_A_WORKER = 300e-6


class Task:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, settings = blueprint, blueprint.settings
        seed_globals(0)
        with closing(blueprint.build()) as env:
            for name in ("observation_space", "action_space"):
                if not isinstance(getattr(env, name, None), gymnasium.Space):
                    raise UserError(f"{settings.id} has no {name}. Set it to a Gymnasium space.")
            layout = env.observation_space, env.action_space, settings.drop, settings.frame_stack
            self.spaces = Spaces.of(*layout, masked=False)
            masked, self._step_seconds = self._try_out(env)
            self.spaces = Spaces.of(*layout, masked=masked)
            self._time_limit = env.spec.max_episode_steps if env.spec else None
        changed = settings.kwargs or settings.wrappers or settings.frame_stack > 1
        self._classic = (
            None if changed or settings.backend == "gymnasium" else classic.TASKS.get(settings.id)
        )

    @property
    def compiled(self) -> bool:
        return self._classic is not None

    @property
    def has_time_limit(self) -> bool:
        return bool(self._time_limit or self.blueprint.settings.max_episode_steps)

    def limited_to(self, steps: int) -> "Task":
        limited = copy.copy(self)
        settings = self.blueprint.settings.model_copy(update={"max_episode_steps": steps})
        limited.blueprint = dataclasses.replace(self.blueprint, settings=settings)
        return limited

    def open(
        self, count: int, seed: int, info_keys: Sequence[str] = (), alone: bool = False
    ) -> Envs:
        """A batch of `count` copies. With `alone`, it starts no processes."""
        if self._classic and self._time_limit:
            return classic.ClassicEnvs(self._classic, self._time_limit, self.spaces, count, seed)
        workers = 0 if alone else self._workers(count)
        return GymnasiumEnvs(self.blueprint, self.spaces, count, seed, workers, info_keys)

    def _workers(self, count: int) -> int:
        if (asked := self.blueprint.settings.workers) != "auto":
            return asked
        worthwhile = int(count * self._step_seconds / _LEAST_SECONDS_FOR_A_WORKER)
        return max(min(usable_cores(), worthwhile) - 1, 0)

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
        for _ in range(5):
            Frame(self.spaces, np.zeros(layout.frame_width, layout.dtype)).write(observation)
            row = np.zeros(actions.width, np.float32)
            if info.get(MASK_KEY) is not None and actions.logits:
                masked, ends = True, np.cumsum(actions.choices)[:-1]
                legal = np.split(actions.encode_mask(info[MASK_KEY]), ends)
                row[: len(legal)] = [choice.argmax() for choice in legal]
            started = time.perf_counter()
            answer = env.step(actions.decode(row))
            seconds.append(time.perf_counter() - started)
            observation, _reward, terminated, truncated, info = unpack_step(answer)
            if terminated or truncated:
                break
        return masked, sorted(seconds)[len(seconds) // 2]
