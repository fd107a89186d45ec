"""A callback's part of a checkpoint: its attributes, but for those that cannot be saved."""

import copy
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from drlcli.base.errors import UserError, say
from drlcli.base.found_state import FoundState
from drlcli.base.state import State
from drlcli.envs.objects import attributes_of

_used: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
"""The objects that have served a run, and so may be ahead of its checkpoint."""


class CallbackState:
    def __init__(self, callback: object) -> None:
        self._callback, self._is_used = callback, id(callback) in _used
        with suppress(TypeError):  # it has slots
            _used[id(callback)] = callback
        self.apart: list[object] = [callback]
        """What its attributes may refer to, and is no part of it."""
        self._left_out: set[str] = set()
        self._as_built = self._export()

    def export_state(self) -> State:
        found, built = self._export(), self._as_built
        unchanged = [name for name in built if name in found and _same(found[name], built[name])]
        return {"attributes": found, "unchanged": unchanged}

    def restore_state(self, state: State) -> list[str]:
        """Returns the attributes that could not be: they held objects which are not there now."""
        # One that never changed may be an argument, or a constant, and differ now.
        skipped, lost = () if self._is_used else state["unchanged"], []
        for name, part in state["attributes"].items():
            if name in skipped:
                continue
            holder = self._holder([name] if hasattr(self._callback, name) else [])
            try:
                self._finder(holder).restore_state({name: part})
            except UserError:
                lost.append(f"{type(self._callback).__name__}.{name}")
            else:
                object.__setattr__(self._callback, name, getattr(holder, name))
        return lost

    def _export(self) -> State:
        names = getattr(type(self._callback), "saved", None)
        held = attributes_of(self._callback)
        names = [name for name in held if not isinstance(names, tuple) or name in names]
        try:
            return self._found(name for name in names if name not in self._left_out)
        except UserError:
            for name in set(names) - self._left_out:
                self._leave_out_if_unsaveable(name)
        return self._found(name for name in names if name not in self._left_out)

    def _leave_out_if_unsaveable(self, name: str) -> None:
        try:
            self._found([name])
        except UserError as why:
            self._left_out.add(name)
            what = str(why).partition(". Keep")[0]
            say(f"{what}. A resume leaves {name} as __init__ and on_start make it.")

    def _found(self, names: Iterable[str]) -> State:
        return copy.deepcopy(self._finder(self._holder(names)).export_state())

    def _finder(self, holder: object) -> FoundState:
        held, holder.__dict__ = vars(holder), {}  # or it would be walked here too
        finder, holder.__dict__ = FoundState(holder, self.apart), held
        return finder

    def _holder(self, names: Iterable[str]) -> Any:
        """An object with just these of the callback's attributes, under its class's name."""
        holder = type(type(self._callback).__name__, (), {})()
        vars(holder).update({name: getattr(self._callback, name) for name in names})
        return holder


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    return type(one) is type(other) and bool(np.array_equal(one, other))
