"""Nested Gymnasium spaces as flat lists of parts, and as JSON."""

import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

type Path = tuple[str | int, ...]


def leaves(space: Space[Any], path: Path = ()) -> Iterator[tuple[Path, Space[Any]]]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from leaves(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from leaves(inner, (*path, index))
    else:
        yield path, space


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def pick(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def shown(value: Any) -> str:
    """What the user's code gave, on one short line."""
    return " ".join(reprlib.Repr(maxother=120, maxstring=60).repr(value).split())


def nest(space: Space[Any], values: Iterator[Any]) -> Any:
    """A member of `space`, from one value for each of its leaves."""
    if isinstance(space, spaces.Dict):
        return {key: nest(inner, values) for key, inner in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(inner, values) for inner in space.spaces)
    return next(values)


def categories(space: Space[Any]) -> tuple[np.ndarray, np.ndarray] | None:
    """The size and the first value of each choice in a Discrete or MultiDiscrete space."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n], np.int64), np.array([space.start], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().astype(np.int64), space.start.ravel().astype(np.int64)
    return None


def to_json(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[key, to_json(inner)] for key, inner in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [to_json(inner) for inner in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        sizes, start = space.nvec.tolist(), space.start.tolist()
        return {"type": "MultiDiscrete", "nvec": sizes, "start": start, "dtype": dtype}
    if isinstance(space, spaces.Box):
        low, high = (
            bound.flat[0].item() if np.unique(bound).size == 1 else bound.tolist()
            for bound in (space.low, space.high)
        )
        return {"type": "Box", "low": low, "high": high, "shape": list(space.shape), "dtype": dtype}
    return {"type": "Unused"}


def from_json(saved: dict[str, Any]) -> Space[Any]:
    match saved["type"]:
        case "Dict":
            return spaces.Dict([(key, from_json(inner)) for key, inner in saved["parts"]])
        case "Tuple":
            return spaces.Tuple(from_json(inner) for inner in saved["parts"])
        case "MultiBinary":
            return spaces.MultiBinary(saved["n"])
        case "Discrete":
            return spaces.Discrete(saved["n"], start=saved["start"], dtype=saved["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(saved["nvec"], saved["dtype"], start=saved["start"])
        case "Box":
            low, high = (np.full(saved["shape"], saved[k], saved["dtype"]) for k in ("low", "high"))
            return spaces.Box(low, high, dtype=saved["dtype"])
    return Space()
