"""Starting a run, or going on with one: from settings to a finished folder."""

import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import drlcli
from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.base.state import State
from drlcli.runs import folder as run_folder
from drlcli.runs import trust
from drlcli.runs.checkpoints import Checkpoints
from drlcli.runs.code import Code
from drlcli.runs.events import EventWriter
from drlcli.runs.history import Change, History
from drlcli.runs.holding import HeldFolder
from drlcli.runs.naming import PYTHON_NET
from drlcli.runs.policy import Policy
from drlcli.trackers.tracking import require_clients, tracking
from drlcli.training.assessment import Record
from drlcli.training.building import Extras, build, own_network, restore
from drlcli.training.callbacks import Callbacks
from drlcli.training.driver import Driver
from drlcli.training.ended_run import Run
from drlcli.training.interrupts import Interrupted, stop_requests
from drlcli.training.loop import Loop
from drlcli.training.progress import Silent, open_display
from drlcli.training.settings import RunSettings


def try_out(settings: RunSettings) -> Code:
    """Raises what a start would, short of training or making a folder."""
    with ExitStack() as stack:
        return _built(stack, settings, Extras(), fresh=True).code


def start(settings: RunSettings, folder: Path, numbered: bool, extras: Extras) -> Run:
    """The folder is made only once everything has been built, so a mistake leaves none."""
    folder = folder.absolute()  # an environment may change the working folder
    if not numbered:
        run_folder.refuse_if_taken(folder)
    with ExitStack() as stack:
        built = _built(stack, settings, extras, fresh=True)
        held = stack.enter_context(closing(HeldFolder(run_folder.make(folder, numbered))))
        run_folder.refuse_if_taken(held.path)
        return _train(stack, built, held, History(), None, extras)


@contextmanager
def reopened(folder: Path) -> Iterator[State | None]:
    """Keeps other writers out of a run, and yields its newest checkpoint if it has one."""
    with run_folder.locked(folder):
        yield Checkpoints(folder).newest()


def finished(folder: Path, settings: RunSettings, extras: Extras) -> Run:
    result = run_folder.read_result(folder)
    run = _ended(folder, result, settings, extras)
    say(f"This run has finished. To extend it, add {run.extension}.")
    return run


def refuse_without_checkpoint(folder: Path, checkpoint: State | None) -> None:
    if checkpoint is None and run_folder.has_saved(folder):
        raise UserError(
            f"{folder} cannot go on, as its checkpoints are gone. Put them back, or start another "
            f"run from its weights with `drl train init={run_folder.shell_word(folder)} ...`."
        )


def resume(
    settings: RunSettings,
    held: HeldFolder,
    checkpoint: State | None,
    history: History,
    changes: dict[str, tuple[Any, Any]],
    extras: Extras,
) -> Run:
    """Goes on with a reopened run. `changes` has the settings that differ from the checkpoint's."""
    refuse_without_checkpoint(held.path, checkpoint)
    result = run_folder.read_result(held.path)
    with ExitStack() as stack:
        built = _built(stack, settings, extras, fresh=checkpoint is None)
        if checkpoint:
            restore(built.driver, checkpoint.pop("driver"))
            if settings.callbacks and "callbacks" in checkpoint:
                built.callbacks.restore_state(checkpoint["callbacks"])
            _note_changes(history, checkpoint, changes, built, "code" in result)
        else:
            history.changes = []
        if checkpoint and "steps" not in result:  # its result is lost, so it may have finished
            result = {"steps": checkpoint["steps"], "eval_return": None, "ended_by": None}
        if "ended_by" in result:
            kept = run_folder.shell_word(held / history.keep_finish(held.path, result).folder)
            if not extras.quiet:
                say(f"Its result, policies and curves so far are kept in {kept}.")
        if not extras.quiet:
            where = f"Resuming at step {built.driver.steps:,}."
            say(where if checkpoint else "No checkpoint yet: starting over.")
        return _train(stack, built, held, history, checkpoint, extras)


class _Built(NamedTuple):
    settings: RunSettings
    """With every `auto` decided."""
    driver: Driver
    callbacks: Callbacks
    code: Code


def _built(stack: ExitStack, settings: RunSettings, extras: Extras, fresh: bool) -> _Built:
    written, objects = settings.as_written(), (extras.env, extras.net, *extras.callbacks)
    require_clients(settings.log.to)
    trust.remember(written)
    # Now, so that workers get the same text of what is imported late.
    Code.running(written, objects)

    def load_policy(saved: State) -> Policy:
        if "go" in saved:
            raise UserError("run.policy does not apply to Go. Use run.save_policy(name).")
        net = own_network(settings.net.module, extras.net)
        return Policy(saved, net, user_code.load(settings.algo.target))

    callbacks = Callbacks(settings, extras.callbacks, load_policy, fresh)
    settings, driver = build(stack, settings, extras, fresh)
    return _Built(settings, driver, callbacks, Code.running(written, objects))


