"""Loading the environments, networks and algorithms that users name."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from drlcli.base.errors import UserError, did_you_mean

_SOURCES: ContextVar[dict[Path, bytes]] = ContextVar("sources")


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


def load(reference: str) -> Any:
    """The object at `path/to/file.py:Name`, `package.module:Name` or `package.module.Name`."""
    where, _, name = reference.rpartition(":" if ":" in reference else ".")
    if not where:
        raise UserError(f"Cannot find '{reference}'. Write it as path/to/file.py:{reference}.")
    module = _import_file(Path(where)) if where.endswith(".py") else import_module(where)
    if not hasattr(module, name):
        raise UserError(f"{where} defines no '{name}'.{did_you_mean(name, dir(module))}")
    return getattr(module, name)


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports is missing
        raise UserError(
            f"No module named '{name}'. Install it, or give a file: path/to/file.py:Name."
        ) from None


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
def files_read_once() -> Iterator[None]:
    """An edit to a file must not reach the evaluations of a run that is under way."""
    token = _SOURCES.set({})
    try:
        yield
    finally:
        _SOURCES.reset(token)


def session() -> object:
    """What a worker process needs, to `adopt`, to run the same code as this one."""
    return dict(_SOURCES.get({}))


def adopt(session: Any) -> None:
    _SOURCES.set(session)


def _import_file(path: Path) -> ModuleType:
    sources = _SOURCES.get({})
    if path not in sources:
        if not path.is_file():
            raise UserError(f"There is no file {path}. Check the path.")
        sources[path] = path.read_bytes()
    source = sources[path]
    # Named by content: a notebook sees edits, and a file called `random.py` shadows nothing.
    name = f"drl_user_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import the files beside it
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        cloudpickle.register_pickle_by_value(module)  # a worker could not import it by this name
    return sys.modules[name]
