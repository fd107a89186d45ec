"""What an environment's code reaches outside its objects: module globals, class attributes and
closures. All the copies in a process share these."""

import functools
import inspect
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from gymnasium import Space

from drlcli.base.importing import is_own
from drlcli.envs.building import EnvFactory, layers
from drlcli.envs.env_copy import EnvCopy
from drlcli.envs.objects import is_generator
from drlcli.envs.snapshots import Snapshots, Unsaveable

_LIBRARIES = {"gymnasium", "ale_py", "torch", "numpy", "drlcli", *sys.stdlib_module_names}


def keeps_state_in(name: str) -> str:
    return f"it keeps state outside its own objects, in {name}"


class _Watched:
    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._key = owner, name
        if isinstance(owner, dict):
            self.name = f"the global {name}"
        else:
            self.name = f"{owner.__name__}.{name}" if isinstance(owner, type) else "a closure"
        self._holder = [_get(owner, name)]
        self._snapshots: Snapshots | None = None
        with suppress(Unsaveable):
            self._snapshots = Snapshots(self._holder)

    def value(self) -> Any:
        self._holder[0] = _get(self._owner, self._key)
        return self._holder[0]

    def was_rewritten(self) -> bool:
        self.value()
        return self._snapshots is not None and self._snapshots.was_rewritten()

    def may_have_changed(self) -> bool:
        self.value()
        with suppress(Unsaveable):
            return self._snapshots is None or bool(self._snapshots.take()["changed"])
        return True


class Statics:
    """Found from the names that the code uses, so the rest of a notebook's variables stay out."""

    def __init__(self, chain: list[Any], factory: object) -> None:
        bases = (base for layer in chain for base in type(layer).__mro__)
        self._packages = {_package(base.__module__) for base in bases} - _LIBRARIES
        self.definitions: dict[str, Any] = {}
        """The classes and functions, by name."""
        self.uses_torch = False
        self._places: dict[tuple[int, str], tuple[Any, str]] = {}
        self._seen: dict[int, Any] = {}
        held = [each for layer in chain for each in (layer, *vars(layer).values())]
        self._waiting = [factory, *filter(callable, held), *map(type, held)]
        while self._waiting:
            self._visit(self._waiting.pop())
        self._watched = [_Watched(owner, name) for owner, name in self._places.values()]

    def rewritten(self) -> str | None:
        """The name of one that has been. A log or a cache that has only grown does not count."""
        return next((each.name for each in self._watched if each.was_rewritten()), None)

    def obstacle(self) -> str | None:
        """Why a copy's own snapshot would not be all of its state, if it would not."""
        changed = (each.name for each in self._watched if each.may_have_changed())
        return next(map(keeps_state_in, changed), None)

    @property
    def generator(self) -> str | None:
        """The name of one that is a random generator."""
        return next((each.name for each in self._watched if is_generator(each.value())), None)

    @property
    def has_open_file(self) -> bool:
        values = (each.value() for each in self._watched)
        return any(isinstance(each, io.IOBase) or _is_csv_writer(each) for each in values)

    def _visit(self, thing: Any) -> None:
        if id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        self.uses_torch |= isinstance(thing, type) and _package(thing.__module__) == "torch"
        if isinstance(thing, functools.partial):
            self._waiting.append(thing.func)
        elif isinstance(thing, MethodType | staticmethod | classmethod):
            self._waiting.append(thing.__func__)
        elif isinstance(thing, property):
            self._waiting += [thing.fget, thing.fset]
        elif isinstance(thing, type) and self._follows(thing.__module__):
            self.definitions.setdefault(thing.__qualname__, thing)
            self._waiting += thing.__bases__
            for name in () if issubclass(thing, Enum) else list(vars(thing)):
                if name in ("__init__", "__call__") or not name.startswith(("__", "_abc_")):
                    self._note(thing, name)
        elif isinstance(thing, FunctionType):
            self._waiting.append(getattr(thing, "__wrapped__", None))
            if self._follows(thing.__globals__.get("__name__", "")):
                self._visit_function(thing)

    def _visit_function(self, function: FunctionType) -> None:
        self.definitions.setdefault(function.__qualname__, function)
        names = sorted(set(_names_in(function.__code__)))
        self.uses_torch |= any(_package(name) == "torch" for name in names)
        for cell in function.__closure__ or ():
            self._note(cell, "cell_contents")
        for name in filter(function.__globals__.__contains__, names):
            module = function.__globals__[name]
            if not isinstance(module, ModuleType):
                self._note(function.__globals__, name)
            elif self._follows(module.__name__):
                for attribute in filter(vars(module).__contains__, names):
                    self._note(vars(module), attribute)
            else:
                self.uses_torch |= _package(module.__name__) == "torch"

    def _note(self, owner: Any, name: str) -> None:
        value = _get(owner, name)
        if inspect.isroutine(value) or isinstance(value, type | property | functools.partial):
            self._waiting.append(value)
        elif not (isinstance(value, ModuleType | Space) or inspect.isdatadescriptor(value)):
            self._places[id(owner), name] = owner, name
            self._waiting.append(type(value))

    def _follows(self, module: str) -> bool:
        """The user's own code, and that of the package which the environment comes from."""
        if module == "__main__" or _package(module) in self._packages:
            return True
        if _package(module) in _LIBRARIES:
            return False
        file = getattr(sys.modules.get(module), "__file__", None)
        return isinstance(file, str) and is_own(file)


def statics_of(copy: EnvCopy, factory: EnvFactory) -> Statics:
    return Statics(list(layers(copy.env)), factory.function)


def _get(owner: Any, name: str) -> Any:
    if isinstance(owner, dict | type):
        return (owner if isinstance(owner, dict) else vars(owner)).get(name)
    try:
        return getattr(owner, name)
    except ValueError:  # a closure's variable that has no value yet
        return None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_csv_writer(value: Any) -> bool:
    return hasattr(type(value), "writerow")


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]
