"""From a command line to a sweep's members, all checked before a folder is made."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.config import overrides
from drlcli.config.composing import Composer
from drlcli.config.overrides import Override, Swept
from drlcli.config.runs import checked_changes
from drlcli.config.settings_tree import Tree, run_settings
from drlcli.config.stored import search_project, stored_settings
from drlcli.maths.schedules import Linear
from drlcli.runs import folder as run_folder
from drlcli.runs import trust
from drlcli.runs.code import Code
from drlcli.sweeps import members
from drlcli.sweeps.pool import Pool
from drlcli.training import lifecycle
from drlcli.training.settings import RunSettings


class Planned(NamedTuple):
    name: str
    settings: str
    """As JSON, which takes a tenth of a tree's memory."""

    def written(self) -> Tree:
        tree: Tree = json.loads(self.settings)
        return tree


class TryOut(NamedTuple):
    """A pool's job that builds a run and drops it."""

    name: str
    written: Tree

    def __call__(self) -> Code:
        with user_code.afresh():
            search_project(self.written)
            return lifecycle.try_out(run_settings(self.written))


class Plan(NamedTuple):
    members: list[Planned]
    kinds: list[TryOut]
    """One member of each kind that could fail to build where the others do not."""


def swept_keys(words: Iterable[str]) -> list[Swept]:
    """Of a key that is given twice, the later holds."""
    swept = {each.key: each for each in map(overrides.parse, words)}
    for key, values in swept.values():
        if key.startswith("hydra") and len(values) != 1:
            raise UserError(f"{key} holds for the whole sweep. Give it one value.")
    return list(swept.values())


def as_member(settings: RunSettings) -> Tree:
    """There is a worker on each core already."""
    written = settings.as_written()
    if settings.env.workers == "auto":
        written["env"]["workers"] = 0
    return written | {"threads": 1} if settings.threads == "auto" else written


def plan(composer: Composer, swept: list[Swept]) -> Plan:
    varying = {key for key, values in swept if len(values) > 1}
    planned: list[Planned] = []
    kinds: dict[str, TryOut] = {}
    taken: set[str] = set()
    for typed in overrides.combinations(swept):
        varied = [(key, overrides.written(value)) for key, value in typed if key in varying]
        name = members.name_for(varied, taken)
        try:
            settings = composer.job(typed).settings
        except UserError as error:
            raise _refused(name, error) from None
        written = as_member(settings)
        planned.append(Planned(name, json.dumps(written)))
        kinds.setdefault(_kind(settings), TryOut(name, written))
    return Plan(planned, list(kinds.values()))


def _kind(settings: RunSettings) -> str:
    shapes = {key: value for key, value in settings.algo if not isinstance(value, float | Linear)}
    rest = settings.env, settings.net, settings.init, settings.device, settings.compile
    return repr((shapes, rest, settings.callbacks, settings.eval.env, settings.eval.metric))


def try_out(pool: Pool, kinds: Iterable[TryOut]) -> Code:
    """Returns the user's files that they run.

    It is done in the workers, so that what it loads is there for the first members.
    """
    code = Code({})
    for job, ran, error in pool.run(kinds):
        if error:
            raise _refused(job.name, error)
        code |= ran
    return code


def _refused(name: str, error: Exception) -> UserError:
    where = "" if name == members.ONLY else f" The fault is in {name}"
    return UserError(f"{str(error).rstrip()}\nNothing was started.{where}")


def revise(folders: Sequence[Path], typed: Sequence[Override]) -> None:
    """Changes every member's settings or none. They are on the disk, so they outlast a kill."""
    revised: list[tuple[Path, str, bool]] = []
    for folder in folders:
        settings = stored_settings(folder, typed)
        if repr(as_member(settings)) == repr(run_folder.read_config(folder)):
            continue
        with lifecycle.reopened(folder) as checkpoint:
            changed = bool(checked_changes(settings, folder, checkpoint))
        if changed and not checkpoint and run_folder.has_saved(folder):
            raise UserError(
                f"{folder} cannot go on, as its checkpoints are gone. "
                "Move it out of the sweep's folder."
            )
        revised.append((folder, json.dumps(as_member(settings)), changed))
    for folder, text, changed in revised:
        trust.remember(written := json.loads(text))
        with run_folder.locked(folder):
            if changed:
                result = run_folder.read_result(folder) | {"status": "pending"}
                run_folder.write_result(folder, result)
            run_folder.write_config(folder, written)
