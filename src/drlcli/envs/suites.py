"""Making a registered environment, with what Box2D, MuJoCo and Atari each need."""

import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
from gymnasium import Env, wrappers
from gymnasium.envs.registration import EnvSpec

from drlcli.base.errors import UserError, missing_extra, say

_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco", "ale_py": "atari"}


def import_entry_point(spec: EnvSpec) -> None:
    with _explained(spec):
        importlib.import_module(str(spec.entry_point).partition(":")[0])


def make(spec: EnvSpec, limit: int | None, kwargs: dict[str, Any]) -> Env[Any, Any]:
    kwargs = {"max_episode_steps": limit, "disable_env_checker": True, **kwargs}
    with _explained(spec):
        if _extra(spec) == "mujoco":
            importlib.import_module("mujoco").set_mju_user_warning(_mujoco_warning)
        if _extra(spec) == "atari":
            return _atari(spec, kwargs)
        return gymnasium.make(spec, **kwargs)


def _extra(spec: EnvSpec) -> str | None:
    entry_point = str(spec.entry_point)
    return next((name for root, name in _EXTRAS.items() if entry_point.startswith(root)), None)


@contextmanager
def _explained(spec: EnvSpec) -> Iterator[None]:
    try:
        yield
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if extra := _extra(spec):
            raise missing_extra(spec.id, extra) from None
        raise UserError(f"{spec.id} cannot be made: {error}") from None
    except TypeError as error:
        if "__init__() " not in str(error) and "unexpected keyword" not in str(error):
            raise
        cause = str(error).partition(" was raised from")[0]
        raise UserError(f"{spec.id} cannot be made: {cause}. Check env.kwargs.") from None


@functools.cache  # so that each is said once
def _mujoco_warning(message: str) -> None:
    """MuJoCo's own handler also writes MUJOCO_LOG.TXT into the working folder."""
    if "deprecated" not in message:  # those are about Gymnasium's model files, not the user's
        say(f"MuJoCo: {message}")


def _atari(spec: EnvSpec, kwargs: dict[str, Any]) -> Env[Any, Any]:
    """Mnih et al.'s 84x84 grey frames, each the brighter of the last two of four."""
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    if (spec.kwargs | kwargs).get("obs_type") == "ram":
        return gymnasium.make(spec, **kwargs)
    skip, limit = kwargs.pop("frameskip", 4), kwargs.pop("max_episode_steps")
    env = gymnasium.make(spec, **{"obs_type": "grayscale", **kwargs}, frameskip=1)
    can_wait = env.get_wrapper_attr("get_action_meanings")()[0] == "NOOP"
    env = wrappers.AtariPreprocessing(env, noop_max=30 * can_wait, frame_skip=skip)
    return wrappers.TimeLimit(env, limit) if limit else env
