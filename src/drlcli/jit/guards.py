"""The Python values that a recording took for granted, so that a change in one is noticed.

While the function runs, each Python function that it calls is looked at on entry: its arguments,
its globals, and from these whatever its own code names, and all that containers hold. What can be
reached from the function in this way is checked again before each later call.
"""

import dis
import functools
import gc
import operator
import random
import sys
import time
from collections import defaultdict, deque
from collections.abc import Buffer, Callable, Iterator, Mapping
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

_PLAIN = int, float, complex, str, bytes, type(None), np.generic
_DEFINITIONS = FunctionType, BuiltinFunctionType, type, ModuleType, property, classmethod
_MOVING = Iterator, random.Random, np.random.Generator, np.random.RandomState
"""What changes at each use, out of Python's sight."""
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "pydantic"}
"""Their globals and classes are taken to be constant."""
_MODULE_TABLES = "_parameters", "_buffers", "_modules"
_BY_ANY_NAME = frozenset({"getattr", "vars", "__dict__"})


class _Fact(NamedTuple):
    """`read(*arguments)` was `value`."""

    name: str
    value: Any
    read: Any = None
    """None for what is only a way to other facts."""
    arguments: tuple[Any, ...] = ()
    measured: bool = False
    """Each reading makes a new object, as `len` does."""

    def holds(self) -> bool:
        try:
            now = self.read(*self.arguments) if self.read else self.value
        except IndexError:
            return False
        comparable = (self.measured or isinstance(now, _PLAIN)) and type(now) is type(self.value)
        return now is self.value or (comparable and bool(now == self.value))


class Guards:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.result: Any = None
        self.obstacle: str | None = None
        self._facts: list[_Fact] = []
        self._checks: list[tuple[bool, Any, list[tuple[Any, ...]], list[Any]]] = []
        """The facts by their way of reading, so that a check of hundreds takes microseconds."""

    def watched_call(self) -> None:
        watcher, profiler = _Watcher(self._function), sys.getprofile()
        collects = gc.isenabled()
        gc.disable()  # a collection runs other people's code
        sys.setprofile(watcher.on_event)
        try:
            self.result = self._function()
        finally:
            sys.setprofile(profiler)
            if collects:
                gc.enable()
        self.obstacle = watcher.obstacle
        kinds: defaultdict[tuple[bool, Any], list[_Fact]] = defaultdict(list)
        for fact in watcher.reached():
            if _moves(fact.value):
                self.obstacle = f"it uses {fact.name}, which gives something else each time"
            elif not fact.holds() and not _is_first_use(fact):
                self.obstacle = f"it changes the Python value {fact.name}"
            if fact.read:
                self._facts.append(fact)
                kinds[fact.measured, fact.read].append(fact)
        for (measured, read), facts in kinds.items():
            columns = list(zip(*(fact.arguments for fact in facts), strict=True))
            self._checks.append((measured, read, columns, [fact.value for fact in facts]))
        self._checks.sort(key=lambda check: not check[0])  # lengths come before items

    def changed(self) -> str | None:
        """The name of a value that is no longer what the recording saw."""
        for measured, read, columns, values in self._checks:
            now = map(read, *columns, strict=True)
            if not (
                list(now) == values
                if measured
                else all(map(operator.is_, now, values, strict=True))
            ):
                return next((fact.name for fact in self._facts if not fact.holds()), None)
        return None


def _is_first_use(fact: _Fact) -> bool:
    """Filling in a cache changes nothing from then on."""
    return fact.value is None or fact.name.startswith("the attributes of")


def _moves(value: Any) -> bool:
    owner = value.__self__ if isinstance(value, BuiltinFunctionType | MethodType) else value
    return isinstance(owner, _MOVING) or (owner is time and value is not time)


def _is_aside(frame: FrameType) -> bool:
    """A first import is no part of the function, nor is a signal's handler."""
    if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
        return True
    groups = (each if type(each) is tuple else [each] for each in frame.f_locals.values())
    return any(each is frame.f_back for group in groups for each in group)  # as handlers are told


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


class _Code(NamedTuple):
    names: frozenset[str]
    """The attributes that it may read or write."""
    reads_any: bool = False


