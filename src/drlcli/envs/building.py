"""Building one Gymnasium environment from its settings."""

import copy
import dataclasses
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import Env, Wrapper, wrappers
from gymnasium.envs.registration import EnvSpec

from drlcli.base import user_code
from drlcli.base.errors import UserError, did_you_mean
from drlcli.envs import registry, suites
from drlcli.envs.settings import EnvSettings

FACTORY_ID = "factory"
"""Stands in the settings for a factory that was passed from Python."""

type Wrap = Callable[[Env[Any, Any]], Env[Any, Any]]
_handed_out: weakref.WeakValueDictionary[int, Env[Any, Any]] = weakref.WeakValueDictionary()


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """Can be sent to a worker process, which then builds the same environment."""

    settings: EnvSettings
    factory: Callable[..., Env[Any, Any]] | None = None
    spec: EnvSpec | None = None
    outermost: tuple[Wrap, ...] = ()
    """Wrappers of our own, which go round the user's."""
    renders: bool = False

    def pinned(self) -> Blueprint:
        """With the id looked up, since a worker would not know one registered in this process."""
        if self.factory:
            return self
        if self.settings.id == FACTORY_ID:
            raise UserError(
                "This run's environment was a factory passed from Python. Pass it again as "
                "env=, or name where it is defined: env=path/to/file.py:Name."
            )
        env_id = registry.resolve(self.settings.id, self.settings.import_path)
        return copy.replace(self, spec=registry.spec_of(env_id))

    def build(self) -> Env[Any, Any]:
        """Call `pinned` first."""
        env = self._bare()
        for wrapper in self.settings.wrappers:
            arguments = dict(wrapper)
            name = arguments.pop("_target_")
            if isinstance(arguments.get("shape"), list):  # Gymnasium's insist on a tuple
                arguments["shape"] = tuple(arguments["shape"])
            env = _checked(name, user_code.call(_wrapper(name), "env.wrappers", env, **arguments))
        for wrap in self.outermost:
            env = wrap(env)
        return env

    def _bare(self) -> Env[Any, Any]:
        limit, kwargs = self.settings.max_episode_steps, dict(self.settings.kwargs)
        rendering = {"render_mode": "rgb_array"} if self.renders else {}
        if self.spec:
            return suites.make(self.spec, limit, kwargs | rendering)
        factory = self.factory or user_code.load(self.settings.id)
        if not callable(factory):
            raise UserError(f"{self.settings.id} is an object. Name its class, or a function.")
        if rendering and _takes(factory, "render_mode"):
            kwargs |= rendering
        env = _checked(self.settings.id, user_code.call(factory, "env.kwargs", **kwargs))
        if id(env.unwrapped) in _handed_out:
            raise UserError(
                f"{self.settings.id} gave the same environment twice, so its copies would step "
                "each other. Make a new one in each call."
            )
        _handed_out[id(env.unwrapped)] = env.unwrapped
        return wrappers.TimeLimit(env, limit) if limit else env


def layers(env: Env[Any, Any]) -> Iterator[Env[Any, Any]]:
    """The wrappers from the outside in, and then the environment."""
    yield env
    if isinstance(env, Wrapper):
        yield from layers(env.env)


def is_atari(env: Env[Any, Any]) -> bool:
    return type(env.unwrapped).__module__.startswith("ale_py")


def _takes(function: Callable[..., Any], name: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{name: None})
    except TypeError:
        return False
    return True


def _checked(source: str, env: Any) -> Env[Any, Any]:
    if not isinstance(env, Env):
        raise UserError(
            f"{source} gave a {type(env).__name__}, not an environment. "
            "Derive it from gymnasium.Env."
        )
    return env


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
