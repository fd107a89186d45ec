"""Starting and resuming a run from the words of a command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.config import command_line, overrides
from drlcli.config.overrides import Override, written
from drlcli.config.settings_tree import lr_is_idle, overridden, run_settings
from drlcli.envs.building import FACTORY_ID
from drlcli.maths.schedules import Linear
from drlcli.training import lifecycle
from drlcli.training.building import PYTHON_NET, Extras
from drlcli.training.folder import flattened, read_config, shell_word
from drlcli.training.lifecycle import Run
from drlcli.training.settings import RunSettings

_LAST_BITS = ("device", "compile", "precision", "threads")
_EFFECTS = dict.fromkeys(_LAST_BITS, " The last bits will differ from an unbroken run's.")
_EFFECTS["total_steps"] = " Schedules stretch over the new total."
_FREE = ("total_steps", "eval.", "stop.", "log.", "checkpoint.", "env.workers", "env.import_path")
_MOVABLE_CODE = ("env.id", "net.module", "algo._target_")


@user_code.afresh()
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
    return lifecycle.start(job.settings, *job.run, extras)


def stored_settings(folder: Path, typed: Sequence[Override] = ()) -> RunSettings:
    """A run's settings, as they were decided then, with `typed` laid over them."""
    typed = [Override("env.id" if key == "env" else key, value) for key, value in typed]
    for key, _ in typed:
        if key in ("algo", "net", "preset"):
            raise _cannot_change(key, folder)
    return run_settings(overridden(read_config(folder), typed))


@user_code.afresh()
def resume_run(folder: Path, words: Sequence[str], extras: Extras) -> Run:
    settings = stored_settings(folder, overrides.single(words))
    with lifecycle.reopened(folder) as checkpoint:
        changes = checked_changes(settings, folder, checkpoint)
        for key, (was, now) in changes.items():
            if was != "auto" or key not in _LAST_BITS:  # a sweep's member decides when it starts
                say(f"{key}: {written(was)} -> {written(now)}.{_EFFECTS.get(key, '')}")
        return lifecycle.resume(settings, folder, checkpoint, bool(changes), extras)


def checked_changes(
    settings: RunSettings, folder: Path, checkpoint: dict[str, Any] | None
) -> dict[str, tuple[Any, Any]]:
    """What going on with these settings would change, if the run can take it."""
    # Comparing with the checkpoint also catches an edit to config.yaml.
    before = checkpoint["settings"] if checkpoint else read_config(folder)
    changes = _changes(run_settings(before, type(settings.algo)), settings, folder)
    if checkpoint and "total_steps" in changes and settings.total_steps < checkpoint["steps"]:
        raise UserError(
            f"total_steps={settings.total_steps}: the run has taken {checkpoint['steps']:,} "
            "steps already. Give the new total, not the steps to add."
        )
    return changes


def _changes(before: RunSettings, after: RunSettings, folder: Path) -> dict[str, tuple[Any, Any]]:
    """Each setting that differs, with its old and new values. Refuses those that must not."""
    old, new = flattened(before.as_written()), flattened(after.as_written())
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    # By repr, since an argument that is NaN does not equal itself.
    changes = {key: pair for key, pair in pairs.items() if repr(pair[0]) != repr(pair[1])}
    for key, (was, now) in changes.items():
        moved = key in _MOVABLE_CODE and _moved(was, now)
        if not (key.startswith(_FREE + _LAST_BITS) or moved or _is_dial(key, was, after)):
            raise _cannot_change(key, folder)
    if "algo.lr" in changes and lr_is_idle(new):
        raise UserError("algo.lr would change nothing, as α and β are set too. Change those.")
    return changes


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
        f"weights, use `drl train init={shell_word(folder)} ...`."
    )
