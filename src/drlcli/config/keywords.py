"""Settings that are given in Python: words, dicts and keywords, with objects among them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from drlcli.base import yaml_text
from drlcli.base.errors import UserError
from drlcli.config.overrides import Override, spelled
from drlcli.config.user_files import dotted
from drlcli.envs.parts import shown
from drlcli.runs.naming import PYTHON_CALLBACK
from drlcli.training.building import Extras

type Argument = str | os.PathLike[str] | Mapping[str, Any]


class Given(NamedTuple):
    arguments: list[str | Override]
    """In their order, in which the last wins."""
    extras: Extras


def given(arguments: Iterable[Argument], keywords: Mapping[str, Any]) -> Given:
    """A dict means what a settings file with its entries would."""
    found: list[str | Override] = []
    objects: dict[str, Any] = {}
    for argument in (*arguments, keywords):
        if isinstance(argument, str | os.PathLike):
            found.append(os.fspath(argument))
        elif isinstance(argument, Mapping):
            found += _overrides(argument, objects)
        else:
            raise UserError(
                f"{shown(argument)} is no setting. Give words such as 'seed=1', dicts or "
                "keywords, and spread a list of words with *."
            )
    return Given(found, Extras(**objects))


def _overrides(entries: Mapping[str, Any], objects: dict[str, Any]) -> Iterator[Override]:
    """Puts what settings cannot hold into `objects`."""
    tree = {}
    for key, value in entries.items():
        if key in ("env", "net") and value is None:
            continue
        if key == "env" and isinstance(value, str):
            objects.pop(key, None)
        if key in ("env", "net") and not isinstance(value, str | Mapping):
            objects[key] = _builder(key, value)
        elif key == "callback":
            raise UserError("There is no callback=. Give a list, as in callbacks=[MyCallback()].")
        elif key == "callbacks":
            tree[key], objects[key] = _callbacks(value)
        else:
            tree[key] = _plain(value, str(key))
    for key, value in dotted(tree).items():
        yield Override("algo" if key == "algo.name" and "algo" in tree else spelled(key), value)


def _builder(key: str, value: Any) -> Any:
    # An environment or a module that exists already cannot be copied, seeded or built again.
    if not callable(value) or hasattr(type(value), "state_dict"):
        what = "environment" if key == "env" else "network"
        raise UserError(f"{key}= takes a name, a class, or a function that makes a new {what}.")
    return value


def _callbacks(listed: Any) -> tuple[list[Any], tuple[object, ...]]:
    entries, objects = [], []
    for each in listed if isinstance(listed, list | tuple) else filter(None, [listed]):
        if isinstance(each, str | Mapping):
            entries.append(_plain(each, "callbacks"))
        else:
            objects.append(each() if isinstance(each, type) else each)
            entries.append(PYTHON_CALLBACK + type(objects[-1]).__name__)
    return entries, tuple(objects)


def _plain(value: Any, key: str, depth: int = 0) -> Any:
    """As it would be read back from `config.yaml`."""
    if depth > yaml_text.MOST_DEPTH:
        raise yaml_text.too_deep(f"{key:.60}")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {name: _plain(each, f"{key}.{name}", depth + 1) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each, key, depth + 1) for each in value]
    if type(value) in (bool, int, float, str, type(None)):
        return value
    raise UserError(
        f"{key}={shown(value)} cannot be written in config.yaml. Name a class as "
        "'path/to/file.py:Class', and give an object to its environment with env=lambda: Env(it)."
    )
