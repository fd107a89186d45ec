"""A run's settings hold absolute paths. When its project is copied or moved, they follow."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from drlcli.base import user_code
from drlcli.config.settings_tree import Tree
from drlcli.runs.history import History
from drlcli.runs.naming import group, named_code

type Move = Callable[[Path], Path]

PATH_SETTINGS: tuple[str, ...] = (
    "env.id",
    "env.wrappers",
    "net.module",
    "algo._target_",
    "algo.records",
    "init",
)
PATH_SETTINGS += ("eval.env.id", "eval.env.wrappers", "callbacks")
_OUTPUTS = "outputs"


def project_of(tree: Tree) -> Path:
    return Path(str(group(tree, "env").get("import_path", "")))


def into(project: Path, new: Path) -> Move:
    """The move of all that lies in `project`."""
    return lambda path: new / path.relative_to(project) if path.is_relative_to(project) else path


def detect(tree: Tree, history: History, folder: Path) -> Move:
    """What has moved along with the run, which now lies in `folder`."""
    project = project_of(tree)
    was = history.folder or _under_outputs(project, folder)
    if was == folder or not (was.is_absolute() and project.is_absolute()):
        return lambda path: path

    def along(path: Path) -> Path:
        """Where it is if it lies as it did from the run, by way of folders of the same names."""
        common = Path(os.path.commonpath([path, was]))
        between = was.parent.relative_to(common).parts if common != was else ()
        new = Path(os.path.normpath(folder / os.path.relpath(path, was)))
        same_way = not between or folder.parent.parts[-len(between) :] == between
        return new if same_way and new.exists() else path

    named = [each.reference.rpartition(":")[0] for each in named_code(tree).values()]
    files = [Path(each) for each in named if each.endswith(".py")] or list(history.files)
    if inside := [file for file in files if file.is_relative_to(project)]:
        has_moved = any(along(file) != file for file in inside)
    else:  # with no files to know it by, a run that was only put in a subfolder must not mislead
        has_moved = was.parent != project or not project.exists()
    whole = into(project, along(project) if has_moved else project)
    return lambda path: whole(path) if path.is_relative_to(project) else along(path)


def moved(tree: Tree, move: Move) -> Tree:
    tree = copy.deepcopy(tree)
    for key in (*PATH_SETTINGS, "env.import_path"):
        name, _, last = key.rpartition(".")
        settings = group(tree, name) if name else tree
        if last in settings:
            settings[last] = _moved_value(settings[last], move)
    return tree


def is_same_elsewhere(key: str, was: Any, now: Any) -> bool:
    """Whether a setting differs only in the files that hold its classes, or its files' folders."""

    def bare(value: Any) -> Any:
        if isinstance(value, list):
            return [bare(each) for each in value]
        if isinstance(value, dict):
            return value | {"_target_": bare(value.get("_target_"))}
        if isinstance(value, str) and key in ("algo.records", "init"):
            return Path(value).name
        return value.rpartition(":")[2] if isinstance(value, str) else value

    a_file = isinstance(now, list) or key in ("algo.records", "init")
    a_file = a_file or user_code.names_file(str(now))
    return key in PATH_SETTINGS and a_file and repr(bare(was)) == repr(bare(now))


def _moved_value(value: Any, move: Move) -> Any:
    if isinstance(value, list):
        return [_moved_value(each, move) for each in value]
    if isinstance(value, dict) and "_target_" in value:
        return value | {"_target_": _moved_value(value["_target_"], move)}
    if not (isinstance(value, str) and Path(value).is_absolute()):
        return value
    file, colon, name = value.rpartition(":") if user_code.names_file(value) else (value, "", "")
    return f"{move(Path(file))}{colon}{name}" if file else value


def _under_outputs(project: Path, folder: Path) -> Path:
    """Where a run most likely was, if it does not say."""
    outputs = next((each for each in folder.parents if each.name == _OUTPUTS), None)
    if outputs is None or folder.is_relative_to(project):
        return folder
    return project / folder.relative_to(outputs.parent)
