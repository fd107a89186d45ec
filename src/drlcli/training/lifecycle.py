"""Starting a run, or going on with one: from settings to a finished folder."""

import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import drlcli
from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.base.state import State
from drlcli.training import folder as run_folder
from drlcli.training.building import Extras, build, own_network, restore
from drlcli.training.checkpoints import Checkpoints
from drlcli.training.driver import Driver
from drlcli.training.events import EventWriter
from drlcli.training.interrupts import Interrupted, stop_requests
from drlcli.training.loop import Loop, Record
from drlcli.training.policy import NetBuilder, Policy, model_of, read_policy
from drlcli.training.progress import Silent, open_display
from drlcli.training.settings import RunSettings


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


def try_out(settings: RunSettings) -> None:
    """Raises what a start would, short of training or making a folder."""
    with user_code.afresh(), ExitStack() as stack:
        build(stack, settings, Extras(), fresh=True)


def start(settings: RunSettings, folder: Path, numbered: bool, extras: Extras) -> Run:
    """The folder is made only once everything has been built, so a mistake leaves none."""
    if not numbered:
        run_folder.refuse_if_taken(folder)
    with ExitStack() as stack:
        settings, driver = build(stack, settings, extras, fresh=True)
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
        settings, driver = build(stack, settings, extras, fresh=checkpoint is None)
        if checkpoint:
            restore(driver, checkpoint.pop("driver"))  # popped, or replay would be held twice
        if not extras.quiet:
            where = f"Resuming at step {driver.steps:,}."
            say(where if checkpoint else "No checkpoint yet: starting over.")
        return _train(stack, settings, driver, folder, checkpoint, extras)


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
        result |= {"eval_return_std": None, **loop.findings()}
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
    scored = score.as_result() if score else {}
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
