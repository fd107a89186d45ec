"""Gymnasium-Robotics' convention for goals, on rows of observations."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from drlcli.base.errors import UserError
from drlcli.envs.batch import Envs
from drlcli.envs.gymnasium_envs import GymnasiumEnvs
from drlcli.envs.observations import Part

_KEYS = "achieved_goal", "desired_goal"


class Goals:
    """Goals are in the environment's own units, with any axes before those of their space."""

    def __init__(self, envs: Envs) -> None:
        self._envs, self._layout = envs, envs.spaces.observations
        parts = {part.name: part for part in self._layout.parts if part.kind != "byte_picture"}
        if not parts.keys() >= set(_KEYS):
            raise UserError(
                f"algo.her=true needs a Dict observation with the parts {' and '.join(_KEYS)}, "
                f"neither nested nor a picture of bytes. This one is {self._layout.space}."
            )
        self._achieved, self._desired = (parts[key] for key in _KEYS)
        if len({(part.space.shape, *part.choices) for part in (self._achieved, self._desired)}) > 1:
            raise UserError(f"algo.her=true needs {' and '.join(_KEYS)} to have the same space.")

    def achieved(self, rows: np.ndarray) -> np.ndarray:
        return self._read(self._achieved, rows)

    def desired(self, rows: np.ndarray) -> np.ndarray:
        return self._read(self._desired, rows)

    def set_desired(self, rows: np.ndarray, goals: np.ndarray) -> None:
        part, values = self._desired, goals.reshape(len(goals), -1)
        if part.choices:
            options = (np.arange(first, first + size) for size, first in part.choices)
            values = np.hstack([values[:, i, None] == each for i, each in enumerate(options)])
        elif (origin := self._layout.origin_of(part)) is not None:
            values = values - origin
        self._columns(part, rows)[...] = values[:, None]

    def reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._asked("compute_reward", achieved, desired).astype(np.float32)

    def terminated(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._asked("compute_terminated", achieved, desired).astype(bool)

    @functools.cached_property
    def can_tell_endings(self) -> bool:
        return self._method("compute_terminated") is not None

    def _columns(self, part: Part, rows: np.ndarray) -> np.ndarray:
        """[..., frames, columns]"""
        frames = rows.reshape(*rows.shape[:-1], -1, self._layout.frame_width)
        return self._layout.floats_of(frames)[..., part.columns]

    def _read(self, part: Part, rows: np.ndarray) -> np.ndarray:
        values = self._columns(part, rows)[..., -1, :]
        if part.choices:
            sizes, firsts = np.transpose(part.choices)
            one_hots = np.split(values, np.cumsum(sizes)[:-1], axis=-1)
            values = np.stack([each.argmax(-1) for each in one_hots], -1) + firsts
        elif (origin := self._layout.origin_of(part)) is not None:
            values = values + origin
        return values.astype(part.space.dtype).reshape(rows.shape[:-1] + (part.space.shape or ()))

    def _method(self, name: str) -> Callable[..., Any] | None:
        if not (isinstance(self._envs, GymnasiumEnvs) and self._envs.local):
            raise UserError(
                "algo.her=true calls the environment's compute_reward(), so one copy must be in "
                "the run's own process. Set env.copies=together, with env.num_envs=1 if need be."
            )
        env = self._envs.local.copies[0].env
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None

    def _asked(self, name: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """For all the goals at once if the method takes that, and otherwise one at a time."""
        if (method := self._method(name)) is None:
            raise UserError(
                f"algo.her=true needs the environment to have {name}(achieved_goal, desired_goal, "
                "info). Give it that method."
            )
        shape = self._achieved.space.shape or ()
        axes = achieved.shape[: achieved.ndim - len(shape)]
        pairs = [
            np.broadcast_to(each, achieved.shape).reshape(-1, *shape)
            for each in (achieved, desired)
        ]
        count = len(pairs[0])
        # Written for one goal, it might take the batch's axis for the goal's, if they were as long.
        if count > 1 and count not in shape:
            with suppress(Exception):
                answers = np.asarray(method(*map(np.copy, pairs), np.full(count, {})))
                if answers.shape == (count,):
                    return answers.reshape(axes)
        try:
            return np.reshape([method(*pair, {}) for pair in zip(*pairs, strict=True)], axes)
        except KeyError as error:
            raise UserError(
                f"{name}() reads info[{error}], and hindsight keeps no info. "
                "Put what it needs into achieved_goal."
            ) from None
