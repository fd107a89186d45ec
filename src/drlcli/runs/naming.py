"""The code that a run's settings name, other than drl's and Gymnasium's own.

The settings may be a stranger's, and are not validated yet: validating them imports the algorithm.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

PYTHON_NET = "passed from Python"
"""Stands in `net.module` for a class that was given as an object."""
PYTHON_CALLBACK = "passed from Python:"
"""With the name of its class, it stands in `callbacks` for an object."""

_BUILT_IN = {
    # The ids that adapt the old Gym take the name of a module to import.
    "env.id": r"(?!(?i:.*GymV\d))[^:$]*",
    # RecordVideo writes files wherever its arguments say.
    "env.wrappers": r"(gymnasium\.wrappers\.)?(?!RecordVideo)\w+",
    "net.module": re.escape(PYTHON_NET),
    "callbacks": re.escape(PYTHON_CALLBACK) + r"\w*",
    "algo._target_": r"drlcli\.(algos|go)\.\w+[.:]\w+",
}


class Named(NamedTuple):
    setting: str
    reference: Any
    arguments: Any


def named_code(tree: dict[str, Any]) -> dict[str, Named]:
    """By a key that also tells one wrapper from another."""
    return {
        key: each._replace(reference=str(each.reference))
        for key, each in _references(tree)
        if each.reference is not None
        and not (
            isinstance(each.reference, str)
            and re.fullmatch(_BUILT_IN[each.setting.removeprefix("eval.")], each.reference)
        )
    }


def group(tree: dict[str, Any], name: str) -> dict[str, Any]:
    """The settings under a name, which may have dots."""
    outer, _, rest = name.partition(".")
    found = tree.get(outer)
    found = found if isinstance(found, dict) else {}
    return group(found, rest) if rest else found


def _references(tree: dict[str, Any]) -> Iterator[tuple[str, Named]]:
    env, other, net, algo = (group(tree, name) for name in ("env", "eval.env", "net", "algo"))
    yield "env.id", Named("env.id", env.get("id"), env.get("kwargs"))
    yield from _entries("env.wrappers", env.get("wrappers"))
    yield (
        "eval.env.id",
        Named("eval.env.id", other.get("id"), [env.get("kwargs"), other.get("kwargs")]),
    )
    if other.get("id") is None and other.get("kwargs"):  # they go to training's class
        yield "eval.env.kwargs", Named("env.id", env.get("id"), other["kwargs"])
    yield from _entries("eval.env.wrappers", other.get("wrappers"))
    yield "net.module", Named("net.module", net.get("module"), net.get("kwargs"))
    yield "algo._target_", Named("algo._target_", algo.get("_target_"), None)
    yield from _entries("callbacks", tree.get("callbacks"))


def _entries(setting: str, listed: Any) -> Iterator[tuple[str, Named]]:
    for index, each in enumerate(listed if isinstance(listed, list | tuple) else [listed]):
        arguments = dict(each) if isinstance(each, dict) else {"_target_": each}
        reference = arguments.pop("_target_", None)
        yield f"{setting}[{index}]", Named(setting, reference, arguments)
