"""Starting and resuming a run from the words of a command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.config import command_line, overrides
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import Tree, overridden, run_settings
from drlcli.envs.building import FACTORY_ID
from drlcli.maths.schedules import Linear
from drlcli.training import session
from drlcli.training.folder import flattened, read_config
from drlcli.training.session import PYTHON_NET, Extras, Run
from drlcli.training.settings import RunSettings

_LAST_BITS = ("device", "compile", "precision", "threads")
_FREE = ("total_steps", "eval.", "stop.", "log.", "checkpoint.", "env.workers", "env.import_path")
_MOVABLE_CODE = ("env.id", "net.module", "algo._target_")


def start_run(arguments: Sequence[str], extras: Extras) -> Run:
    from drlcli.config.composing import Composer

    command = command_line.parse(arguments)
    if command.multirun or command.show:
        raise UserError(
            "-m and --cfg belong to the `drl train` command. From Python, loop over train()."
        )
    typed = overrides.single(command.words)
    if extras.env is not None:
        if not callable(extras.env):
            raise UserError("env= takes a class, or a function that makes a new environment.")
        typed.append(Override("env", FACTORY_ID))
    if extras.net is not None:
        typed.append(Override("net.module", PYTHON_NET))
    job = Composer(command).job(typed)
    return session.start(job.settings, *job.run, extras)


def stored_settings(folder: Path, typed: Sequence[Override] = ()) -> RunSettings:
    """A run's settings, as they were decided then, with `typed` laid over them."""
    typed = [Override("env.id" if key == "env" else key, value) for key, value in typed]
    for key, _ in typed:
        if key in ("algo", "net", "preset"):
            raise _cannot_change(key, folder)
    return run_settings(overridden(read_config(folder), typed))


def resume_run(folder: Path, words: Sequence[str], extras: Extras) -> Run:
    def revise(checkpointed: Tree | None) -> RunSettings:
        settings = stored_settings(folder, overrides.single(words))
        # Comparing with the checkpoint also catches an edit to config.yaml.
        _check_changes(checkpointed or read_config(folder), settings, folder)
        return settings

    return session.resume(folder, revise, extras)


def _check_changes(before: Tree, settings: RunSettings, folder: Path) -> None:
    old, new = flattened(before), flattened(settings.as_written())
    changed = {
        key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
    }
    for key, (was, now) in changed.items():
        moved = key in _MOVABLE_CODE and _moved(was, now)
        if not (key.startswith(_FREE + _LAST_BITS) or moved or _is_dial(key, was, settings)):
            raise _cannot_change(key, folder)
    for key, (was, now) in changed.items():
        effect = ""
        if key == "total_steps":
            effect = " Schedules stretch over the new total."
        elif key in _LAST_BITS:
            effect = " The last bits will differ from an unbroken run's."
        if was != "auto" or key not in _LAST_BITS:  # a sweep's member decides when it starts
            say(f"{key}: {was} -> {now}.{effect}")


def _is_dial(key: str, was: Any, settings: RunSettings) -> bool:
    """Real-valued hyperparameters are read afresh, and shape nothing that was saved."""
    group, _, name = key.partition(".")
    value = getattr(settings.algo, name, "") if group == "algo" else ""
    return isinstance(value, float | Linear) or (value is None and isinstance(was, float))


def _moved(was: Any, now: Any) -> bool:
    """Whether the same code is now to be found elsewhere."""
    if not (isinstance(was, str) and isinstance(now, str) and user_code.names_file(now)):
        return False
    return was in (FACTORY_ID, PYTHON_NET) or was.rpartition(":")[2] == now.rpartition(":")[2]


def _cannot_change(key: str, folder: Path) -> UserError:
    return UserError(
        f"{key} cannot change in the middle of a run. To start another run from this one's "
        f"weights, use `drl train init={folder} ...`."
    )
