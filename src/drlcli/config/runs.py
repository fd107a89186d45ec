"""Starting and resuming a run from the words of a command line."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.config import command_line, moving, overrides, stored
from drlcli.config.overrides import Override, written
from drlcli.config.settings_tree import lr_is_idle, run_settings
from drlcli.config.stored import cannot_change
from drlcli.envs.building import FACTORY_ID
from drlcli.maths.schedules import Linear
from drlcli.runs.checkpoints import Checkpoints
from drlcli.runs.code import Code
from drlcli.runs.folder import flattened, read_config, read_result
from drlcli.runs.holding import HeldFolder
from drlcli.runs.naming import PYTHON_NET
from drlcli.runs.trust import IMPORT_PATH
from drlcli.trackers.tracking import tracking
from drlcli.training import lifecycle
from drlcli.training.building import Extras
from drlcli.training.ended_run import Run
from drlcli.training.settings import RunSettings

_LAST_BITS = ("device", "compile", "precision", "threads")
_EFFECTS = dict.fromkeys(_LAST_BITS, " The last bits will differ from an unbroken run's.")
_EFFECTS["total_steps"] = " Schedules stretch over the new total."
_FREE = ("total_steps", "eval.", "stop.", "log.", "checkpoint.", "env.workers", "callbacks")


@user_code.afresh()
def start_run(arguments: Sequence[str | Override], extras: Extras) -> Run:
    from drlcli.config.composing import Composer, hydra_left_alone

    command = command_line.parse([each for each in arguments if isinstance(each, str)])
    if command.multirun or command.show:
        raise UserError(
            "-m and --cfg belong to the `drl train` command. From Python, loop over train()."
        )
    values = [each for each in arguments if isinstance(each, Override)]
    trusted, typed = stored.split_trust(
        overrides.single(each for each in arguments if each in values or each in command.words)
    )
    if extras.env is not None:
        typed.append(Override("env", FACTORY_ID))
    if extras.net is not None:
        typed.append(Override("net.module", PYTHON_NET))
    with hydra_left_alone():
        job = Composer(command._replace(trusted=command.trusted or trusted), values).job(typed)
    return lifecycle.start(job.settings, *job.run, extras)


def resume_run(
    folder: Path, words: Sequence[str | Override], extras: Extras, code: Code | None = None
) -> Run:
    """`code` is run in place of what its files hold today."""
    typed = overrides.single(words)
    with user_code.afresh(code.sources if code else {}):
        settings, history = stored.opened(folder, typed)
        with closing(HeldFolder(folder)) as held:
            checkpoint = Checkpoints(held.path).newest()
            changes = checked_changes(settings, folder, checkpoint)
            result = read_result(folder)
            if result["status"] == "finished":
                # An older checkpoint, if the last is lost, has the settings of its own time.
                is_last = checkpoint and checkpoint["steps"] == result["steps"]
                if not (changes if is_last else checked_changes(settings, folder, None)):
                    # A tracker that failed then gets what it lacks.
                    with tracking(settings.log.to, held, settings.env.import_path):
                        return lifecycle.finished(held.path, settings, extras)
                _refuse_idle_changes(changes, settings, result["steps"])
            _say_changes(changes)
            if (project := settings.env.import_path) != str(moving.project_of(read_config(folder))):
                say(f"The project is now in {project}.")
            if checkpoint and not code:
                stored.say_edits(folder, history)
            return lifecycle.resume(settings, held, checkpoint, history, changes, extras)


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


def _refuse_idle_changes(changes: dict[str, Any], settings: RunSettings, steps: int) -> None:
    """With no step left to take, they would only relabel the run."""
    idle = [key for key in changes if key.startswith("algo.")]
    if idle and settings.total_steps <= steps:
        raise UserError(
            f"This run has finished, so {idle[0]} would train nothing. "
            f"To go on with it, add total_steps={2 * steps}."
        )


def _say_changes(changes: dict[str, tuple[Any, Any]]) -> None:
    for key, (was, now) in changes.items():
        if was != "auto" or key not in _LAST_BITS:  # a sweep's member decides when it starts
            say(f"{key}: {written(was)} -> {written(now)}.{_EFFECTS.get(key, '')}")


def _changes(before: RunSettings, after: RunSettings, folder: Path) -> dict[str, tuple[Any, Any]]:
    """Each setting that differs, with its old and new values. Refuses those that must not."""
    old, new = flattened(before.as_written()), flattened(after.as_written())
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    # By repr, since an argument that is NaN does not equal itself.
    changes = {
        key: pair
        for key, pair in pairs.items()
        if repr(pair[0]) != repr(pair[1]) and not _is_move(key, *pair)
    }
    for key, (was, _) in changes.items():
        if not (key.startswith(_FREE + _LAST_BITS) or _is_dial(key, was, after)):
            raise cannot_change(key, folder)
    if "algo.lr" in changes and lr_is_idle(new):
        raise UserError("algo.lr would change nothing, as α and β are set too. Change those.")
    return changes


def _is_dial(key: str, was: Any, settings: RunSettings) -> bool:
    """Real-valued hyperparameters are read afresh, and shape nothing that was saved."""
    group, _, name = key.partition(".")
    value = getattr(settings.algo, name, "") if group == "algo" else ""
    return isinstance(value, float | Linear) or (value is None and isinstance(was, float))


def _is_move(key: str, was: Any, now: Any) -> bool:
    """Whether the same thing is now to be found elsewhere."""
    from_python = (key, was) in (("env.id", FACTORY_ID), ("net.module", PYTHON_NET))
    named = from_python and user_code.names_file(str(now))
    return key == IMPORT_PATH or named or moving.is_same_elsewhere(key, was, now)
