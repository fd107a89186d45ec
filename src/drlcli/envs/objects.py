"""The kinds of Python object that a snapshot knows, and how the state of each is reached."""

import base64
import contextlib
import io
import logging
import pickle
import random
import sys
import threading
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_IMMUTABLE_TYPE = 1 << 8  # the flag of the interpreter's own types, such as generators
CONTAINERS = (list, set, deque, dict, defaultdict, OrderedDict, Counter)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_STATELESS: tuple[type, ...] = (
    type,
    ModuleType,
    FunctionType,
    logging.Logger,
    np.ufunc,
    BuiltinFunctionType,
)
_STATELESS += (type(threading.Lock()), type(threading.RLock()))


def is_plain(kind: type) -> bool:
    """Whether an object's attributes are all there is to it. pandas' hold caches."""
    if issubclass(kind, CONTAINERS) or kind is SimpleNamespace:
        return True
    in_python = kind.__new__ is object.__new__ and not kind.__flags__ & _IMMUTABLE_TYPE
    return in_python and not kind.__module__.startswith(("pandas", "logging", "pathlib"))


def is_opaque(part: Any) -> bool:
    return not (is_plain(type(part)) or is_generator(part) or as_array(part) is not None)


def fingerprint(part: Any) -> int | None:
    """What tells whether an opaque object has changed; None if nothing does."""
    written_only = isinstance(part, io.IOBase) and (part.closed or not part.readable())
    if isinstance(part, _STATELESS) or written_only or hasattr(type(part), "writerow"):
        return 0
    if isinstance(part, np.random.BitGenerator | np.random.SeedSequence):
        return None if isinstance(part, np.random.BitGenerator) else part.n_children_spawned
    with contextlib.suppress(Exception), io.BytesIO() as file:
        pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
        pickler.fast = True  # or equal objects could differ by which of their strings are shared
        pickler.dump(part)
        return zlib.crc32(file.getvalue())
    return None


def slots_of(kind: type) -> list[str]:
    found = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [k for each in found for k, v in each.items() if type(v).__name__ == "member_descriptor"]


def attributes_of(part: Any) -> dict[str, Any]:
    if type(part) in CONTAINERS:
        return {}
    slots = {name: getattr(part, name) for name in slots_of(type(part)) if hasattr(part, name)}
    return slots | getattr(part, "__dict__", {})


def as_array(part: Any) -> np.ndarray | None:
    if type(part) is np.ndarray:
        return part if part.dtype.kind in "biufcUSMm" else None
    if (torch := sys.modules.get("torch")) and isinstance(part, torch.Tensor):
        with contextlib.suppress(TypeError):  # on a GPU, or of a dtype that numpy lacks
            array: np.ndarray = part.detach().numpy()
            return array
    return None


def array_of(encoded: list[Any]) -> np.ndarray:
    data, dtype, *shape = encoded
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()


def is_generator(part: Any) -> bool:
    torch = sys.modules.get("torch")
    return type(part) in GENERATORS or (torch is not None and type(part) is torch.Generator)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    else:
        torch = sys.modules["torch"]
        generator.set_state(torch.tensor(state, dtype=torch.uint8))
