"""The Python values that a recording took for granted, so that a change in one is noticed.

While the function runs, each Python function that it calls is looked at on entry: its arguments,
its globals, and from these whatever its own code names, and all that containers hold. What can be
reached from the function in this way is checked again before each later call.
"""

import dis
import functools
import inspect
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
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from drlcli.jit.facts import PLAIN, Fact, cell_contents
from drlcli.jit.watching import watching

_TUPLE_FIELD = type(Fact.name)
_DEFINITIONS = (
    FunctionType,
    BuiltinFunctionType,
    type,
    ModuleType,
    property,
    classmethod,
    _TUPLE_FIELD,
)
_MOVING = Iterator, random.Random, np.random.Generator, np.random.RandomState
"""What changes at each use, out of Python's sight."""
_OUTSIDE_WORLD = "print", "input", "open", "urandom", "datetime.now"
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "pydantic"}
"""Their globals and classes are taken to be constant."""
_MODULE_TABLES = "_parameters", "_buffers", "_modules"
_BY_ANY_NAME = "getattr", "vars", "__dict__"
_BY_NAME = *_BY_ANY_NAME, "hasattr", "setattr", "__getattribute__", "attrgetter"
_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_CALL_OF_A_MODULE = nn.Module._call_impl.__code__


class Guards:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.result: Any = None
        self.obstacle: str | None = None
        self.facts: list[Fact] = []

    def watched_call(self) -> None:
        watcher = _Watcher(self._function)
        with watching(watcher):
            self.result = self._function()
        self.obstacle, self.facts = watcher.obstacle, list(watcher.reached())
        for fact in self.facts:
            if _moves(fact.value):
                self.obstacle = f"it uses {fact.name}, which gives something else each time"
            elif not fact.holds() and not _is_first_use(fact):
                self.obstacle = f"it changes the Python value {fact.name}"


def _is_first_use(fact: Fact) -> bool:
    """Filling in a cache changes nothing from then on."""
    return fact.value is None or fact.name.startswith("the attributes of")


def _moves(value: Any) -> bool:
    owner = value.__self__ if isinstance(value, BuiltinFunctionType | MethodType) else value
    return isinstance(owner, _MOVING) or (owner is time and value is not time)


@functools.cache
def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_extension(function: Any) -> bool:
    """Is it native code, but for Python's, torch's and numpy's own? That may do anything."""
    if isinstance(function, BuiltinFunctionType):
        if function.__module__:
            return not _is_library(function.__module__)
        function = getattr(type(function.__self__), function.__name__, None)  # a bound method
    if isinstance(function, MethodDescriptorType):
        return not _is_library(function.__objclass__.__module__)
    call = inspect.getattr_static(type(function), "__call__", None)
    if isinstance(call, WrapperDescriptorType):  # the class that makes it callable is written in C
        home = call.__objclass__.__module__
        return home == "_ctypes" or not _is_library(home)
    return False


class _Code(NamedTuple):
    names: frozenset[str]
    """The attributes that it may read or write."""
    by_name: bool = False
    """It may also reach an attribute through a string."""
    reads_any: bool = False


@functools.cache
def _inspected(code: CodeType, library: bool) -> _Code:
    names = {*code.co_names, "__call__"}
    by_name = not names.isdisjoint(_BY_NAME)
    reads_any = not library and not names.isdisjoint(_BY_ANY_NAME)
    if by_name:
        names.update(each for each in code.co_consts if isinstance(each, str))
    return _Code(frozenset(names), by_name, reads_any)


@functools.cache
def _global_instructions(code: CodeType) -> list[tuple[str, str]]:
    used = ((each.opname, each.argval) for each in dis.get_instructions(code))
    return [each for each in used if each[0] in ("LOAD_GLOBAL", "STORE_GLOBAL", "IMPORT_NAME")]


def _code_of(frame: FrameType) -> _Code:
    return _inspected(frame.f_code, _is_library(frame.f_globals.get("__name__")))


