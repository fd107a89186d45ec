"""Building one Gymnasium environment from its settings."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium import Env, wrappers

from drlcli.base import user_code
from drlcli.base.errors import UserError, did_you_mean, missing_extra
from drlcli.envs import registry
from drlcli.envs.settings import EnvSettings

FACTORY_ID = "factory"
"""Stands in the settings for a factory that was passed from Python."""

_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco", "ale_py": "atari"}


@dataclass(frozen=True)
class Blueprint:
    """Can be sent to a worker process, which then builds the same environment."""

    settings: EnvSettings
    factory: Callable[..., Env[Any, Any]] | None = None

    def build(self, **extra_kwargs: Any) -> Env[Any, Any]:
        env = self._bare({**self.settings.kwargs, **extra_kwargs})
        for wrapper in self.settings.wrappers:
            arguments = dict(wrapper)
            env = user_code.call(
                _wrapper(arguments.pop("_target_")), "env.wrappers", env, **arguments
            )
        return env

    def _bare(self, kwargs: dict[str, Any]) -> Env[Any, Any]:
        limit = self.settings.max_episode_steps
        factory = self.factory
        if factory is None:
            if self.settings.id == FACTORY_ID:
                raise UserError(
                    "This run's environment was a factory passed from Python. Pass it again as "
                    "env=, or name where it is defined: env=path/to/file.py:Name."
                )
            env_id = registry.resolve(self.settings.id, self.settings.import_path)
            if registry.is_registered(env_id) and not user_code.names_file(env_id):
                return _registered(env_id.rpartition(":")[2], limit, kwargs)
            factory = user_code.load(env_id)
        env = user_code.call(factory, "env.kwargs", **kwargs)
        if not isinstance(env, Env):
            raise UserError(
                f"{self.settings.id} gave a {type(env).__name__}, not an environment. "
                "Derive it from gymnasium.Env."
            )
        return wrappers.TimeLimit(env, limit) if limit else env


def is_atari(env: Env[Any, Any]) -> bool:
    return type(env.unwrapped).__module__.startswith("ale_py")


def _registered(env_id: str, limit: int | None, kwargs: dict[str, Any]) -> Env[Any, Any]:
    entry_point = str(gymnasium.spec(env_id).entry_point)
    extra = next((name for root, name in _EXTRAS.items() if entry_point.startswith(root)), None)
    kwargs = {"max_episode_steps": limit, "disable_env_checker": True, **kwargs}
    try:
        if extra == "atari" and kwargs.get("obs_type") != "ram":
            return _atari(env_id, kwargs)
        return gymnasium.make(env_id, **kwargs)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if extra:
            raise missing_extra(env_id, extra) from None
        raise UserError(f"{env_id} cannot be made: {error}") from None
    except TypeError as error:
        if "keyword argument" not in str(error):
            raise
        cause = str(error).partition(" was raised from")[0]
        raise UserError(f"{env_id} cannot be made: {cause}. Check env.kwargs.") from None


def _atari(env_id: str, kwargs: dict[str, Any]) -> Env[Any, Any]:
    """Mnih et al.'s 84x84 grey frames, each the brighter of the last two of four."""
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    skip, limit = kwargs.pop("frameskip", 4), kwargs.pop("max_episode_steps")
    env = gymnasium.make(env_id, **{"obs_type": "grayscale", **kwargs}, frameskip=1)
    env = wrappers.AtariPreprocessing(env, frame_skip=skip)
    return wrappers.TimeLimit(env, limit) if limit else env


def _wrapper(name: str) -> Any:
    if name.rpartition(".")[2] == "NormalizeObservation":
        raise UserError(
            "NormalizeObservation keeps statistics that a saved policy would lack. "
            "Use net.normalize_obs=true, which is saved with the policy."
        )
    if "." in name or ":" in name:
        return user_code.load(name)
    if not hasattr(wrappers, name):
        raise UserError(
            f"Gymnasium has no wrapper '{name}'.{did_you_mean(name, wrappers.__all__)} "
            "Name one of your own as path/to/file.py:Class."
        )
    return getattr(wrappers, name)
