"""One copy of a Gymnasium environment, called just as a plain script would call it."""

import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from gymnasium import Space

from drlcli.base.errors import UserError, did_you_mean, say
from drlcli.envs.answers import unpack_reset, unpack_step
from drlcli.envs.batch import MASK_KEY
from drlcli.envs.building import EnvFactory, layers
from drlcli.envs.calls import Call
from drlcli.envs.parts import leaves
from drlcli.envs.process_state import ProcessState

_RAISED_BY_ENV = "Raised by the environment."


class EnvCopy:
    """It is built with every generator seeded, its first reset is seeded, and nothing else is.

    Each call enters its `process` state and stays there, so call `process_state.leave` afterwards.
    """

    def __init__(self, factory: EnvFactory, seed: int, swaps: bool = True) -> None:
        """Without `swaps` it must be known to use nothing of the process's after it is built."""
        self.process, self._swaps = ProcessState(seed, factory.folder), swaps
        self._first_seed: int | None = seed
        self.process.enter()
        self.env = _call(factory.build)
        try:
            self.spaces = self._seeded_spaces(seed, factory.settings.id)
        except BaseException:
            self.close()
            raise
        self.process.include(self.spaces if swaps else [])
        self._mask_method: Callable[[], Any] | None = None
        with suppress(AttributeError):
            method = self.env.get_wrapper_attr("action_masks")
            self._mask_method = method if callable(method) else None

    def reset(self) -> tuple[Any, Mapping[str, Any]]:
        if self._swaps:
            self.process.enter()
        seed, self._first_seed = self._first_seed, None
        try:
            answer = _call(self.env.reset) if seed is None else _call(self.env.reset, seed=seed)
        except TypeError as error:
            if not self._is_about_resets_signature(error):
                raise
            raise UserError(
                f"{error}. Write it as reset(self, *, seed=None, options=None)."
            ) from None
        return unpack_reset(answer)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Mapping[str, Any]]:
        if self._swaps:
            self.process.enter()
        return unpack_step(_call(self.env.step, action))

    def call(self, call: Call) -> Any:
        """The outermost layer that has the name answers. An attribute gives its value."""
        if self._swaps:
            self.process.enter()
        try:
            found = self.env.get_wrapper_attr(call.name)
        except AttributeError:
            names = (name for layer in layers(self.env) for name in dir(layer))
            hint = did_you_mean(call.name, names) or " Give it a method of that name."
            raise UserError(f"run.call_envs: the environment has no '{call.name}'.{hint}") from None
        if callable(found):
            return _call(found, *call.args, **call.kwargs)
        if call.args or call.kwargs:
            raise UserError(
                f"run.call_envs: the environment's {call.name} is no method. To set it, use "
                f"run.call_envs('set_wrapper_attr', '{call.name}', value)."
            )
        return found

    def mask(self, source: str, observation: Any, info: Mapping[str, Any], ended: bool) -> Any:
        """The legal actions after the last call, or None if all are."""
        if source == "observation":
            return observation[MASK_KEY]
        if source == "info":
            return info.get(MASK_KEY)
        if source != "method" or not self._mask_method:
            return None
        try:
            return _call(self._mask_method)
        except Exception:
            if not ended:
                raise
            return None  # after a time limit a mask counts in a target, but no script asks for it

    def close(self) -> None:
        """A failure here costs neither the other copies' closing, nor the run's result."""
        self.process.enter()
        try:
            _call(self.env.close)
        except Exception:
            say(f"The environment's close() failed:\n{traceback.format_exc().rstrip()}")

    def _seeded_spaces(self, seed: int, name: str) -> list[Space[Any]]:
        found: dict[int, Space[Any]] = {}
        for kind in ("observation_space", "action_space"):
            if not isinstance(getattr(self.env, kind, None), Space):
                raise UserError(f"{name} has no {kind}. Set it to a Gymnasium space.")
            for layer in layers(self.env):
                if (
                    isinstance(space := getattr(layer, kind, None), Space)
                    and id(space) not in found
                ):
                    space.seed(seed)
                    found |= {id(each): each for each in (space, *dict(leaves(space)).values())}
        return list(found.values())

    def _is_about_resets_signature(self, error: TypeError) -> bool:
        names = (getattr(layer.reset, "__qualname__", "reset") for layer in layers(self.env))
        return any(re.match(rf"{re.escape(name)}\(\) (got|missing)", str(error)) for name in names)


def is_from_environment(error: BaseException) -> bool:
    """In this process, or in a worker, whose traceback is the error's text."""
    return _RAISED_BY_ENV in (*getattr(error, "__notes__", ()), *str(error).splitlines())


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except SystemExit as exit:  # or the run would seem to have ended well
        error = RuntimeError(f"The environment called sys.exit({exit.code!r}).")
        error.add_note(_RAISED_BY_ENV)
        raise error from exit
    except Exception as error:
        error.add_note(_RAISED_BY_ENV)
        raise
