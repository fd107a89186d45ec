"""Settings that come from a run's folder: followed to where the project is now, and trusted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.base.fields import absolute_path
from drlcli.config import moving
from drlcli.config.moving import Move
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import Tree, overridden, run_settings
from drlcli.envs.settings import EnvOverrides
from drlcli.runs import folder as run_folder
from drlcli.runs import trust
from drlcli.runs.code import Code
from drlcli.runs.criterion import RETURN
from drlcli.runs.history import History
from drlcli.runs.naming import group, named_code
from drlcli.runs.trust import IMPORT_PATH
from drlcli.trackers.tracker import LOCAL
from drlcli.training.settings import RunSettings

TRUST = "trust"


class Stored(NamedTuple):
    tree: Tree
    """Without what was typed."""
    move: Move


def split_trust(typed: Sequence[Override]) -> tuple[bool, list[Override]]:
    """What trust= says, and the rest."""
    trusted = dict(typed).get(TRUST, False)
    if not isinstance(trusted, bool):
        raise UserError(f"trust={trusted}: should be true or false.")
    return trusted, [each for each in typed if each.key != TRUST]


def vetted(tree: Tree, folder: Path, typed: Sequence[Override], trusted: bool) -> Stored:
    """Settings that were read in `folder`, once it is safe to lay `typed` over them and go on."""
    folder = run_folder.absolute(folder)
    given = dict(map(_in_full, typed))
    holder, history = _history_for(folder)
    if IMPORT_PATH in given:
        move = moving.into(moving.project_of(tree), Path(absolute_path(given[IMPORT_PATH])))
    else:
        move = moving.detect(tree, history, holder)
    followed = moving.moved(tree, move)

    # The user's own code is still theirs in the place that they have taken it to.
    before, follows = trust.claims(tree), IMPORT_PATH in given or history.is_own
    needed = {
        key: claim
        for key, claim in trust.claims(followed).items()
        if claim.setting not in given and not (follows and before[key].known)
    }
    from_the_run = {each.setting for each in named_code(tree).values()} - given.keys()
    if not from_the_run:
        needed.clear()
    trust.require(needed.values(), folder, trusted)

    # A folder that a stranger has chosen must supply no import, nor be the working folder.
    folder_is_known = trust.Claim(IMPORT_PATH, str(moving.project_of(tree))).known
    if not from_the_run and not (folder_is_known and (follows or followed == tree)):
        group(followed, "env")["import_path"] = str(Path.cwd())
    if "log.to" not in given and not history.is_own:
        _leave_out_trackers(followed, folder)
    return Stored(followed, move)


def _leave_out_trackers(tree: Tree, folder: Path) -> None:
    """Only the user can have anything sent anywhere."""
    if (named := group(tree, "log").get("to")) not in (None, [], [LOCAL]):
        tree["log"] = tree["log"] | {"to": [LOCAL] * (isinstance(named, list) and LOCAL in named)}
        say(
            f"{run_folder.shell_word(folder)} was not trained by you here, so nothing is sent to "
            "the trackers in its log.to. To use one, add log.to=[NAME]."
        )


def _in_full(override: Override) -> Override:
    key, value = override
    names_one = key == "env" or (key == "eval.env" and isinstance(value, str))
    return Override(f"{key}.id" if names_one else key, value)


def stored_settings(folder: Path, typed: Sequence[Override] = ()) -> RunSettings:
    """A run's settings, as they were decided then, with `typed` laid over them."""
    return opened(folder, typed)[0]


