"""What a user's environment may carry from one episode to the next, as JSON.

The objects and containers that a new environment is made of are its *parts*. Every new copy has
them at the same paths, so they are restored in place and referred to by path, and what shared an
object before still does. Whatever is made later is saved by value, if it is plain data.
"""

import base64
import itertools
import math
import random
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Env, Space

_LIBRARIES = ("gymnasium", "ale_py")
_STATEFUL_WRAPPERS = "gymnasium.wrappers.stateful_reward"
_MOST_ITEMS, _DEEPEST = 10_000, 5
"""What is larger from the start is taken for fixed data. What grows is saved at any size."""
_NUMBERS_AN_ITEM = 100
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, deque, dict, Counter)}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_FILLED = (list, set, deque, dict, np.ndarray, *_GENERATORS)
_CONTENT = ""
"""The one entry of a part that is filled, where an object has an entry for each attribute."""


class _NotPlain(Exception):
    pass


def foreign_layers(env: Env[Any, Any]) -> list[Any]:
    """The environment and its wrappers, but for those that a reset is known to clear."""
    inner = foreign_layers(env.env) if hasattr(env, "env") and env is not env.unwrapped else []
    module = type(env).__module__
    cleared = module.partition(".")[0] in _LIBRARIES and module != _STATEFUL_WRAPPERS
    return inner if cleared else [*inner, env]


class Attributes:
    def __init__(self, layers: list[Any]) -> None:
        self._parts: dict[str, Any] = {}
        self._paths: dict[int, str] = {}
        found = [(str(index), layer) for index, layer in enumerate(layers)]
        for _ in range(_DEEPEST):
            level, found = found, []
            for path, part in level:
                if id(part) not in self._paths and len(self._parts) < _MOST_ITEMS:
                    self._parts[path], self._paths[id(part)] = part, path
                    members = itertools.islice(_members(part), _MOST_ITEMS)
                    found += [(f"{path}.{name}", each) for name, each in members if _is_part(each)]
        self.work = 0
        """How many items the last look went through."""
        self._most: float = _MOST_ITEMS
        self._left_out: dict[str, set[str]] = {}
        self._initial = {path: self._entries(path) for path in self._parts}

    def changes(self) -> dict[str, dict[str, Any]]:
        """For each part, the entries that are not as they first were."""
        changes, self.work = {}, 0
        for path, initial in self._initial.items():
            entries = self._entries(path)
            if changed := {k: v for k, v in entries.items() if k not in initial or initial[k] != v}:
                changes[path] = changed
        return changes

    def put_back(self, changes: dict[str, dict[str, Any]]) -> None:
        for path, entries in changes.items():
            for name, encoded in entries.items():
                if name == _CONTENT:
                    _fill(self._parts[path], self._decode(encoded))
                else:
                    vars(self._parts[path])[name] = self._decode(encoded)

    def _entries(self, path: str) -> dict[str, Any]:
        part, entries = self._parts[path], {}
        if isinstance(part, _FILLED):
            found, encode = {_CONTENT: part}, self._content
        else:
            found, encode = {} if isinstance(part, Enum | tuple) else vars(part), self._encode
        for name, value in found.items():
            self._most = _MOST_ITEMS if name in self._left_out.get(path, found) else math.inf
            with suppress(_NotPlain):
                entries[name] = encode(value, _DEEPEST)
        self._left_out.setdefault(path, found.keys() - entries.keys())
        return entries

    def _encode(self, value: Any, depth: int) -> Any:
        self.work += 1
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._paths:
            return {"part": self._paths[id(value)]}
        if isinstance(value, Iterable) and type(value) not in (np.ndarray, *_CONTAINERS.values()):
            raise _NotPlain  # it would come back as its base class
        return self._content(value, depth)

    def _content(self, value: Any, depth: int) -> dict[str, Any]:
        if isinstance(value, _GENERATORS):
            kind = next(kind for kind in _GENERATORS if isinstance(value, kind))
            return {kind.__name__: self._encode(_state_of(value), _DEEPEST)}
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind not in "biuf" or value.size > _NUMBERS_AN_ITEM * self._most:
                raise _NotPlain
            self.work += value.size // _NUMBERS_AN_ITEM
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            return {"array": [base64.b64encode(value.tobytes()).decode(), value.dtype.str, shape]}
        kinds = [name for name, kind in _CONTAINERS.items() if isinstance(value, kind)]
        if not kinds or not depth or len(value) > self._most:
            raise _NotPlain
        items = itertools.chain(*value.items()) if isinstance(value, dict) else value
        longest = [value.maxlen] if isinstance(value, deque) else []
        return {kinds[-1]: longest + [self._encode(item, depth - 1) for item in items]}

    def _decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        ((kind, content),) = encoded.items()
        if kind == "part":
            return self._parts[content]
        if kind == "array":
            data, dtype, shape = content
            array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape or ()).copy()
            return array[()] if shape is None else array
        if kind not in _CONTAINERS:
            return _generator(kind, self._decode(content))
        items = [self._decode(item) for item in content]
        if kind == "deque":
            return deque(items[1:], items[0])
        if issubclass(_CONTAINERS[kind], dict):
            return _CONTAINERS[kind](dict(zip(items[::2], items[1::2], strict=True)))
        return _CONTAINERS[kind](items)


def _is_part(value: Any) -> bool:
    if isinstance(value, Env | Space | ModuleType) or callable(value):
        return False
    return isinstance(value, (tuple, *_FILLED)) or hasattr(value, "__dict__")


def _members(part: Any) -> Iterable[tuple[object, Any]]:
    """Each with a name that it has in every new copy of the environment."""
    if isinstance(part, Enum):
        return type(part).__members__.items()
    if isinstance(part, list | tuple | deque | dict):
        return enumerate(part.values() if isinstance(part, dict) else part)
    return () if isinstance(part, _FILLED) else vars(part).items()


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    legacy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if legacy else generator.getstate()


def _generator(kind: str, state: Any) -> Any:
    if kind == "Random":
        return _set_state(random.Random(), state)
    bits = getattr(np.random, state["bit_generator"])()
    legacy = kind == "RandomState"
    return _set_state((np.random.RandomState if legacy else np.random.Generator)(bits), state)


def _set_state(generator: Any, state: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)
    return generator


def _fill(part: Any, content: Any) -> None:
    if isinstance(part, _GENERATORS):
        _set_state(part, _state_of(content))
    elif isinstance(part, np.ndarray):
        part[...] = content
    else:
        part.clear()
        (part.update if isinstance(part, dict | set) else part.extend)(content)
