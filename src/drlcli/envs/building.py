"""Building one Gymnasium environment from its settings."""

import copy
import dataclasses
import inspect
import pickle
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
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
class EnvFactory:
    """Can be sent to a worker process, which then builds the same environment."""

    settings: EnvSettings
    function: Callable[..., Env[Any, Any]] | None = None
    """One that was passed from Python."""
    spec: EnvSpec | None = None
    camera: Wrap | None = None
    """A wrapper that goes round the user's, and films."""
    folder: str = ""
    """The working folder, once the user's modules have been imported."""

    def imported(self) -> EnvFactory:
        """With its modules imported into this process, and its id looked up, since a worker would
        not know one that was registered in this one."""
        settings, spec = self.settings, self.spec
        if settings.id == FACTORY_ID and not self.function:
            raise UserError(
                "This run's environment was a factory passed from Python. Pass it again as "
                "env=, or name where it is defined: env=path/to/file.py:Name."
            )
        state = registry.for_imports(settings.import_path)
        with state:
            if not (self.function or (spec and ":" not in settings.id)):
                env_id = registry.resolve(settings.id, settings.import_path)
                spec = registry.spec_of(env_id, settings.import_path)
            if not (self.function or spec):
                self._named()
            for wrapper in settings.wrappers:
                _wrapper(wrapper["_target_"])
            if spec and isinstance(spec.entry_point, str):
                suites.import_entry_point(spec)
        return copy.replace(self, spec=spec, folder=self.folder or state.folder)

    def build(self) -> Env[Any, Any]:
        """Call `imported` first. Each environment gets arguments of its own, to keep or change."""
        env = self._bare()
        for arguments in copy.deepcopy(self.settings.wrappers):
            name = arguments.pop("_target_")
            if isinstance(arguments.get("shape"), list):  # Gymnasium's insist on a tuple
                arguments["shape"] = tuple(arguments["shape"])
            env = _checked(name, user_code.call(_wrapper(name), "env.wrappers", env, **arguments))
        return self.camera(env) if self.camera else env

    def unsendable(self) -> str:
        """Why it cannot be sent to a worker process, if it cannot."""
        try:
            cloudpickle.dumps(self)
        except (TypeError, pickle.PicklingError) as error:
            return str(error)
        return ""

    def require_sendable(self, why: str) -> None:
        if cause := self.unsendable():
            raise UserError(
                f"The environment cannot be sent to a worker process: {cause}. {why} "
                "Name it as env=path/to/file.py:Name."
            )

    def _named(self) -> Any:
        module, _, name = self.settings.id.rpartition(":")
        if user_code.names_file(self.settings.id):
            return user_code.load(self.settings.id)
        return getattr(user_code.import_module(module, self.settings.import_path), name)

    def _bare(self) -> Env[Any, Any]:
        limit, kwargs = self.settings.max_episode_steps, copy.deepcopy(self.settings.kwargs)
        rendering = {"render_mode": "rgb_array"} if self.camera else {}
        if self.spec:
            return suites.make(self.spec, limit, kwargs | rendering)
        factory = self.function or self._named()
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


def is_gymnasiums(env: Env[Any, Any]) -> bool:
    """Whether it is all Gymnasium's own code, whose copies share nothing and draw only from their
    own generators. Its wrappers that call a function of the user's are not."""
    return all(
        type(layer).__module__.startswith(("gymnasium.", "ale_py."))
        and not any(_is_users_function(value) for value in vars(layer).values())
        for layer in layers(env)
    )


def _is_users_function(value: Any) -> bool:
    return callable(value) and not str(getattr(value, "__module__", "")).startswith("gymnasium.")


def misleading_wrapper(env: Env[Any, Any]) -> str | None:
    """What is wrong, if a wrapper normalises by running statistics."""
    for layer in layers(env):
        name = type(layer).__name__
        if isinstance(layer, wrappers.NormalizeObservation) or "obs_rms" in vars(layer):
            return (
                f"The wrapper {name} keeps statistics that a saved policy would lack. Take it "
                "out: net.normalize_obs=true, the default, is saved with the policy."
            )
        if isinstance(layer, wrappers.NormalizeReward) or "return_rms" in vars(layer):
            return (
                f"The wrapper {name} would put every score in units that keep changing. Take it "
                "out: drl scales rewards for learning (algo.rewards), and reports them raw."
            )
    return None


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
    if "." in name or ":" in name:
        return user_code.load(name)
    if not hasattr(wrappers, name):
        raise UserError(
            f"Gymnasium has no wrapper '{name}'.{did_you_mean(name, wrappers.__all__)} "
            "Name one of your own as path/to/file.py:Class."
        )
    return getattr(wrappers, name)
