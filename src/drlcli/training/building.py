"""From settings to a driver that is ready to step."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from drlcli.algos.setup import AsynchronousSettings
from drlcli.base import ranks, user_code
from drlcli.base.errors import UserError, say
from drlcli.base.state import State, restore_state
from drlcli.envs.building import Blueprint
from drlcli.envs.task import Task
from drlcli.go.settings import board_size
from drlcli.training import distributed, runtime
from drlcli.training.driver import Driver
from drlcli.training.learner import Learner, Recipe
from drlcli.training.loop import Pruner
from drlcli.training.policy import NetBuilder, load_weights
from drlcli.training.settings import RunSettings

PYTHON_NET = "passed from Python"
"""Stands in `net.module` for a class that was given as an object."""


@dataclass(frozen=True)
class Extras:
    """What a caller in Python can give that settings cannot hold."""

    env: Callable[..., Any] | None = None
    net: NetBuilder | None = None
    prune: Pruner | None = None
    quiet: bool = False


def own_network(module: str | None, given: NetBuilder | None) -> NetBuilder | None:
    if module == PYTHON_NET and given is None:
        raise UserError(
            "This run's network was passed from Python. Pass it again as net=, "
            "or name where it is defined: net.module=path/to/file.py:Class."
        )
    return given or (user_code.load(module) if module else None)


def recipe_for(settings: RunSettings, extras: Extras) -> Recipe:
    """Tries the environment out, and decides what was left to `auto`."""
    if board_size(settings.env.id):
        raise UserError(f"{settings.algo.name} cannot play Go. Use algo=alphago or algo=alphazero.")
    task = Task(Blueprint(settings.env, extras.env))
    net = own_network(settings.net.module, extras.net)
    return Recipe(runtime.decide(settings, task.spaces), task, net)


def restore(driver: Driver, state: State) -> None:
    if (had := 1 + len(state.get("others", ()))) != ranks.count:
        how = (
            f"under `torchrun --nproc-per-node {had} -m drlcli`" if had > 1 else "without torchrun"
        )
        raise UserError(f"This run was saved by {had} ranks, not {ranks.count}. Resume it {how}.")
    remedy = "Undo what has changed in the environment's spaces or in your network."
    load_weights(driver.agent.model, state["agent"]["model"], remedy)
    restore_state(driver, state)


def build(
    stack: ExitStack, settings: RunSettings, extras: Extras, fresh: bool
) -> tuple[RunSettings, Driver]:
    """The settings with every `auto` decided, and the driver for them."""
    runtime.keep_freed_memory()
    stack.enter_context(runtime.own_generators())
    settings = distributed.shared_out(settings) if ranks.count > 1 else settings
    left_to_auto = settings.compile == "auto"
    recipe = None if settings.algo.plays_go else recipe_for(settings, extras)
    settings = recipe.settings if recipe else runtime.decide(settings, None)
    stack.enter_context(runtime.threads(int(settings.threads)))
    stack.enter_context(runtime.on_device(settings.device))
    # The run that `init` names may be gone by now, and a checkpoint replaces all it gave.
    built = settings if fresh else settings.model_copy(update={"init": None})
    driver: Driver
    if recipe is None:
        from drlcli.training.go_learner import GoLearner

        driver = GoLearner(built, fresh)
    elif isinstance(settings.algo, AsynchronousSettings):
        from drlcli.training.asynchronous import Asynchronous

        driver = Asynchronous(recipe._replace(settings=built), settings.algo.workers)
    elif ranks.count > 1:
        driver = distributed.Leader(recipe._replace(settings=built))
    else:
        driver = Learner(recipe._replace(settings=built), settings.seed)
    spaces = recipe.task.spaces if recipe else None
    if left_to_auto and not settings.compile and runtime.worth_compiling(settings, spaces):
        say("No C++ compiler found, so the update runs eagerly. With g++ it is much faster.")
    return settings, stack.enter_context(closing(driver))
