"""From settings to a driver that is ready to step."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import torch

from drlcli.algos.settings import AsynchronousSettings
from drlcli.base import ranks, user_code
from drlcli.base.errors import UserError, say
from drlcli.base.state import State, restore_state
from drlcli.envs.building import EnvFactory
from drlcli.envs.task import Task
from drlcli.go.settings import board_size
from drlcli.nets.networks import NetBuilder
from drlcli.runs.models import load_weights
from drlcli.runs.naming import PYTHON_NET
from drlcli.training import distributed, runtime
from drlcli.training.driver import Driver
from drlcli.training.learner import Learner, Recipe
from drlcli.training.loop import Pruner
from drlcli.training.settings import RunSettings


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


def recipe_for(settings: RunSettings, extras: Extras, fresh: bool = True) -> Recipe:
    """Tries the environment out, and decides what was left to `auto`. Close its task."""
    if board_size(settings.env.id):
        raise UserError(f"{settings.algo.name} cannot play Go. Use algo=alphago or algo=alphazero.")
    with ExitStack() as unless_all_is_well:
        task = Task(EnvFactory(settings.env, extras.env), fresh)
        unless_all_is_well.callback(task.close)
        _require_room(settings, task)
        if settings.net.normalize_obs:
            task.spaces.observations.origin[:] = task.findings.origin
        net = own_network(settings.net.module, extras.net)
        recipe = Recipe(runtime.decide(settings, task.spaces), task, net)
        unless_all_is_well.pop_all()
    return recipe


def _require_room(settings: RunSettings, task: Task) -> None:
    if task.exists_once and isinstance(settings.algo, AsynchronousSettings):
        task.require_room_for(2, "Use algo=a2c env.num_envs=1, which learns in one process")
    task.require_room_for(settings.env.num_envs)
    if task.findings.copies == "apart" and settings.env.copies == "auto":
        say(
            f"Each copy of the environment gets a process of its own, as {task.findings.cause}. "
            "That is slower. If the copies may share that, set env.copies=together."
        )
    if task.exists_once and (settings.eval.episodes or settings.eval.final_episodes):
        say(
            f"Only one copy of the environment can exist: {task.findings.cause}. So it is also "
            "evaluated, between training's episodes, and eval.* changes what is trained on."
        )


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
    stack.enter_context(torch.random.fork_rng(devices=[]))  # the caller's generator stays as it was
    settings = distributed.shared_out(settings) if ranks.count > 1 else settings
    recipe = None if settings.algo.plays_go else recipe_for(settings, extras, fresh)
    if recipe:
        stack.callback(recipe.task.close)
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
    return settings, stack.enter_context(closing(driver))
