"""The state of an object that lists none, such as an algorithm, found among its attributes.

Whatever can be is restored in place, since compiled steps and optimisers hold on to it. Data that
was not there when the object was built is made anew.
"""

import copy
import inspect
import io
import logging
import random
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from drlcli.base.errors import UserError
from drlcli.base.fields import Settings
from drlcli.base.state import State, export_state, restore_state

_PLAIN = bool, int, float, str, type(None)
_CONSTANT: tuple[type, ...] = (type, partial, range, slice, bytes, Enum, PurePath, Settings)
_CONSTANT += (io.IOBase, logging.Logger, np.dtype, torch.dtype, torch.device)
_CONTAINERS: dict[str, Any] = {
    each.__name__: each for each in (list, tuple, deque, set, frozenset, dict)
}
_SHAPE = "$container", "length", "keys"
_LEFT_OUT: Any = object()


class FoundState:
    def __init__(
        self, owner: object, apart: Iterable[object] = (), follows_settings: bool = False
    ) -> None:
        """`apart` is what is saved elsewhere. With `follows_settings`, a number that is still as
        it was built is left out: it may be a copy of a setting, which a resume can change."""
        self._owner, self._apart = owner, list(apart)
        built = self._export()  # what cannot be saved is refused now, not at the first checkpoint
        self._as_built = _numbers_in(built) if follows_settings else {}

    def export_state(self) -> State:
        return _without(self._export(), self._as_built)

    def restore_state(self, state: State) -> None:
        _restore_attributes(self._owner, state, type(self._owner).__name__)

    def _export(self) -> State:
        seen = {id(each): each for each in (self._owner, *self._apart)}
        return _attributes(self._owner, type(self._owner).__name__, seen)


def _names(thing: object) -> Iterator[str]:
    yield from getattr(thing, "__dict__", ())
    for kind in type(thing).__mro__:
        for name, value in vars(kind).items():
            is_slot = inspect.ismemberdescriptor(value) and not name.startswith("__")
            if is_slot and hasattr(thing, name):
                yield name


def _attributes(thing: object, path: str, seen: dict[int, object]) -> State:
    found = {name: _export(getattr(thing, name), f"{path}.{name}", seen) for name in _names(thing)}
    return {name: state for name, state in found.items() if state is not _LEFT_OUT}


def _export(thing: Any, path: str, seen: dict[int, object]) -> Any:
    if isinstance(thing, np.generic):
        return {"$scalar": np.array(thing)}
    if isinstance(thing, _CONSTANT) or inspect.isroutine(thing) or inspect.ismodule(thing):
        return _LEFT_OUT
    if isinstance(thing, _PLAIN):
        return thing
    if id(thing) in seen:
        return _LEFT_OUT
    if not isinstance(thing, tuple | frozenset):
        seen[id(thing)] = thing  # which also keeps its id taken
    if isinstance(thing, Tensor):
        exact = thing.float() if thing.dtype == torch.bfloat16 else thing
        kind = {"dtype": str(thing.dtype).removeprefix("torch."), "device": str(thing.device)}
        return {"$tensor": export_state(exact), **kind}
    if isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
        return thing
    if isinstance(thing, nn.Module):
        seen |= {id(each): each for each in (*thing.modules(), *thing.parameters())}
    if _saves_itself(thing):
        return export_state(thing)
    if isinstance(thing, torch.optim.Optimizer):
        return {"$object": _attributes(SimpleNamespace(_parts_of(thing)), path, seen)}
    if (generator := _generator_state(thing)) is not None:
        return {"$generator": _export(generator, path, seen)}
    for name, container in _CONTAINERS.items():
        if isinstance(thing, container):
            return _export_container(thing, name, path, seen)
    if isinstance(thing, Iterator) or not (hasattr(thing, "__dict__") or any(_names(thing))):
        raise UserError(
            f"{path} is of type {type(thing).__name__}, which a checkpoint cannot hold. Keep what "
            "changes in numbers, arrays, tensors, modules, optimisers, generators and containers."
        )
    return {"$object": _attributes(thing, path, seen)}


