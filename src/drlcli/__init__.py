"""Deep reinforcement learning from the command line, or from Python.

Each function imports what it needs when it is called, so that `drl --help` stays quick.
"""

import copy
import importlib
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from drlcli.base.errors import UserError

if TYPE_CHECKING:
    from drlcli.config.keywords import Argument, Given
    from drlcli.config.scoring import Evaluation
    from drlcli.nets.networks import NetBuilder
    from drlcli.runs.policy import Policy
    from drlcli.training.ended_run import Curve, Run
    from drlcli.training.live_run import LiveRun

__version__ = "0.1.0"
__all__ = [
    "Curve",
    "Evaluation",
    "LiveRun",
    "Policy",
    "Run",
    "UserError",
    "evaluate",
    "load",
    "open_run",
    "resume",
    "train",
]

_CLASSES = {
    "Curve": "training.ended_run",
    "Evaluation": "config.scoring",
    "LiveRun": "training.live_run",
    "Policy": "runs.policy",
    "Run": "training.ended_run",
}


def train(
    *arguments: Argument,
    env: str | Mapping[str, Any] | Callable[..., Any] | None = None,
    net: str | Mapping[str, Any] | NetBuilder | None = None,
    callbacks: Sequence[object] | None = None,
    **settings: Any,
) -> Run:
    """Train as `drl train` does. Settings are words, dicts or keywords, and the last wins.

    `env` may also be a class or a function that makes the environment, `net` an `nn.Module` class,
    and a callback an object.
    """
    from drlcli.config.runs import start_run

    return start_run(*_given(None, arguments, settings, env=env, net=net, callbacks=callbacks))


def resume(
    run: str | PathLike[str],
    *overrides: Argument,
    env: str | Mapping[str, Any] | Callable[..., Any] | None = None,
    net: Mapping[str, Any] | NetBuilder | None = None,
    callbacks: Sequence[object] | None = None,
    **settings: Any,
) -> Run:
    """Go on with a run, as `drl resume` does. It takes settings as `train` does."""
    from drlcli.config.runs import resume_run

    given = _given(run, overrides, settings, env=env, net=net, callbacks=callbacks)
    return resume_run(Path(run), *given)


def evaluate(
    run: str | PathLike[str],
    *overrides: Argument,
    episodes: int | None = None,
    seed: int | None = None,
    actions: Literal["auto", "greedy", "sampled"] | None = None,
    env: str | Mapping[str, Any] | Callable[..., Any] | None = None,
    net: Mapping[str, Any] | NetBuilder | None = None,
    **settings: Any,
) -> Evaluation:
    """Play a run's policy, or a policy file, as `drl eval` does: 100 episodes."""
    from drlcli.config import scoring
    from drlcli.config.overrides import Override, single
    from drlcli.envs.building import FACTORY_ID

    chosen = {"episodes": episodes, "seed": seed, "actions": actions, "env": env, "net": net}
    arguments, extras = _given(run, overrides, settings, **chosen)
    if callable(env):
        arguments.append(Override("env", FACTORY_ID))
    return scoring.evaluate(Path(run), single(arguments), extras)


def open_run(folder: str | PathLike[str]) -> Run:
    """A run that is on the disk, finished or not, for its curves and result. It runs no code."""
    from drlcli.runs.folder import absolute, read_config, read_result
    from drlcli.training.ended_run import Run

    read_config(path := absolute(Path(folder)))  # which refuses any other folder
    result = read_result(path)
    return Run(path, result, result.get("eval_return"))


def load(
    run: str | PathLike[str], net: NetBuilder | None = None, algo: type | None = None
) -> Policy:
    """The policy in a run's folder, or in a policy file. It runs no code but `net` and `algo`."""
    from drlcli.runs.policy import Policy, read_policy

    return Policy(read_policy(Path(run)), net, algo)


def _given(
    run: object, arguments: Sequence[Argument], settings: dict[str, Any], **named: Any
) -> Given:
    """A `Run` supplies the objects that it was given, unless others are."""
    from drlcli.config.keywords import given
    from drlcli.training.ended_run import Run

    if not isinstance(run, str | PathLike | None):
        raise UserError(f"Give a run, its folder or a policy file, not a {type(run).__name__}.")
    found = given(
        arguments, {key: each for key, each in named.items() if each is not None} | settings
    )
    if not isinstance(run, Run):
        return found
    kept = {
        name: getattr(found.extras, name) or getattr(run.given, name)
        for name in ("env", "net", "callbacks")
    }
    return found._replace(extras=copy.replace(found.extras, **kept))


def __getattr__(name: str) -> type:
    if name not in _CLASSES:
        raise AttributeError(f"module 'drlcli' has no attribute '{name}'")
    kind: type = getattr(importlib.import_module(f"drlcli.{_CLASSES[name]}"), name)
    return kind