def _note_changes(
    history: History,
    checkpoint: State,
    changes: dict[str, tuple[Any, Any]],
    built: _Built,
    knew_its_code: bool,
) -> None:
    step, saved = checkpoint["steps"], run_folder.flattened(checkpoint["settings"])
    decided = run_folder.flattened(built.settings.as_written())
    history.go_back_to(step, saved)
    # Building may change the precision too, on a processor that lacks it.
    was = {"precision": saved["precision"]} | {key: pair[0] for key, pair in changes.items()}
    pairs = {key: (value, decided.get(key)) for key, value in was.items()}
    if knew_its_code or history.folder:
        pairs["code"] = history.code, built.code.hash
    history.changes += [
        Change(step=step, key=key, was=old, now=new)
        for key, (old, new) in pairs.items()
        if old != new
    ]


def _train(
    stack: ExitStack,
    built: _Built,
    held: HeldFolder,
    history: History,
    state: State | None,
    extras: Extras,
) -> Run:
    settings, driver, written = built.settings, built.driver, built.settings.as_written()
    stop = stack.enter_context(stop_requests())

    def describe(folder: Path) -> None:
        run_folder.write_config(folder, written)
        history.write(folder, Path(settings.env.import_path), built.code)

    def furnish(folder: Path) -> None:
        describe(folder)
        events.move_to(folder)

    describe(held.path)
    if not extras.quiet:
        say(_headline(settings, held.path))
        held.furnish = furnish  # a sweep's member is taken out of it by deleting its folder
    events = stack.enter_context(
        closing(EventWriter(held.path, written, state and state["events"]))
    )
    stack.enter_context(tracking(settings.log.to, held, settings.env.import_path))
    display = Silent() if extras.quiet else open_display(settings.total_steps, "steps")
    stack.callback(display.close)
    record = Record(**state["record"]) if state else Record()
    loop = Loop(
        settings, driver, held, events, display, stop, record, built.callbacks, extras.prune
    )

    def report(status: str, **more: Any) -> dict[str, Any]:
        result = {"status": status, "steps": driver.steps, "eval_return": None}
        result |= {"eval_return_std": None, "eval_score": None, **loop.findings()}
        result |= history.as_result()
        result |= {"wall_seconds": loop.seconds, **more}
        result |= {"steps_per_second": driver.steps / loop.seconds, "versions": _versions()}
        run_folder.write_result(held.path, result)
        return result

    report("running")
    first_step = driver.steps
    try:
        ended_by, score = loop.run()
    except BaseException as error:
        # Ctrl-C also reaches a simulator, whose failure is then no news.
        stopped = isinstance(error, KeyboardInterrupt) or (
            stop.signal_number and not isinstance(error, UserError)
        )
        with suppress(UserError):  # a full disk must not hide what went wrong
            if stopped:
                report("interrupted")
            else:
                report("failed", error=f"{type(error).__name__}: {error}")
        if isinstance(error, Interrupted):
            raise Interrupted(held.path, error.signal_number, error.saved) from None
        if stopped:
            raise Interrupted(
                held.path, stop.signal_number or signal.SIGINT, saved=False
            ) from error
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
    return _ended(held.path, result, settings, extras)


def _ended(folder: Path, result: dict[str, Any], settings: RunSettings, extras: Extras) -> Run:
    module = settings.net.module
    net = extras.net if module == PYTHON_NET else own_network(module, extras.net)
    algo = user_code.load(settings.algo.target)
    return Run(folder, result, result["eval_return"], net, algo, extras)


def _headline(settings: RunSettings, folder: Path) -> str:
    preset = f"preset {settings.preset}" if settings.preset else "no preset"
    how = f"{settings.device}, {'compiled' if settings.compile else 'eager'}, {settings.precision}"
    what = f"{settings.algo.name} on {settings.env.id}, {preset}, seed {settings.seed}"
    return f"{what} ({how}) -> {run_folder.shell_word(folder)}"


def _versions() -> dict[str, str]:
    names = ("torch", "numpy", "numba", "gymnasium", "mujoco", "ale_py", "Box2D")
    loaded = {name: str(sys.modules[name].__version__) for name in names if name in sys.modules}
    return {"drlcli": drlcli.__version__, "python": platform.python_version(), **loaded}
