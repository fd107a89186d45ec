"""The code that a run's settings name, other than drl's and Gymnasium's own.

The settings may be a stranger's, and are not validated yet: validating them imports the algorithm.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

PYTHON_NET = "passed from Python"
"""Stands in `net.module` for a class that was given as an object."""

_BUILT_IN = {
    # The ids that adapt the old Gym take the name of a module to import.
    "env.id": r"(?!(?i:.*GymV\d))[^:$]*",
    # RecordVideo writes files wherever its arguments say.
    "env.wrappers": r"(gymnasium\.wrappers\.)?(?!RecordVideo)\w+",
    "net.module": re.escape(PYTHON_NET),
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
            and re.fullmatch(_BUILT_IN[each.setting], each.reference)
        )
    }


def group(tree: dict[str, Any], name: str) -> dict[str, Any]:
    found = tree.get(name)
    return found if isinstance(found, dict) else {}


def _references(tree: dict[str, Any]) -> Iterator[tuple[str, Named]]:
    env, net, algo = (group(tree, name) for name in ("env", "net", "algo"))
    yield "env.id", Named("env.id", env.get("id"), env.get("kwargs"))
    wrappers = env.get("wrappers")
    for index, wrapper in enumerate(wrappers if isinstance(wrappers, list | tuple) else [wrappers]):
        arguments = dict(wrapper) if isinstance(wrapper, dict) else {"_target_": wrapper}
        reference = arguments.pop("_target_", None)
        yield f"env.wrappers[{index}]", Named("env.wrappers", reference, arguments)
    yield "net.module", Named("net.module", net.get("module"), net.get("kwargs"))
    yield "algo._target_", Named("algo._target_", algo.get("_target_"), None)