def opened(folder: Path, typed: Sequence[Override]) -> tuple[RunSettings, History]:
    """With the run's history, whose files are named where they are now."""
    trusted, typed = split_trust(typed)
    typed = list(map(_in_full, typed))
    for key, _ in typed:
        if key in ("algo", "net", "preset"):
            raise cannot_change(key, folder)
    stored = vetted(run_folder.read_config(folder), folder, typed, trusted)
    typed = [Override(k, absolute_path(v) if k == IMPORT_PATH else v) for k, v in typed]
    metric = group(stored.tree, "eval").get("metric", RETURN)
    if dict(typed).get("eval.metric", metric) != metric:  # the mode was the old metric's
        typed.insert(0, Override("eval.mode", "max"))
    tree, history = overridden(stored.tree, typed), History.read(folder)
    history.files = {stored.move(path): copy for path, copy in history.files.items()}
    search_project(tree)
    return run_settings(tree), history


def search_project(tree: Tree) -> None:
    """Lets the code that trusted settings name be found. If they name none, nothing may be: a
    library's optional import would run a file of that name."""
    if named_code(tree) and "import_path" in group(tree, "env"):
        user_code.search(moving.project_of(tree))


def settings_to_score(path: Path, typed: Sequence[Override]) -> RunSettings:
    """The settings for a run's folder or one of its policies, with the environment to score it in
    as `env`: the run's own for evaluation, under what is typed. Says which files have changed."""
    folder, typed = run_folder.run_of(path), list(map(_in_full, typed))
    overridable = [f"env.{name}" for name in EnvOverrides.model_fields]
    for_eval = [
        Override(f"eval.{key}", value)
        for key, value in typed
        if ".".join(key.split(".")[:2]) in overridable
    ]
    unused = Override("callbacks", []), Override("log.to", [])  # which then need no trust
    settings, history = opened(folder, [*for_eval, *typed, *unused])
    if not {"env.id", "eval.env.id", "net.module"} & dict(typed).keys():
        say_edits(folder, history)
    return settings.model_copy(update={"env": settings.eval_env})


def network_of(path: Path, net: dict[str, Any], trusted: bool) -> str | None:
    """The module that a policy's `net` settings name, ready to be loaded."""
    return _code_of(path, "net", "module", net, trusted)


def algorithm_of(path: Path, builder: dict[str, Any], trusted: bool) -> str | None:
    """The class that builds a policy's model, if that is not a built-in one."""
    if "algo" not in builder:
        return None
    return _code_of(path, "algo", "_target_", builder["algo"], trusted)


def _code_of(path: Path, part: str, key: str, saved: dict[str, Any], trusted: bool) -> str | None:
    folder, tree = run_folder.run_of(path), {part: saved}
    if named_code(tree) and (folder / run_folder.CONFIG).is_file():
        written = run_folder.read_config(folder)
        tree["env"] = {"import_path": str(moving.project_of(written))}
        today = group(written, part).get(key)
        if moving.is_same_elsewhere(f"{part}.{key}", saved[key], today):  # since it was saved
            tree[part] = saved | {key: today}
    tree = vetted(tree, folder, (), trusted).tree
    search_project(tree)
    found: str | None = tree[part][key]
    return found


def edited_files(folder: Path, history: History) -> list[Path]:
    then = Code.read({path: folder / copy for path, copy in history.files.items()})
    now = Code.read({path: path for path in history.files})
    if now.hash == history.code:
        return []
    return [path for path in history.files if then.sources.get(path) != now.sources.get(path)]


def say_edits(folder: Path, history: History, outcome: str = "Today's code is used.") -> None:
    if edited := edited_files(folder, history):
        copy = run_folder.shell_word(folder / run_folder.CODE / str(history.code))
        names = ", ".join(map(run_folder.shell_word, edited))
        say(f"Changed since it last ran: {names}. {outcome} What it ran then is in {copy}.")


def cannot_change(key: str, folder: Path) -> UserError:
    return UserError(
        f"{key} cannot change in the middle of a run. To start another run from this one's "
        f"weights, use `drl train init={run_folder.shell_word(folder)} ...`."
    )


def _history_for(folder: Path) -> tuple[Path, History]:
    """A sweep's member that has not started has only the sweep's."""
    if not (folder / run_folder.HISTORY).exists():
        folder = run_folder.sweep_of(folder) or folder
    return folder, History.read(folder)
