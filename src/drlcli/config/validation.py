"""From a plain tree to frozen settings, or to one message that says what is wrong."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from drlcli.base.errors import UserError, did_you_mean


def validated[Model: BaseModel](
    model: type[Model], tree: Any, prefix: str = "", also_known: tuple[str, ...] = ()
) -> Model:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        known = dict(described(model, prefix))
        faults: dict[str, list[ErrorDetails]] = {}
        for fault in error.errors():
            faults.setdefault(_key(fault, prefix, known), []).append(fault)
        if f"{prefix}lr" in faults:  # α and β took its value
            faults = {key: faults[key] for key in faults if key not in ("algo.alpha", "algo.beta")}
        lines = [_explained(key, found, known, also_known) for key, found in faults.items()]
        raise UserError("\n".join(lines)) from None


def described(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key, with its description."""
    for name, field in model.model_fields.items():
        key, inner = prefix + (field.alias or name), field.annotation
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from described(inner, f"{key}.")
        else:
            yield key, field.description or ""


def _key(fault: ErrorDetails, prefix: str, known: dict[str, str]) -> str:
    """The location, without the parts that name a list's entry or a union's member."""
    keys = [prefix + ".".join(map(str, fault["loc"][:n])) for n in range(len(fault["loc"]) + 1)]
    key = next((key for key in keys if key in known), keys[-1]).rstrip(".")
    value = fault["input"]
    while fault["type"] == "extra_forbidden" and isinstance(value, dict) and value:
        name, value = next(iter(value.items()))
        key = f"{key}.{name}"
    return key


def _explained(
    key: str, faults: list[ErrorDetails], known: dict[str, str], also_known: tuple[str, ...]
) -> str:
    kind, value = faults[0]["type"], faults[0]["input"]
    if kind == "extra_forbidden":
        names, last = dict.fromkeys([*known, *also_known]), key.rpartition(".")[2]
        moved = [name for name in names if name.rpartition(".")[2] == last]
        near = f" Did you mean {' or '.join(moved)}?" if moved else did_you_mean(key, names)
        return f"Unknown setting '{key}'.{near or ' --help lists the settings.'}"
    if kind == "missing":
        return f"{key} has no value. Set it. {known.get(key, '')}".strip()
    if kind == "model_type":
        return f"{key} is a group of settings. Set one of them, as {key}.name=value."
    rules = dict.fromkeys(
        fault["msg"].removeprefix("Value error, ").removeprefix("Input ") for fault in faults
    )
    rule = " or ".join(rules).replace(" or should be", " or")
    if key in known:
        return f"{key}={value}: {rule}. {known[key]}"
    return f"{key}: {rule}." if key else f"{rule}."
