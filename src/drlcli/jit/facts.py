"""Facts about Python's objects, and checking hundreds of them in a few microseconds."""

import ctypes
import functools
import operator
from collections import defaultdict
from collections.abc import Callable
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from drlcli.jit.native import host

PLAIN = int, float, complex, str, bytes, type(None), np.generic

_CHECKER = """
%Lookup = type { ptr, ptr, i64, i64, ptr }

define i64 @all_hold(ptr %lookups, i64 %count) nounwind {
start:
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %compare]
  %over = icmp eq i64 %index, %count
  br i1 %over, label %done, label %look
look:
  %at = getelementptr %Lookup, ptr %lookups, i64 %index
  %lookup = load %Lookup, ptr %at
  %read = extractvalue %Lookup %lookup, 0
  %object = extractvalue %Lookup %lookup, 1
  %key = extractvalue %Lookup %lookup, 2
  %before = extractvalue %Lookup %lookup, 3
  %release = extractvalue %Lookup %lookup, 4
  %now = call i64 %read(ptr %object, i64 %key)
  %borrowed = icmp eq ptr %release, null
  br i1 %borrowed, label %compare, label %drop
drop:
  call void %release(i64 %now)
  br label %compare
compare:
  %next = add i64 %index, 1
  %same = icmp eq i64 %now, %before
  br i1 %same, label %test, label %done
done:
  %held = zext i1 %over to i64
  ret i64 %held
}
"""


class Fact(NamedTuple):
    """`read(*arguments)` was `value`."""

    name: str
    value: Any
    read: Any = None
    """None for what is only a way to other facts."""
    arguments: tuple[Any, ...] = ()
    measured: bool = False
    """Each reading makes a new object, as `len` does."""

    def now(self) -> Any:
        return self.read(*self.arguments) if self.read else self.value

    def holds(self) -> bool:
        try:
            now = self.now()
        except IndexError:
            return False
        comparable = (self.measured or isinstance(now, PLAIN)) and type(now) is type(self.value)
        return now is self.value or (comparable and bool(now == self.value))


class Facts:
    def __init__(self, facts: list[Fact]) -> None:
        self._index([fact for fact in facts if fact.read])

    def _index(self, facts: list[Fact]) -> None:
        self._facts = facts  # which keep alive all that `_lookups` points to
        lookups, self._compared = [], []
        measures: defaultdict[Any, list[Fact]] = defaultdict(list)
        for fact in sorted(facts, key=lambda fact: not fact.measured):  # lengths come before items
            if lookup := _lookup(fact):
                lookups.append(lookup)
            elif fact.measured:
                measures[fact.read].append(fact)
            else:
                self._compared.append((fact.read, fact.arguments, fact.value))
        self._lookups = np.array(lookups, np.int64)
        words = map(ctypes.c_int64, (self._lookups.ctypes.data, len(lookups)))
        self._lookups_hold = functools.partial(_checker(), *words)
        self._measured = [
            (read, [fact.arguments[0] for fact in alike], [fact.value for fact in alike])
            for read, alike in measures.items()
        ]

    def changed(self) -> str | None:
        """The name of one that no longer holds."""
        if self._are_identical():
            return None
        for fact in self._facts:
            if not fact.holds():
                return fact.name
        self._index([fact._replace(value=fact.now()) for fact in self._facts])  # equal, but new
        return None

    def _are_identical(self) -> bool:
        identical = bool(self._lookups_hold())
        for read, owners, values in self._measured:
            identical = identical and list(map(read, owners)) == values
        for read, arguments, value in self._compared:
            identical = identical and read(*arguments) is value
        return identical


class _Lookup(NamedTuple):
    """A call of Python's C API, in addresses. It is five times as quick as Python's own."""

    function: int
    owner: int
    key: int
    answer: int
    release: int = 0
    """The function to give the answer to, if it is a new reference."""


def _lookup(fact: Fact) -> _Lookup | None:
    read, (owner, *keys), value = fact.read, fact.arguments, fact.value
    if read is len:
        return _Lookup(_address("PyObject_Size"), id(owner), 0, value)
    if read is dict.get:
        found = id(value) if value is not None or keys[0] in owner else 0
        return _Lookup(_address("PyDict_GetItemWithError"), id(owner), id(keys[0]), found)
    if read is operator.getitem and type(owner) is list:
        return _Lookup(_address("PyList_GetItem"), id(owner), keys[0], id(value))
    release = _address("Py_DecRef")
    if read is cell_contents and value is not None:
        return _Lookup(_address("PyCell_Get"), id(owner), 0, id(value), release)
    if read is getattr and len(keys) == 1:  # without a default, so the attribute is always there
        return _Lookup(_address("PyObject_GetAttr"), id(owner), id(keys[0]), id(value), release)
    return None


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


@functools.cache
def _address(name: str) -> int:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


@functools.cache
def _checker() -> Callable[..., int]:
    """It holds the interpreter's lock."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
    return signature(*host().load(_CHECKER, ["all_hold"]))