def _parts_of(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    groups = [{k: v for k, v in each.items() if k != "params"} for each in optimizer.param_groups]
    return {"state": optimizer.state_dict()["state"], "groups": groups}


def _saves_itself(thing: object) -> bool:
    return (
        isinstance(thing, nn.Module | np.random.Generator)
        or hasattr(thing, "export_state")
        or isinstance(getattr(type(thing), "saved", None), tuple)
    )


def _generator_state(thing: object) -> Any:
    match thing:
        case torch.Generator() | np.random.RandomState():
            return thing.get_state()
        case random.Random():
            return thing.getstate()
    return None


def _export_container(thing: Any, kind: str, path: str, seen: dict[int, object]) -> State:
    values = list(thing.values() if kind == "dict" else thing)
    state: State = {"$container": kind, "length": len(values)}
    if kind == "dict":
        state["keys"] = _export(list(thing), path, seen)
    items = (_export(value, f"{path}[{index}]", seen) for index, value in enumerate(values))
    return state | {
        "items": {str(i): item for i, item in enumerate(items) if item is not _LEFT_OUT}
    }


def _numbers_in(state: Any) -> Any:
    """The tree, cut down to its single values."""
    if isinstance(state, dict):
        return {name: _numbers_in(part) for name, part in state.items()}
    return _LEFT_OUT if isinstance(state, np.ndarray) and state.size != 1 else copy.copy(state)


def _is_same(state: Any, built: Any) -> bool:
    if isinstance(state, dict):
        same_names = isinstance(built, dict) and state.keys() == built.keys()
        return same_names and all(_is_same(state[name], built[name]) for name in state)
    return type(state) is type(built) and bool(np.array_equal(state, built))


def _without(state: State, built: State) -> State:
    """`state`, less what is as in `built`."""
    changed = {
        name: part for name, part in state.items() if not _is_same(part, built.get(name, ()))
    }
    for name, part in changed.items():
        if not (isinstance(part, dict) and isinstance(was := built.get(name), dict)):
            continue
        if "$object" in part and "$object" in was:
            changed[name] = {"$object": _without(part["$object"], was["$object"])}
        elif "$container" in part and all(_is_same(part.get(k), was.get(k)) for k in _SHAPE):
            changed[name] = part | {"items": _without(part["items"], was["items"])}
    return changed


def _restore_attributes(thing: object, state: State, path: str) -> None:
    for name, part in state.items():
        live = getattr(thing, name, None)
        if (value := _restored(live, part, f"{path}.{name}")) is not live or live is None:
            object.__setattr__(thing, name, value)  # also in a frozen dataclass


def _restored(live: Any, state: Any, path: str) -> Any:
    if isinstance(state, np.ndarray):
        fits = isinstance(live, np.ndarray) and live.shape == state.shape
        return restore_state(live, state) if fits else state.copy()
    if not isinstance(state, dict):
        return state
    if "$scalar" in state:
        return state["$scalar"][()]
    if "$tensor" in state:
        if isinstance(live, Tensor | np.ndarray) and live.shape == state["$tensor"].shape:
            return restore_state(live, state["$tensor"])
        device = state["device"] if torch.cuda.is_available() else "cpu"
        return torch.tensor(state["$tensor"], dtype=getattr(torch, state["dtype"]), device=device)
    if "$container" in state:
        return _restored_container(live, state, path)
    if isinstance(live, _PLAIN):
        raise UserError(
            f"The checkpoint holds {path}, which your code does not make when it starts. "
            "Make it in __init__, under that name."
        )
    if "$generator" in state:
        set_state = live.setstate if isinstance(live, random.Random) else live.set_state
        set_state(_restored(None, state["$generator"], path))
    elif "$object" not in state:
        restore_state(live, state)
    elif isinstance(live, torch.optim.Optimizer):
        parts = SimpleNamespace(_parts_of(live))
        _restore_attributes(parts, state["$object"], path)
        live.load_state_dict(live.state_dict() | {"state": parts.state})
        for group, values in zip(live.param_groups, parts.groups, strict=True):
            group.update(values)
    else:
        _restore_attributes(live, state["$object"], path)
    return live


def _restored_container(live: Any, state: State, path: str) -> Any:
    kind = _CONTAINERS[state["$container"]]
    live = live if isinstance(live, kind) else kind()
    keys = _restored(None, state["keys"], path) if kind is dict else range(state["length"])
    now = live if kind is dict else dict(enumerate(live))
    items = [now.get(key) for key in keys]
    for index, item in state["items"].items():
        items[int(index)] = _restored(items[int(index)], item, f"{path}[{index}]")
    if isinstance(live, tuple | frozenset):
        return getattr(live, "_make", kind)(items)
    live.clear()
    if isinstance(live, dict):
        live.update(dict(zip(keys, items, strict=True)))
    elif isinstance(live, set):
        live.update(items)
    else:
        live.extend(items)
    return live
