"""The plain attributes of a user's environment: what it may carry from one episode to the next."""

import base64
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Env, Space

_LIBRARIES = ("gymnasium", "ale_py")
_MOST_ITEMS = 10_000
_CONTAINERS = {"list": list, "tuple": tuple, "set": set}


class _NotPlain(Exception):
    pass


def foreign_layers(env: Env[Any, Any]) -> list[Any]:
    """The environment and its wrappers, but for those that a reset is known to clear."""
    inner = foreign_layers(env.env) if hasattr(env, "env") and env is not env.unwrapped else []
    return inner if type(env).__module__.partition(".")[0] in _LIBRARIES else [*inner, env]


def snapshot(layers: list[Any]) -> dict[str, Any]:
    """The attributes that can be written as JSON, by their path."""
    found = {}
    for path, value in _attributes(layers):
        try:
            found[path] = _encode(value)
        except _NotPlain:
            continue
    return found


def put_back(layers: list[Any], saved: dict[str, Any]) -> None:
    for path, encoded in saved.items():
        layer, *parents, name = path.split(".")
        owner = layers[int(layer)]
        for parent in parents:
            owner = getattr(owner, parent, None)
        if hasattr(owner, "__dict__"):
            vars(owner)[name] = _decode(encoded, vars(owner).get(name))


def _attributes(owners: list[Any]) -> Iterator[tuple[str, Any]]:
    def within(owner: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
        for name, value in vars(owner).items():
            yield f"{path}.{name}", value
            is_part = hasattr(value, "__dict__") and not isinstance(value, Env | Space | type(np))
            if depth and is_part and not callable(value):
                yield from within(value, f"{path}.{name}", depth - 1)

    for index, owner in enumerate(owners):
        yield from within(owner, str(index), depth=2)


def _encode(value: Any, depth: int = 4) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"legacy_generator": _encode(value.get_state(legacy=False))}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in "biuf" or value.size > 100 * _MOST_ITEMS:
            raise _NotPlain
        shape = list(value.shape) if isinstance(value, np.ndarray) else None
        return {"array": [base64.b64encode(value.tobytes()).decode(), value.dtype.str, shape]}
    if type(value) not in (list, tuple, set, dict, deque) or len(value) > _MOST_ITEMS or not depth:
        raise _NotPlain
    items = map(list, value.items()) if isinstance(value, dict) else value
    return {type(value).__name__: [_encode(item, depth - 1) for item in items]}


def _decode(encoded: Any, current: Any = None) -> Any:
    """A generator in `current` is reused, since other objects may share it."""
    if not isinstance(encoded, dict):
        return encoded
    ((kind, content),) = encoded.items()
    if kind == "generator":
        generator = current if isinstance(current, np.random.Generator) else np.random.default_rng()
        generator.bit_generator.state = _decode(content)
        return generator
    if kind == "legacy_generator":
        legacy = current if isinstance(current, np.random.RandomState) else np.random.RandomState()
        legacy.set_state(_decode(content))
        return legacy
    if kind == "array":
        data, dtype, shape = content
        array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape or ()).copy()
        return array[()] if shape is None else array
    items = [_decode(item) for item in content]
    if kind == "deque":
        return deque(items, getattr(current, "maxlen", None))
    return dict(items) if kind == "dict" else _CONTAINERS[kind](items)
