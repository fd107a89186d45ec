"""Starting a run, or going on with one: from settings to a finished folder."""

import platform
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import drlcli
from drlcli.algos.setup import AsynchronousSettings
from drlcli.base import ranks, user_code
from drlcli.base.errors import UserError, say
from drlcli.base.state import State, restore_state
from drlcli.envs.building import Blueprint
from drlcli.envs.task import Task
from drlcli.go.settings import board_size
from drlcli.training import distributed, runtime
from drlcli.training import folder as run_folder
from drlcli.training.checkpoints import Checkpoints
from drlcli.training.driver import Driver
from drlcli.training.events import EventWriter
from drlcli.training.interrupts import Interrupted, stop_requests
from drlcli.training.learner import Learner, Recipe
from drlcli.training.loop import Loop, Pruner, Record
from drlcli.training.policy import NetBuilder, Policy, load_weights, model_of, read_policy
from drlcli.training.progress import Silent, open_display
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


@dataclass(frozen=True)
class Run:
    """A run that has ended. `result` is its `result.json`."""

    dir: Path
    result: dict[str, Any] = field(repr=False)
    eval_return: float | None
    net: NetBuilder | None = field(default=None, repr=False)

    @property
    def policy(self) -> Policy:
        return Policy(model_of(read_policy(self.dir), self.net))

    @property
    def extension(self) -> str:
        """The override with which `drl resume` would train on."""
        ended_by = self.result["ended_by"]
        more_steps = f"total_steps={2 * self.result['steps']}"
        return f"{ended_by}=null" if ended_by.startswith("stop.") else more_steps

    def __fspath__(self) -> str:
        return str(self.dir)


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


def try_out(settings: RunSettings) -> None:
    """Raises what a start would, short of training or making a folder."""
    with ExitStack() as stack:
        _build(stack, settings, Extras(), fresh=True)


def start(settings: RunSettings, folder: Path, numbered: bool, extras: Extras) -> Run:
    """The folder is made only once everything has been built, so a mistake leaves none."""
    if not numbered:
        run_folder.refuse_if_taken(folder)
    with ExitStack() as stack:
        settings, driver = _build(stack, settings, extras, fresh=True)
        folder = run_folder.make(folder.absolute(), numbered)
        stack.enter_context(run_folder.locked(folder))
        run_folder.refuse_if_taken(folder)
        return _train(stack, settings, driver, folder, None, extras)


@contextmanager
def reopened(folder: Path) -> Iterator[State | None]:
    """Keeps other writers out of a run, and yields its newest checkpoint if it has one."""
    with run_folder.locked(folder):
        yield Checkpoints(folder).newest()


def resume(
    settings: RunSettings, folder: Path, checkpoint: State | None, changed: bool, extras: Extras
) -> Run:
    """Goes on with a reopened run. `changed` says whether its settings are other than they were."""
    folder = folder.absolute()
    result = run_folder.read_result(folder)
    if result["status"] == "finished":
        run = Run(folder, result, result["eval_return"], extras.net)
        if not changed:
            say(f"This run has finished. To extend it, add {run.extension}.")
            return run
        if checkpoint is None:
            raise UserError(
                f"{folder} has finished, and its checkpoints are gone. To start another run from "
                f"its weights, use `drl train init={run_folder.shell_word(folder)} ...`."
            )
    if checkpoint and (best := result.get("best_eval_return")) is not None:
        # The best policy may have been saved after the checkpoint.
        had = checkpoint["record"]["best_return"]
        checkpoint["record"]["best_return"] = best if had is None else max(best, had)
    with ExitStack() as stack:
        settings, driver = _build(stack, settings, extras, fresh=checkpoint is None)
        if checkpoint:
            _restore(driver, checkpoint.pop("driver"))  # popped, or replay would be held twice
        if not extras.quiet:
            where = f"Resuming at step {driver.steps:,}."
            say(where if checkpoint else "No checkpoint yet: starting over.")
        return _train(stack, settings, driver, folder, checkpoint, extras)