@functools.cache
def _inspected(code: CodeType, library: bool) -> _Code:
    names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    return _Code(frozenset({*names, "__call__"}), not library and bool(names & _BY_ANY_NAME))


class _Watcher:
    def __init__(self, function: Callable[[], object]) -> None:
        self.obstacle: str | None = None
        self._aside: FrameType | None = None
        self._roots: list[Any] = [function]
        self._facts: defaultdict[int, dict[object, _Fact]] = defaultdict(dict)
        self._visited: dict[tuple[int, _Code], Any] = {}  # the object keeps its id taken
        self._visit(function, _Code(frozenset({"__call__"})), "the function")

    def on_event(self, frame: FrameType, event: str, returned: Any) -> None:
        if event.startswith("c_"):
            if not self._aside and (returned is print or returned is open):
                self.obstacle = f"it calls {returned.__name__}"
            return
        try:
            self._look(frame, event, returned)
        except Exception as error:  # an object may do anything when it is looked at
            self.obstacle = f"what {frame.f_code.co_qualname} reads cannot be watched ({error})"

    def _look(self, frame: FrameType, event: str, returned: Any) -> None:
        if self._aside:
            self._aside = None if event == "return" and frame is self._aside else self._aside
            return
        if event == "call" and _is_aside(frame):
            self._aside = frame
            return
        if event == "return" and frame.f_back:
            frame = frame.f_back
        elif event != "call":
            return
        module = frame.f_globals.get("__name__")
        if str(module).startswith("drlcli.jit."):
            return
        code = _inspected(frame.f_code, _is_library(module))
        if event == "return":
            self._visit(returned, code, "a result")
            return
        if frame.f_code is nn.Module.__getattr__.__code__:
            code = _Code(frozenset({frame.f_locals["name"]}))
        for name, value in frame.f_locals.items():
            self._visit(value, code, name)
        if not _is_library(module) and (id(frame.f_code), code) not in self._visited:
            self._visited[id(frame.f_code), code] = frame.f_code
            self._globals(frame, code)

    def _globals(self, frame: FrameType, code: _Code) -> None:
        self._roots.append(frame.f_code)
        for each in dis.get_instructions(frame.f_code):
            if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
                if each.argval in frame.f_globals or each.opname == "STORE_GLOBAL":
                    self._item(frame.f_code, frame.f_globals, each.argval, code, each.argval, True)
            elif each.opname == "IMPORT_NAME":
                self._way(frame.f_code, sys.modules.get(each.argval), code, each.argval)

    def reached(self) -> Iterator[_Fact]:
        """Objects that the function made for itself cannot be reached from outside it."""
        seen, waiting = set(), list(self._roots)
        while waiting:
            if (key := id(waiting.pop())) not in seen:
                seen.add(key)
                for fact in self._facts.get(key, {}).values():
                    waiting.append(fact.value)
                    yield fact

    def _note(self, owner: Any, key: object, fact: _Fact, code: _Code) -> None:
        self._facts[id(owner)].setdefault(key, fact)  # the first sight is before any change
        if not fact.measured:
            self._visit(fact.value, code, fact.name)

    def _way(self, owner: Any, value: Any, code: _Code, name: str) -> None:
        self._note(owner, ("way", id(value)), _Fact(name, value), code)

    def _watch(self, owner: Any, code: _Code, name: str, read: Any, *arguments: Any) -> None:
        key = read, id(arguments[0]), arguments[1:2]
        self._note(owner, key, _Fact(name, read(*arguments), read, arguments), code)

    def _measure(self, owner: Any, name: str, read: Any, of: Any) -> None:
        self._facts[id(owner)].setdefault(read, _Fact(name, read(of), read, (of,), measured=True))

    def _item(
        self, owner: Any, items: Mapping[Any, Any], key: Any, code: _Code, name: str, shared: bool
    ) -> None:
        """`shared` is for modules and classes, in which definitions are taken to stay."""
        if shared and isinstance(items.get(key), _DEFINITIONS):
            self._way(owner, items[key], code, name)
        else:
            read = dict.get if isinstance(items, dict) else type(items).get
            self._watch(owner, code, name, read, items, key)

    def _visit(self, value: Any, code: _Code, name: str) -> None:
        if isinstance(value, _PLAIN) or (id(value), code) in self._visited:
            return
        self._visited[id(value), code] = value
        if isinstance(value, Tensor):
            self._measure(value, f"the memory of {name}", Tensor.data_ptr, value)
            if isinstance(value, nn.Parameter):
                self._watch(
                    value, code, f"{name}.requires_grad", getattr, value, "requires_grad", 0
                )
            if value.is_leaf and value.grad is not None:
                self._watch(value, code, f"{name}.grad", getattr, value, "grad", None)
            if vars(value):
                self._attributes(value, code, name)
        elif isinstance(value, ModuleType | type):
            self._definitions(value, code)
        else:
            self._contents(value, code, name)
            self._attributes(value, code, name)

    def _definitions(self, owner: ModuleType | type, code: _Code) -> None:
        for each in owner.__mro__ if isinstance(owner, type) else [owner]:
            items = vars(each)
            name = each.__name__ if isinstance(each, type) else items.get("__name__")
            library = _is_library(each.__module__ if isinstance(each, type) else name)
            if library and isinstance(each, type):
                continue
            for key in code.names & items.keys():
                if not library:
                    self._item(owner, items, key, code, f"{name}.{key}", True)
                elif isinstance(items[key], ModuleType):
                    self._way(owner, items[key], code, key)
                elif _moves(items[key]):
                    self._facts[id(owner)][key] = _Fact(f"{name}.{key}", items[key])

    def _contents(self, value: Any, code: _Code, name: str) -> None:
        if isinstance(value, dict):
            self._measure(value, name, len, value)
            for key in list(value):
                self._item(
                    value,
                    value,
                    key,
                    code,
                    f"{name}[{key!r}]" if isinstance(key, _PLAIN) else name,
                    False,
                )
        elif isinstance(value, list | deque):
            self._measure(value, name, len, value)
            for index in range(len(value)):
                self._watch(value, code, f"{name}[{index}]", operator.getitem, value, index)
        elif isinstance(value, set):
            self._measure(value, name, frozenset, value)
        elif isinstance(value, tuple | frozenset):
            for item in value:
                self._way(value, item, code, f"an item of {name}")
        elif isinstance(value, np.ndarray):
            self._measure(value, name, np.ndarray.tobytes, value)
        elif isinstance(value, Buffer):
            self._measure(value, name, bytes, value)
        elif isinstance(value, MethodType):
            self._way(value, value.__self__, code, name)
            self._way(value, value.__func__, code, name)
        elif isinstance(value, BuiltinFunctionType):
            self._way(value, value.__self__, code, name)
        elif isinstance(value, functools.partial):
            self._way(value, (value.func, value.args, value.keywords), code, name)
        elif isinstance(value, property):
            self._way(value, value.fget, code, name)
        elif isinstance(value, classmethod | staticmethod):
            self._way(value, value.__func__, code, name)
        elif isinstance(value, FunctionType) and not _is_library(value.__globals__.get("__name__")):
            for default in (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()):
                self._way(value, default, code, f"a default of {name}")
        if isinstance(value, FunctionType):
            for key, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                self._watch(value, code, key, _cell_contents, cell)

    def _attributes(self, value: Any, code: _Code, name: str) -> None:
        kind = type(value)
        self._way(value, kind, code, name)
        if kind.__dictoffset__:
            items = object.__getattribute__(value, "__dict__")
            if not isinstance(value, (*_DEFINITIONS, MethodType)):
                self._measure(value, f"the attributes of a {kind.__name__}", len, items)
            for key in list(items) if code.reads_any else code.names & items.keys():
                self._item(value, items, key, code, f"{kind.__name__}.{key}", False)
        if isinstance(value, nn.Module):
            for table in filter(None, map(vars(value).get, _MODULE_TABLES)):
                for key in code.names & table.keys():
                    self._item(value, table, key, code, f"{kind.__name__}.{key}", False)
        if hasattr(kind, "__slots__"):
            for key in code.names:
                if isinstance(getattr(kind, key, None), MemberDescriptorType):
                    self._watch(value, code, f"{kind.__name__}.{key}", getattr, value, key, None)


def _cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
