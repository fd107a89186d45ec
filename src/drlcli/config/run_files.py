"""A run's own files, given to `drl train` as settings. They may be a stranger's."""

from collections.abc import Sequence
from pathlib import Path

from drlcli.config import stored
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import Tree
from drlcli.runs import folder as run_folder
from drlcli.runs import trust
from drlcli.runs.folder import BEST_POLICY, CHECKPOINTS, CONFIG, HISTORY, POLICY, RESULT, SWEEP
from drlcli.runs.history import History
from drlcli.runs.naming import group
from drlcli.runs.trust import Claim

_LEAD_TO_CODE = ("hydra", "env", "net.", "algo._target_", "log.to", "eval.env", "callbacks.")


def is_a_runs_folder(folder: Path) -> bool:
    """Or a sweep's."""
    marks = (RESULT, HISTORY, POLICY, BEST_POLICY, f"{CHECKPOINTS}/step_*.safetensors")
    is_marked = any(any(folder.glob(mark)) for mark in marks)
    is_member = run_folder.sweep_of(run_folder.absolute(folder)) is not None
    return (folder / SWEEP).exists() or ((folder / CONFIG).exists() and (is_marked or is_member))


def vetted(tree: Tree, path: Path, typed: Sequence[Override], trusted: bool) -> Tree:
    """A file that the user wrote is as good as typed. A run's is checked, and followed."""
    is_whole = "_target_" in group(tree, "algo") and "import_path" in group(tree, "env")
    if not (is_a_runs_folder(path.parent) or (path.name == CONFIG and is_whole)):
        return tree
    trust.require(_other_ways_to_code(tree), path, trusted)
    followed, history = stored.vetted(tree, path.parent, typed, trusted), History.read(path.parent)
    history.files = {followed.move(file): copy for file, copy in history.files.items()}
    stored.say_edits(path.parent, history)
    return followed.tree


def check_config_dir(folder: Path, trusted: bool) -> None:
    if is_a_runs_folder(folder):
        trust.require([Claim("--config-dir", str(folder))], folder, trusted)


def _other_ways_to_code(tree: Tree) -> list[Claim]:
    """The entries that a settings file can have, but that drl never writes."""
    other: Tree = {}
    for key, value in tree.items():
        if key in ("algo", "env", "net") and isinstance(value, dict):
            inner = {f"{key}.{name}": each for name, each in value.items()}
            other |= {k: v for k, v in inner.items() if k.count(".") > 1}
        elif key == "eval" and isinstance(value, dict):
            inner = {f"{key}.{name}": each for name, each in value.items()}
            other |= {k: v for k, v in inner.items() if k != "eval.env" or not isinstance(v, dict)}
        else:
            other[str(key)] = value
    return [Claim(key, str(value)) for key, value in other.items() if key.startswith(_LEAD_TO_CODE)]
