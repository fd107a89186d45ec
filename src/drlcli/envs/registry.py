"""From the name that a user types to a Gymnasium id."""

import importlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import gymnasium
from gymnasium.envs.registration import EnvSpec

from drlcli.base import user_code
from drlcli.base.errors import UserError, did_you_mean, missing_extra
from drlcli.envs.process_state import ProcessState


def for_imports(import_path: str) -> ProcessState:
    """What a module draws as it is imported is then the same in every process and every command."""
    return ProcessState(0, str(Path(import_path if Path(import_path).is_dir() else ".").resolve()))


def spec_of(env_id: str, import_path: str) -> EnvSpec | None:
    """What is registered for an id that `resolve` gave. None if it names a class or a function."""
    module, _, name = env_id.rpartition(":")
    if user_code.names_file(env_id):
        return None
    if module and hasattr(user_code.import_module(module, import_path), name):
        return None
    return gymnasium.spec(name)


def is_atari_id(env_id: str) -> bool:
    spec = gymnasium.registry.get(env_id.rpartition(":")[2])
    return spec is not None and str(spec.entry_point).startswith("ale_py")


def resolve(name: str, import_path: str, also_known: Sequence[str] = ()) -> str:
    """The id that `name` stands for, with the module that registers it imported.

    Letter case does not matter, and a name without a version means the newest.
    """
    if user_code.names_file(name):
        return name
    module, _, short = name.rpartition(":")
    if module:
        imported = user_code.import_module(module, import_path)
        if hasattr(imported, short):  # first, or a class called Pendulum would lose to Pendulum-v1
            return name
        if found := _find(short):
            return f"{module}:{found}"
    else:
        found = _find(short)
        # Once ale_py is imported Pong-v4 is registered too, but Pong must still mean ALE/Pong-v5.
        if found := _find_in_extras(short) if not found or is_atari_id(found) else found:
            return found
    raise UserError(
        f"Unknown environment '{name}'.{did_you_mean(short, [*gymnasium.registry, *also_known])} "
        "Give a Gymnasium id, package:Id-v0 or path/to/file.py:Class; `drl list` shows more."
    )


def _find(name: str) -> str | None:
    if name in gymnasium.registry:
        return name
    pattern = re.compile(rf"{re.escape(name)}(-v\d+)?", re.IGNORECASE)
    matches = [spec for spec in gymnasium.registry.values() if pattern.fullmatch(spec.id)]
    return max(matches, key=lambda spec: spec.version or 0).id if matches else None


def _find_in_extras(name: str) -> str | None:
    """Looks in the suites whose ids exist only once their package is imported."""
    if name.lower().startswith("minatar/"):
        try:
            importlib.import_module("minatar.gym").register_envs()
        except ModuleNotFoundError:
            raise missing_extra(name, "minatar") from None
        return _find(name)
    if name.lower().startswith("minigrid-"):
        user_code.import_module("minigrid")
        return _find(name)
    with suppress(ModuleNotFoundError):
        importlib.import_module("ale_py")
        return _find(f"ALE/{name}") or _find(name)
    if name.lower().startswith("ale/") or "noframeskip" in name.lower():
        raise missing_extra(name, "atari")
    return None
