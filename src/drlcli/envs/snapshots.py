"""The state of a graph of Python objects, as JSON.

The mutable objects that a new environment is made of are its *parts*. Every new copy has them in
the same order, so they are restored in place, and what shared an object before still does. Objects
that were made later are saved whole. Nothing is pickled: a snapshot names only the classes and
functions that the environment's own code does.
"""

import base64
import contextlib
import datetime
import itertools
import json
import sys
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from drlcli.envs import objects

MOST_ITEMS = 1_000_000
_BYTES_AN_ITEM = 64
_LARGEST_SAVED_BASE = 4096
_ITEMS = ""
"""The entry for what a container, an array or a generator holds. The others are attributes."""

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_TIMES = (datetime.date, datetime.datetime, datetime.time)
_STANDARD = {
    kind.__qualname__: kind
    for kind in (
        *objects.CONTAINERS,
        *objects.GENERATORS,
        *_TIMES,
        SimpleNamespace,
        int,
        float,
        bool,
        str,
    )
}

type Entries = dict[str, Any]


class Unsaveable(Exception):
    """Some of the state lies where a snapshot cannot reach or restore it."""


class Snapshots:
    def __init__(self, root: Any, left_out: Callable[[Any], Container[str]] = lambda _: ()) -> None:
        """`left_out` names the attributes of an object that hold no state."""
        self._left_out = left_out
        self.definitions: dict[str, Any] = dict(_STANDARD)
        """The classes and functions that a snapshot may name. More may be added."""
        self._parts: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._node(root)
        self._first_look, self._items = True, 0
        # The list grows as it is walked.
        self._initial = [self._entries(part, digest=True) for part in self._parts]
        self._first_look = False
        self.classes = {type(part) for part in self._parts}
        for kind in sorted(self.classes, key=repr):
            if objects.is_plain(kind):
                self.definitions.setdefault(kind.__qualname__, kind)

    def take(self) -> dict[str, Any]:
        """What has changed, and a checksum of what has not."""
        count, self._items = len(self._initial), 0
        try:
            changed = {}
            for number, (part, names) in enumerate(zip(self._parts, self._changed(), strict=False)):
                if names:
                    entries = self._entries(part)
                    changed[str(number)] = {name: entries.get(name, {"gone": 0}) for name in names}
            later = itertools.islice(self._parts, count, None)
            made = [[self._kind(each), self._entries(each)] for each in later]
        finally:
            self._forget_later_parts()
        return {"changed": changed, "made": made, "rest": self._checksum(changed)}

    def put_back(self, snapshot: dict[str, Any]) -> None:
        if snapshot["rest"] != self._checksum(snapshot["changed"]):
            raise Unsaveable("a new copy is not as the saved one was at first")
        made = [self._blank(*each) for each in snapshot["made"]]
        self._parts += made
        filled = [(self._parts[int(number)], each) for number, each in snapshot["changed"].items()]
        filled += zip(made, (entries for _, entries in snapshot["made"]), strict=True)
        # Containers last, since the hash of what they hold may come of its attributes.
        for part, entries in sorted(
            filled, key=lambda pair: isinstance(pair[0], objects.CONTAINERS)
        ):
            for name, encoded in entries.items():
                self._fill(part, name, encoded)
        self._forget_later_parts()

    def was_rewritten(self) -> bool:
        """Whether anything has changed, but for containers that have only been added to."""
        self._items = 0
        with contextlib.suppress(Unsaveable), contextlib.ExitStack() as stack:
            stack.callback(self._forget_later_parts)
            for part, initial in zip(self._parts, self._initial, strict=False):
                now = self._entries(part, digest=True)
                if isinstance(part, list | dict):
                    now[_ITEMS] = now[_ITEMS][: len(initial[_ITEMS])]
                if now != initial:
                    return True
        return False

    def _changed(self) -> list[list[str]]:
        changes = []
        for part, initial in zip(self._parts, self._initial, strict=False):
            now = self._entries(part, digest=True)
            names = [key for key in initial | now if now.get(key, ...) != initial.get(key, ...)]
            if objects.is_opaque(part) and (names or initial[_ITEMS] is None):
                raise Unsaveable(f"it holds a {_type_of(part)}, which cannot be saved")
            changes.append(names)
        self._items = 0
        return changes

    def _checksum(self, changed: dict[str, Entries]) -> int:
        rest = [
            {name: each for name, each in entries.items() if name not in changed.get(str(i), ())}
            for i, entries in enumerate(self._initial)
        ]
        return zlib.crc32(json.dumps(rest, sort_keys=True).encode())

    def _forget_later_parts(self) -> None:
        while len(self._parts) > len(self._initial):
            self._numbers.pop(id(self._parts.pop()), None)

    def _count(self, items: int) -> None:
        self._items += items
        if self._items > MOST_ITEMS:
            raise Unsaveable(f"it holds over {MOST_ITEMS:,} items")

    def _node(self, value: Any) -> dict[str, int]:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._parts)
            self._parts.append(value)
        return {"part": self._numbers[id(value)]}

    def _entries(self, part: Any, digest: bool = False) -> Entries:
        """With `digest`, an array stands as its checksum, which takes no memory."""
        if isinstance(part, BuiltinFunctionType):  # it may be all that refers to a generator
            return {_ITEMS: 0, "owner": self._encode(part.__self__)}
        if objects.is_opaque(part):
            return {_ITEMS: objects.fingerprint(part)}
        if (array := objects.as_array(part)) is not None:
            flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            if digest:
                return {_ITEMS: [zlib.crc32(flat.data), *array.shape]}
            self._count(array.nbytes // _BYTES_AN_ITEM)
            return {_ITEMS: [base64.b64encode(flat.data).decode(), array.dtype.str, *array.shape]}
        if objects.is_generator(part):
            return {
                _ITEMS: json.dumps(objects.state_of(part), default=lambda array: array.tolist())
            }
        left_out = self._left_out(part)
        attributes = {k: v for k, v in objects.attributes_of(part).items() if k not in left_out}
        self._count(len(attributes))
        entries = {name: self._encode(value) for name, value in attributes.items()}
        if isinstance(part, objects.CONTAINERS):
            items = itertools.chain(*part.items()) if isinstance(part, dict) else part
            entries[_ITEMS] = self._encode_all(items, len(part), isinstance(part, set))
        return entries

    def _encode_all(self, items: Iterable[Any], count: int, unordered: bool = False) -> list[Any]:
        self._count(count)
        encoded = [self._encode(item) for item in items]
        return sorted(encoded, key=repr) if unordered else encoded

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and value == value):
            return value
        if kind is float:
            return {"nan": 0}
        if kind in (tuple, frozenset):
            return {kind.__name__: self._encode_all(value, len(value), kind is frozenset)}
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return {"scalar": [value.tobytes().hex(), value.dtype.str]}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind in _TIMES:
            return {"time": [kind.__qualname__, value.isoformat()]}
        if kind is datetime.timedelta:
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if kind is MethodType and not value.__name__.startswith("__"):
            return {"method": [self._encode(value.__self__), value.__name__]}
        if isinstance(value, Enum):
            return {"member": [self._name(kind), value.name]}
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return {"record": [self._name(kind), *self._encode_all(value, len(value))]}
        if id(value) in self._numbers or self._first_look:
            return self._node(value)
        if isinstance(value, type | FunctionType):
            return {"definition": self._name(value)}
        if kind is np.ndarray and (view := self._view(value)):
            return view
        return self._node(value)

    def _view(self, array: np.ndarray) -> dict[str, Any] | None:
        base = array.base
        if type(base) is not np.ndarray or not base.flags.c_contiguous or base.dtype.hasobject:
            return None
        if id(base) not in self._numbers and base.size > _LARGEST_SAVED_BASE:
            return None
        layout = array.dtype.str, array.ctypes.data - base.ctypes.data, array.shape, array.strides
        return {"view": [self._node(base), *layout]}

    def _name(self, definition: Any) -> str:
        name: str = definition.__qualname__
        if self._first_look:
            self.definitions.setdefault(name, definition)
        elif self.definitions.get(name) is not definition:
            raise Unsaveable(f"it has come to hold a {name}, which cannot be saved")
        return name

    def _kind(self, made: Any) -> list[Any]:
        """What it takes to make an empty one."""
        if objects.is_opaque(made):
            raise Unsaveable(f"it has come to hold a {_type_of(made)}, which cannot be saved")
        if objects.as_array(made) is not None:
            return ["ndarray" if isinstance(made, np.ndarray) else "Tensor"]
        if isinstance(made, deque):
            return [self._name(type(made)), made.maxlen]
        if isinstance(made, defaultdict):
            return [self._name(type(made)), self._encode(made.default_factory)]
        return [self._name(type(made))]

    def _blank(self, described: list[Any], entries: Entries) -> Any:
        name, *more = described
        if name in ("ndarray", "Tensor"):
            array = objects.array_of(entries[_ITEMS])
            return array if name == "ndarray" else sys.modules["torch"].from_numpy(array)
        kind: Any = self.definitions[name]
        if kind in objects.GENERATORS[:2]:
            bits = json.loads(entries[_ITEMS])["bit_generator"]
            return kind(getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(bits)])())
        made = kind.__new__(kind)
        if isinstance(made, deque):
            deque.__init__(made, maxlen=more[0])
        elif isinstance(made, defaultdict):
            made.default_factory = self._decode(more[0])
        return made

    def _fill(self, part: Any, name: str, encoded: Any) -> None:
        if objects.is_opaque(part):
            raise Unsaveable("its snapshot is damaged")
        if encoded == {"gone": 0}:
            object.__delattr__(part, name)
        elif (
            name != _ITEMS
            and hasattr(part, "__dict__")
            and name not in objects.slots_of(type(part))
        ):
            vars(part)[name] = self._decode(encoded)
        elif name != _ITEMS:
            object.__setattr__(part, name, self._decode(encoded))
        elif (array := objects.as_array(part)) is not None:
            if array.flags.writeable:  # or it is a view, and changes with its base
                array[...] = objects.array_of(encoded)
        elif objects.is_generator(part):
            objects.set_state(part, json.loads(encoded))
        else:
            items = [self._decode(item) for item in encoded]
            part.clear()
            if isinstance(part, dict):
                for key, value in itertools.batched(items, 2, strict=True):
                    part[key] = value
            else:
                (part.update if isinstance(part, set) else part.extend)(items)

    def _decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        match next(iter(encoded.items())):
            case "part", number:
                return self._parts[number]
            case "nan", _:
                return float("nan")
            case "tuple", items:
                return tuple(map(self._decode, items))
            case "frozenset", items:
                return frozenset(map(self._decode, items))
            case "scalar", [data, dtype]:
                return np.frombuffer(bytes.fromhex(data), dtype)[0]
            case "bytes", data:
                return bytes.fromhex(data)
            case "time", [name, text]:
                return self.definitions[name].fromisoformat(text)
            case "timedelta", fields:
                return datetime.timedelta(*fields)
            case "method", [owner, name] if not name.startswith("__"):
                if type(method := getattr(self._decode(owner), name)) is MethodType:
                    return method
            case "member", [name, member]:
                return self.definitions[name][member]
            case "record", [name, *items]:
                return tuple.__new__(self.definitions[name], map(self._decode, items))
            case "definition", name:
                return self.definitions[name]
            case "view", [base, dtype, offset, shape, strides] if not np.dtype(dtype).hasobject:
                return np.ndarray(shape, dtype, self._decode(base), offset, strides)
        raise Unsaveable("its snapshot is damaged")


def _type_of(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
