"""A search space: which settings `drl tune` varies, and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from optuna import Trial
from optuna.distributions import IntDistribution
from pydantic import model_validator

from drlcli.base.errors import UserError
from drlcli.base.fields import Number, Settings
from drlcli.config import overrides, user_files
from drlcli.config.catalogue import CONFIGS
from drlcli.config.overrides import Override, Swept
from drlcli.config.settings_tree import Tree, meant, overridden, run_settings
from drlcli.config.validation import validated
from drlcli.runs.folder import flattened

type Space = dict[str, Any]
"""For each dotted key, a list of choices or the fields of a `Range`."""

_NOT_SEARCHED: tuple[str, ...] = (
    "seed",
    "algo",
    "env",
    "net",
    "preset",
    "algo.name",
    "algo._target_",
)
_NOT_SEARCHED += ("eval.metric", "eval.mode")  # trials must be scored alike


class Range(Settings):
    low: Number
    high: Number
    scale: Literal["linear", "log", "log_complement"] = "linear"
    """log_complement is logarithmic in 1 − x, which suits γ and λ."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low should be below high")
        if self.scale == "log" and self.low <= 0:
            raise ValueError("low should be above 0 on a log scale")
        if self.scale == "log_complement" and self.high >= 1:
            raise ValueError("high should be below 1 on a log_complement scale")
        return self


def search_space(start: Tree, file: Path | None, swept: Sequence[Swept], algo: str) -> Space:
    """The algorithm's own, then the file's, then what was typed. One typed value fixes a key."""
    built_in = CONFIGS / "space" / f"{algo}.yaml"
    space = _read(built_in) if built_in.is_file() else {}
    typed = {key: values if len(values) > 1 else None for key, values in swept}
    for changes in (_read(file) if file else {}, typed):
        space = _changed(space, {meant(key, start): changes[key] for key in changes}, start)
    if not space:
        raise UserError("There is nothing to search. Give space=FILE.yaml, or choices: key=a,b,c.")
    for key, entry in space.items():
        _check(key, entry, start)
    return space


def _changed(space: Space, changes: Space, start: Tree) -> Space:
    """lr stands for both α and β, so a change to one of the three bears on the others."""
    sizes = [f"algo.{name}" for name in ("alpha", "beta") if name in start["algo"]]
    if "algo.lr" in changes:
        space = space | dict.fromkeys(sizes)
    elif "algo.lr" in space and changes.keys() & sizes:
        space = dict.fromkeys(sizes, space["algo.lr"]) | space | {"algo.lr": None}
    return {key: entry for key, entry in (space | changes).items() if entry is not None}


def _read(path: Path) -> Space:
    def entries(tree: Any, prefix: str) -> Space:
        if not isinstance(tree, dict) or tree.keys() & Range.model_fields.keys():
            return {overrides.spelled(prefix.rstrip(".")): tree}
        nested = (entries(inner, f"{prefix}{key}.") for key, inner in tree.items())
        return {key: entry for each in nested for key, entry in each.items()}

    return entries(user_files.read(path), "")


def _check(key: str, entry: Any, start: Tree) -> None:
    """Tries every choice, or both ends, on the starting settings."""
    if key in _NOT_SEARCHED or key.startswith(("hydra", "log")):
        raise UserError(f"{key} cannot be searched. Sweep it with `drl train -m`.")
    if isinstance(entry, dict):
        span = validated(Range, entry, f"{key}.")
        entry = [span.low, span.high]
    if not (isinstance(entry, list) and entry):
        raise UserError(
            f"In the search space, {key} should be choices, [a, b]; a range, "
            "{low: a, high: b, scale: log}; or null, to leave it out."
        )
    for value in entry:
        try:
            run_settings(overridden(start, [Override(key, value)]))
        except UserError as error:
            raise UserError(f"In the search space: {error}") from None


def draw(trial: Trial, space: Space, start: Tree) -> list[Override]:
    """The trial's settings. A trial that has been drawn before gives the same again."""
    if "settings" not in trial.user_attrs:
        drawn = [(key, _value(trial, key, space[key], start)) for key in space]
        trial.set_user_attr("settings", drawn)
    return [Override(*pair) for pair in trial.user_attrs["settings"]]


def _value(trial: Trial, key: str, entry: Any, start: Tree) -> Any:
    if isinstance(entry, list):  # Optuna stores only scalars, and a choice may be a list
        choices = {overrides.written(choice): choice for choice in entry}
        return choices[trial.suggest_categorical(key, list(choices))]
    span = Range(**entry)
    if span.scale == "log_complement":
        gap = trial.suggest_float(f"1-{key}", 1 - span.high, 1 - span.low, log=True)
        return min(max(round(1 - _short(gap), 12), span.low), span.high)
    log = span.scale == "log"
    before = flattened(start).get(key)
    if not isinstance(before, float) and all(
        _stays_whole(key, entry[end], start) for end in ("low", "high")
    ):
        return trial.suggest_int(key, int(span.low), int(span.high), log=log)
    # 0.1.0 may have begun this search with integers, and Optuna keeps one kind under a name.
    first = trial.study.get_trials(deepcopy=False)[0].distributions.get(key)
    name = f"{key} (real)" if isinstance(first, IntDistribution) else key
    value = _short(trial.suggest_float(name, span.low, span.high, log=log))
    value = min(max(value, span.low), span.high)
    if (
        key.startswith("algo.") and isinstance(before, list) and before[0]
    ):  # a schedule keeps its shape
        return [value, _short(before[1] * value / before[0]), *before[2:]]
    return value


def _stays_whole(key: str, value: Any, start: Tree) -> bool:
    """drl's own settings have a type. An argument of the user's is as it was written."""
    taken = flattened(run_settings(overridden(start, [Override(key, value)])).as_written())[key]
    return isinstance(taken[0] if isinstance(taken, list) else taken, int)


def _short(value: float) -> float:
    """Further digits would be noise, and make the result hard to read."""
    return float(f"{value:.3g}")