class _Watcher:
    def __init__(self, function: Callable[[], object]) -> None:
        self.obstacle: str | None = None
        self._roots: list[Any] = [function]
        self._facts: defaultdict[int, dict[object, Fact]] = defaultdict(dict)
        self._visited: dict[tuple[int, _Code], Any] = {}  # the object keeps its id taken
        self._visit(function, _Code(frozenset({"__call__"})), "the function")

    def entered(self, frame: FrameType) -> None:
        code, library = _code_of(frame), _is_library(frame.f_globals.get("__name__"))
        if frame.f_code is nn.Module.__getattr__.__code__:
            code = _Code(frozenset({frame.f_locals["name"]}))
        elif frame.f_code is _CALL_OF_A_MODULE and self._has_no_hooks(frame.f_locals["self"]):
            code = _Code(frozenset({"forward"}))
        elif code.by_name:
            given = (each for each in frame.f_locals.values() if isinstance(each, str))
            code = code._replace(names=code.names.union(given))
        for name, value in frame.f_locals.items():
            self._visit(value, code, name)
        if not library and (id(frame.f_code), code) not in self._visited:
            self._visited[id(frame.f_code), code] = frame.f_code
            self._globals(frame, code)

    def calls(self, frame: FrameType, function: Any) -> None:
        if isinstance(function, FunctionType | MethodType | type):
            return
        if isinstance(function, BuiltinFunctionType) and function.__qualname__ in _OUTSIDE_WORLD:
            self.obstacle = f"it calls {function.__qualname__}"
        elif not _is_library(frame.f_globals.get("__name__")) and _is_extension(function):
            name = getattr(function, "__name__", type(function).__name__)
            self.obstacle = f"it calls {name}, which is native code and cannot be watched"

    def returned_to(self, frame: FrameType, value: Any) -> None:
        self._visit(value, _code_of(frame), "a result")

    def _has_no_hooks(self, module: nn.Module) -> bool:
        """It notes four facts, where torch's code for hooks would lead to twelve."""
        tables = [vars(module)[name] for name in _HOOKS]
        for name, table in zip(_HOOKS, tables, strict=True):
            self._way(module, table, _Code(frozenset()), f"{type(module).__name__}.{name}")
        return not any(tables)

    def _globals(self, frame: FrameType, code: _Code) -> None:
        self._roots.append(frame.f_code)
        for instruction, name in _global_instructions(frame.f_code):
            if instruction == "IMPORT_NAME":
                self._way(frame.f_code, sys.modules.get(name), code, name)
            elif name in frame.f_globals or instruction == "STORE_GLOBAL":
                self._item(frame.f_code, frame.f_globals, name, code, name, shared=True)

    def reached(self) -> Iterator[Fact]:
        """Objects that the function made for itself cannot be reached from outside it."""
        seen, waiting = set(), list(self._roots)
        while waiting:
            if (key := id(waiting.pop())) not in seen:
                seen.add(key)
                for fact in self._facts.get(key, {}).values():
                    waiting.append(fact.value)
                    yield fact

    def _note(self, owner: Any, key: object, fact: Fact, code: _Code) -> None:
        self._facts[id(owner)].setdefault(key, fact)  # the first sight is before any change
        if not fact.measured:
            self._visit(fact.value, code, fact.name)

    def _way(self, owner: Any, value: Any, code: _Code, name: str) -> None:
        self._note(owner, ("way", id(value)), Fact(name, value), code)

    def _watch(self, owner: Any, code: _Code, name: str, read: Any, *arguments: Any) -> None:
        key = read, id(arguments[0]), arguments[1:2]
        self._note(owner, key, Fact(name, read(*arguments), read, arguments), code)

    def _measure(self, owner: Any, name: str, read: Any, of: Any) -> None:
        self._facts[id(owner)].setdefault(read, Fact(name, read(of), read, (of,), measured=True))

    def _item(
        self,
        owner: Any,
        items: Mapping[Any, Any],
        key: Any,
        code: _Code,
        name: str,
        shared: bool = False,
    ) -> None:
        """`shared` is for modules and classes, in which definitions are taken to stay."""
        if shared and isinstance(items.get(key), _DEFINITIONS):
            self._way(owner, items[key], code, name)
        else:
            read = dict.get if isinstance(items, dict) else type(items).get
            self._watch(owner, code, name, read, items, key)

    def _visit(self, value: Any, code: _Code, name: str) -> None:
        if isinstance(value, PLAIN) or (id(value), code) in self._visited:
            return
        self._visited[id(value), code] = value
        if isinstance(value, Tensor):
            self._measure(value, f"the memory of {name}", Tensor.data_ptr, value)
            if isinstance(value, nn.Parameter):
                self._watch(value, code, f"{name}.requires_grad", getattr, value, "requires_grad")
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
            keys = code.names & items.keys()
            if code.reads_any and not library:
                keys |= {key for key, value in items.items() if isinstance(value, PLAIN)}
            for key in keys:
                if not library:
                    self._item(owner, items, key, code, f"{name}.{key}", shared=True)
                elif isinstance(items[key], ModuleType):
                    self._way(owner, items[key], code, key)
                elif _moves(items[key]):
                    self._facts[id(owner)][key] = Fact(f"{name}.{key}", items[key])

    def _contents(self, value: Any, code: _Code, name: str) -> None:
        if isinstance(value, dict):
            self._measure(value, name, len, value)
            for key in list(value):
                item = f"{name}[{key!r}]" if isinstance(key, PLAIN) else name
                self._item(value, value, key, code, item)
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
                self._watch(value, code, key, cell_contents, cell)

    def _attributes(self, value: Any, code: _Code, name: str) -> None:
        kind = type(value)
        self._way(value, kind, code, name)
        if kind.__dictoffset__:
            items = object.__getattribute__(value, "__dict__")
            if not isinstance(value, (*_DEFINITIONS, MethodType)):
                self._measure(value, f"the attributes of a {kind.__name__}", len, items)
            for key in list(items) if code.reads_any else code.names & items.keys():
                self._item(value, items, key, code, f"{kind.__name__}.{key}")
        if isinstance(value, nn.Module):
            for table in filter(None, map(vars(value).get, _MODULE_TABLES)):
                for key in code.names & table.keys():
                    self._item(value, table, key, code, f"{kind.__name__}.{key}")
        if hasattr(kind, "__slots__"):
            for key in code.names:
                if isinstance(getattr(kind, key, None), MemberDescriptorType):
                    self._watch(value, code, f"{kind.__name__}.{key}", getattr, value, key, None)
