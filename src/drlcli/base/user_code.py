"""Loading the environments, networks and algorithms that users name."""

import ast
import copy
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from drlcli.base.errors import UserError, did_you_mean
from drlcli.base.import_graph import reachable
from drlcli.base.importing import Catalogue, Importer, is_own

_importers: list[Importer] = []
"""The last is at work, and the others wait for it to end."""


def names_file(reference: str) -> bool:
    return reference.endswith(".py") or reference.rpartition(":")[0].endswith(".py")


def absolute(reference: str) -> str:
    """The same reference, in a form that works from any folder."""
    if not names_file(reference):
        return reference
    if reference.endswith(".py"):
        raise ValueError(f"name the class or function too, as in {reference}:MyClass")
    file, _, name = reference.rpartition(":")
    return f"{Path(file).expanduser().absolute()}:{name}"


def entry(written: Any) -> dict[str, Any]:
    """A class and its arguments, as the settings keep them."""
    named = {"_target_": written} if isinstance(written, str) else written
    if not isinstance(named, dict) or not isinstance(named.get("_target_"), str):
        raise ValueError("should be a name, or {_target_: name, argument: value, ...}")
    return {**named, "_target_": absolute(named["_target_"])}


def load(reference: str) -> Any:
    """The object at `path/to/file.py:Name`, `package.module:Name` or `package.module.Name`."""
    where, _, name = reference.rpartition(":" if ":" in reference else ".")
    if not where:
        raise UserError(f"Cannot find '{reference}'. Write it as path/to/file.py:{reference}.")
    module = _import_file(Path(where)) if where.endswith(".py") else import_module(where)
    if not hasattr(module, name):
        raise UserError(f"{where} defines no '{name}'.{did_you_mean(name, dir(module))}")
    return getattr(module, name)


def import_module(name: str, folder: str | Path | None = None) -> ModuleType:
    """The module of this name: the one in `folder`, if there is one, or else an installed one."""
    here = name
    if folder is not None:
        search(folder)
        importer, folder = _importer(), Path(folder).absolute()
        top, dot, rest = name.partition(".")
        if top in importer.modules_in(folder) and top not in sys.stdlib_module_names:
            here = importer.name_for(folder / top, beats_libraries=True) + dot + rest
            importer.adopt_folder(folder)
    try:
        return importlib.import_module(here)
    except ModuleNotFoundError as error:
        if not f"{here}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports is missing
        raise UserError(
            f"No module named '{name}'. Install it, or give a file: path/to/file.py:Name."
        ) from None


def search(folder: str | Path) -> None:
    """Lets the user's code import from `folder` what is neither beside it nor installed."""
    _importer().search(Path(folder).absolute())


def files_reached(references: Iterable[str]) -> dict[Path, bytes]:
    """The user's files that have been imported, or that these references can lead to. From now on
    they are imported as they are here."""
    places = [each.rpartition(":" if ":" in each else ".")[0] for each in references]
    files = [Path(each).absolute() for each in places if each.endswith(".py")]
    modules = [each for each in places if not each.endswith(".py")]
    return reachable(_importer(), [*_importer().used, *files], modules)


def own_modules() -> list[ModuleType]:
    """The user's modules that are loaded: not the standard library's, a package's or drl's."""
    return [each for each in sys.modules.copy().values() if _is_own_module(each)]


def _is_own_module(module: object) -> bool:
    if not issubclass(type(module), ModuleType):
        return False
    # Not by getattr, which would set off a lazy module's import.
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return isinstance(file, str) and is_own(file)


def call(function: Callable[..., Any], setting: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the user's function. Arguments that do not fit it are a fault in `setting`."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        name = getattr(function, "__name__", function)
        raise UserError(
            f"{name}{inspect.signature(function)} cannot be called: {error}. Check {setting}."
        ) from None
    return function(*args, **kwargs)


@contextmanager
def afresh(sources: Mapping[Path, bytes] = {}) -> Iterator[None]:
    """Within it the user's files are imported anew, and each is read once. Afterwards
    `sys.modules`, `sys.path` and Gymnasium's registry hold nothing of them.

    `sources` stand in for what those files hold today.
    """
    importer = _begin(Catalogue(dict(sources)))
    try:
        yield
    finally:
        if importer is _importers[-1]:
            _importers.pop().leave()
            if _importers:
                _importers[-1].enter()
        else:  # another thread has begun a run since
            _importers.remove(importer)


def session() -> Catalogue:
    """What a worker process needs, to `adopt`, to run the same code as this one."""
    return copy.deepcopy(_importers[-1].catalogue) if _importers else Catalogue()


def adopt(session: Catalogue) -> None:
    # They came with the parent's `sys.path`, and must go when this worker begins another run.
    sys.path[:] = [each for each in sys.path if each not in session.search_path]
    _begin(session)


def _begin(catalogue: Catalogue) -> Importer:
    if _importers:
        _importers[-1].leave()
    importlib.invalidate_caches()
    _importers.append(importer := Importer(catalogue))
    importer.enter()
    return importer


def _importer() -> Importer:
    return _importers[-1] if _importers else _begin(Catalogue())


def _import_file(path: Path) -> ModuleType:
    """As `python file.py` would find its imports; or as `python -m`, if it has relative ones."""
    importer, path = _importer(), path.absolute()
    try:
        nodes = ast.walk(ast.parse(importer.source(path), path))
    except FileNotFoundError, IsADirectoryError, NotADirectoryError:
        raise UserError(
            f"There is no file {path}. Check the path. If a run's project has moved, "
            "add env.import_path=ITS_NEW_FOLDER."
        ) from None
    depth = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)
    root = path.parents[min(depth, len(path.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    if not depth:
        name = importer.name_for(path.with_suffix(""), afresh=True)
        importer.adopt_folder(path.parent)
        importer.search(root)
        return importlib.import_module(name)
    top, *rest = path.with_suffix("").relative_to(root).parts
    name = importer.name_for(root / top, beats_libraries=True)
    importer.adopt_folder(root)
    return importlib.import_module(".".join([name, *rest]).removesuffix(".__init__"))
