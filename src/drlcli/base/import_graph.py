"""Which of the user's files some code can reach, found by reading it.

An import inside `step` may first happen hours into a run, or only in a worker process.
"""

import ast
import functools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from drlcli.base.importing import Importer, is_own

_NEVER_OWN = sys.stdlib_module_names | {"drlcli", "gymnasium", "numpy", "torch"}
_ENTRY_POINT = re.compile(r"([\w.]+):\w+")
_ANY = "*"
"""Stands for a module whose name is worked out as the code runs."""


def reachable(
    importer: Importer, files: Iterable[Path], modules: Iterable[str]
) -> dict[Path, bytes]:
    """These files and modules, and all that they import of the user's, with their source."""
    folders = [Path(each).absolute() for each in sys.path if is_own(each)]
    waiting = [*files, *(file for name in modules for file in _files(importer, name, folders))]
    found: dict[Path, bytes] = {}
    while waiting:
        if (path := waiting.pop()) in found or not importer.can_read(path):
            continue
        found[path] = importer.source(path)
        for level, name in _imports(found[path]):
            if name == _ANY:
                waiting += [*path.parent.glob("*.py"), *path.parent.glob("*/*.py")]
            elif 0 < level <= len(path.parents):
                waiting += _along(path.parents[level - 1], name)
            else:
                waiting += _files(importer, name, [path.parent, *folders])
    return found


def _files(importer: Importer, name: str, folders: list[Path]) -> list[Path]:
    top = name.partition(".")[0]
    if top in _NEVER_OWN:
        return []
    # An editable install is on no path.
    origin = getattr(getattr(sys.modules.get(top), "__spec__", None), "origin", None)
    if origin and origin.endswith("/__init__.py") and is_own(origin):
        folders = [*folders, Path(origin).parents[1]]
    readable = (list(filter(importer.can_read, _along(folder, name))) for folder in folders)
    return next(filter(None, readable), [])


def _along(folder: Path, name: str) -> Iterator[Path]:
    """The files that importing `name` from `folder` would run, if they exist."""
    for part in filter(None, name.split(".")):
        yield folder / f"{part}.py"
        folder = folder / part
        yield folder / "__init__.py"


@functools.lru_cache(maxsize=1024)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each with its number of leading dots."""
    try:
        module = ast.parse(source)
    except SyntaxError:  # importing it says where
        return []
    found: list[tuple[int, str]] = []
    for statement in module.body:
        for node in () if _is_for_scripts(statement) else ast.walk(statement):
            match node:
                case ast.Import(names):
                    found += [(0, each.name) for each in names]
                case ast.ImportFrom(name, names, level):
                    found += [(level, f"{name or ''}.{each.name}") for each in names]
                case ast.Constant(str(text)) if entry_point := _ENTRY_POINT.fullmatch(text[:200]):
                    found.append((0, entry_point[1]))
                case ast.Name("import_module" | "__import__") | ast.Attribute(_, "import_module"):
                    found.append((0, _ANY))
    return found


def _is_for_scripts(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(
            ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, []
        ):
            return True
    return False
