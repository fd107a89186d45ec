"""Deep reinforcement learning from the command line, or from Python.

Each function imports what it needs when it is called, so that `drl --help` stays quick.
"""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drlcli.base.errors import UserError

if TYPE_CHECKING:
    from drlcli.nets.networks import NetBuilder
    from drlcli.runs.policy import Policy
    from drlcli.training.lifecycle import Run

__version__ = "0.1.0"
__all__ = ["UserError", "load", "resume", "train"]


def train(
    *arguments: str, env: Callable[..., Any] | None = None, net: NetBuilder | None = None
) -> Run:
    """Train as `drl train` does with these arguments.

    `env` is a function or class that makes the environment, and `net` an `nn.Module` class.
    """
    from drlcli.config.runs import start_run
    from drlcli.training.building import Extras

    return start_run(arguments, Extras(env, net))


def resume(
    run: str | PathLike[str],
    *overrides: str,
    env: Callable[..., Any] | None = None,
    net: NetBuilder | None = None,
) -> Run:
    """Go on with a run, as `drl resume` does."""
    from drlcli.config.runs import resume_run
    from drlcli.training.building import Extras

    return resume_run(Path(run), overrides, Extras(env, net))


def load(
    run: str | PathLike[str], net: NetBuilder | None = None, algo: type | None = None
) -> Policy:
    """The policy in a run's folder, or in a policy file. It runs no code but `net` and `algo`."""
    from drlcli.runs.policy import Policy, read_policy

    return Policy(read_policy(Path(run)), net, algo)
