"""Checking what an environment's `reset` and `step` return."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from drlcli.base.errors import NotFinite, UserError, did_you_mean
from drlcli.envs.parts import shown

_FLAGS = (bool, np.bool_)


class MissingMetric(UserError):
    pass


def unpack_reset(answer: Any) -> tuple[Any, Mapping[str, Any]]:
    if isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(answer[1], Mapping):
        return answer[0], answer[1]
    raise UserError(
        f"The environment's reset() must return (observation, info dict), not {shown(answer)}."
    )


def unpack_step(answer: Any) -> tuple[Any, float, bool, bool, Mapping[str, Any]]:
    try:
        observation, reward, terminated, truncated, info = answer
    except TypeError, ValueError:
        raise _misshapen(answer, "that is not five values") from None
    if type(terminated) not in _FLAGS or type(truncated) not in _FLAGS:
        if type(reward) in _FLAGS and np.asarray(terminated).dtype != bool:
            raise _misshapen(answer, "the reward and terminated seem to have changed places")
        terminated = _flag(terminated, "terminated", answer)
        truncated = _flag(False if truncated is None else truncated, "truncated", answer)
    if type(info) is not dict and not isinstance(info := {} if info is None else info, Mapping):
        raise _misshapen(answer, "info is not a dict")
    reward = float(reward) if isinstance(reward, float) else _number(reward, "the reward", answer)
    if not math.isfinite(reward):
        raise NotFinite("A reward", f"The environment's step() returned {shown(answer)}.")
    return observation, reward, bool(terminated), bool(truncated), info


def figure(info: Mapping[str, Any], key: str) -> float:
    value = info.get(key, math.nan)
    try:
        return float(value if isinstance(value, int | float) else np.mean(value))
    except TypeError, ValueError:
        raise UserError(
            f"info['{key}'] is {shown(value)}, not a number, as log.info and eval.metric need."
        ) from None


def missing_metric(key: str, held: Iterable[Any] = ()) -> MissingMetric:
    return MissingMetric(
        f"eval.metric={key}, but an episode ended without a number for it in info."
        f"{did_you_mean(key, map(str, held))} Return it from step() at every step at which an "
        "episode can end, by a time limit too."
    )


def _number(value: Any, name: str, answer: Any) -> float:
    try:
        return float(value if isinstance(value, int | np.number) else np.asarray(value).item())
    except TypeError, ValueError:
        raise _misshapen(answer, f"{name} is not one value") from None


def _flag(value: Any, name: str, answer: Any) -> bool:
    if isinstance(value, Mapping) or (number := _number(value, name, answer)) not in (0, 1):
        raise _misshapen(answer, f"{name} is not True or False")
    return bool(number)


def _misshapen(answer: Any, fault: str) -> UserError:
    return UserError(
        "The environment's step() must return (observation, reward, terminated, truncated, info). "
        f"It returned {shown(answer)}: {fault}."
    )
