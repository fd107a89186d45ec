"""From settings to a driver that is ready to step."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from drlcli.algos import catalogue
from drlcli.algos.settings import AsynchronousSettings
from drlcli.base import global_generators, ranks, user_code
from drlcli.base.errors import UserError, say
from drlcli.base.state import State, restore_state
from drlcli.envs.building import EnvFactory
from drlcli.envs.task import Task
from drlcli.go.settings import board_size
from drlcli.nets.networks import NetBuilder
from drlcli.runs.models import load_weights
from drlcli.runs.naming import PYTHON_NET
from drlcli.runs.policy import require_same_spaces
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
    callbacks: tuple[object, ...] = ()
    """Those that `callbacks` in the settings marks as passed from Python, in their order."""


def own_network(module: str | None, given: NetBuilder | None) -> NetBuilder | None:
    if module == PYTHON_NET and given is None:
        raise UserError(
            "This run's network was passed from Python. Pass it again as net=, "
            "or name where it is defined: net.module=path/to/file.py:Class."
        )
    return given or (user_code.load(module) if module else None)


def recipe_for(settings: RunSettings, extras: Extras, fresh: bool = True) -> Recipe:
    """Tries the environment out, and decides what was left to `auto`. Close it afterwards."""
    if board_size(settings.env.id):
        raise UserError(f"{settings.algo.name} cannot play Go. Use {catalogue.FOR_GO}.")
    # Only the environment that is scored in has to give the metric.
    metrics = settings.eval.criterion.info_keys if settings.eval.is_on else ()
    is_other = settings.eval.is_on and settings.eval_env != settings.env
    with ExitStack() as unless_all_is_well:
        task = Task(EnvFactory(settings.env, extras.env), fresh, () if is_other else metrics)
        eval_task = unless_all_is_well.enter_context(closing(task))
        _require_room(settings, task, is_other)
        if settings.net.normalize_obs:
            task.spaces.observations.origin[:] = task.findings.origin
        if is_other:
            eval_task = task.beside(eval_factory(settings, extras.env), fresh, metrics)
            unless_all_is_well.callback(eval_task.close)
            require_same_spaces(task.spaces, eval_task.spaces, "With eval.env.*, the environment")
            eval_task.require_room_for(1)
            eval_task.spaces = task.spaces  # one origin for both, also after a restore
        net = own_network(settings.net.module, extras.net)
        recipe = Recipe(runtime.decide(settings, task.spaces), task, net, eval_task)
        unless_all_is_well.pop_all()
    return recipe


def eval_factory(settings: RunSettings, function: Callable[..., Any] | None) -> EnvFactory:
    """`function` is training's environment, if that was passed from Python."""
    return EnvFactory(settings.eval_env, None if settings.eval.env.id else function)


def _require_room(settings: RunSettings, task: Task, evaluates_elsewhere: bool) -> None:
    if task.exists_once and isinstance(settings.algo, AsynchronousSettings):
        remedy = f"Use algo={catalogue.FOR_ONE_PROCESS} env.num_envs=1, which learns in one process"
        task.require_room_for(2, remedy)
    task.require_room_for(settings.env.num_envs)
    if task.findings.copies == "apart" and settings.env.copies == "auto":
        say(
            f"Each copy of the environment gets a process of its own, as {task.findings.cause}. "
            "That is slower. If the copies may share that, set env.copies=together."
        )
    if task.exists_once and evaluates_elsewhere and settings.eval_env.id == settings.env.id:
        raise UserError(
            f"Only one copy of the environment can exist: {task.findings.cause}. Leave out "
            "eval.env.*, and give those settings to `drl eval` once the run has ended."
        )
    if task.exists_once and settings.eval.is_on and not evaluates_elsewhere:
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
    stack.enter_context(global_generators.kept())
    settings = distributed.shared_out(settings) if ranks.count > 1 else settings
    recipe = None if settings.algo.plays_go else recipe_for(settings, extras, fresh)
    if recipe:
        stack.callback(recipe.close)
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