def _restore(driver: Driver, state: State) -> None:
    if (had := 1 + len(state.get("others", ()))) != ranks.count:
        how = (
            f"under `torchrun --nproc-per-node {had} -m drlcli`" if had > 1 else "without torchrun"
        )
        raise UserError(f"This run was saved by {had} ranks, not {ranks.count}. Resume it {how}.")
    remedy = "Undo what has changed in the environment's spaces or in your network."
    load_weights(driver.agent.model, state["agent"]["model"], remedy)
    restore_state(driver, state)


def _build(
    stack: ExitStack, settings: RunSettings, extras: Extras, fresh: bool
) -> tuple[RunSettings, Driver]:
    """The settings with every `auto` decided, and the driver for them."""
    runtime.keep_freed_memory()
    stack.enter_context(runtime.own_generators())
    stack.enter_context(user_code.files_read_once())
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


def _train(
    stack: ExitStack,
    settings: RunSettings,
    driver: Driver,
    folder: Path,
    state: State | None,
    extras: Extras,
) -> Run:
    written = settings.as_written()
    stop = stack.enter_context(stop_requests())
    run_folder.write_config(folder, written)
    if not extras.quiet:
        say(_headline(settings, folder))
    events = stack.enter_context(closing(EventWriter(folder, written, state and state["events"])))
    display = Silent() if extras.quiet else open_display(settings.total_steps, "steps")
    stack.callback(display.close)
    record = Record(**state["record"]) if state else Record()
    loop = Loop(settings, driver, folder, events, display, stop, record, extras.prune)

    def report(status: str, **more: Any) -> dict[str, Any]:
        result = {"status": status, "steps": driver.steps, "eval_return": None}
        result |= {"eval_return_std": None, "best_eval_return": record.best_return}
        result |= {"wall_seconds": loop.seconds, **more}
        result |= {"steps_per_second": driver.steps / loop.seconds, "versions": _versions()}
        run_folder.write_result(folder, result)
        return result

    report("running")
    first_step = driver.steps
    try:
        ended_by, score = loop.run()
    except BaseException as error:
        # Ctrl-C also reaches a compiler or a simulator, whose failure is then no news.
        stopped = isinstance(error, KeyboardInterrupt) or (
            stop.signal_number and not isinstance(error, UserError)
        )
        with suppress(UserError):  # a full disk must not hide what went wrong
            if stopped:
                report("interrupted")
            else:
                report("failed", error=f"{type(error).__name__}: {error}")
        if stopped and not isinstance(error, Interrupted):
            raise Interrupted(folder, stop.signal_number or signal.SIGINT, saved=False) from error
        raise
    for key in settings.log.info if driver.steps > first_step else ():
        if f"info/{key}_per_step" not in events.tags:
            say(f"log.info: the environment's info never held '{key}'.")
    scored = {"eval_return": score.mean, "eval_return_std": score.std} if score else {}
    result = report(
        "finished",
        **scored,
        eval_episodes=settings.eval.final_episodes,
        ended_by=ended_by,
    )
    net = own_network(settings.net.module, extras.net)
    return Run(folder, result, result["eval_return"], net)


def _headline(settings: RunSettings, folder: Path) -> str:
    preset = f"preset {settings.preset}" if settings.preset else "no preset"
    how = f"{settings.device}, {'compiled' if settings.compile else 'eager'}, {settings.precision}"
    what = f"{settings.algo.name} on {settings.env.id}, {preset}, seed {settings.seed}"
    return f"{what} ({how}) -> {run_folder.shell_word(folder)}"


def _versions() -> dict[str, str]:
    names = ("torch", "numpy", "numba", "gymnasium", "mujoco", "ale_py", "Box2D")
    loaded = {name: str(sys.modules[name].__version__) for name in names if name in sys.modules}
    return {"drlcli": drlcli.__version__, "python": platform.python_version(), **loaded}
