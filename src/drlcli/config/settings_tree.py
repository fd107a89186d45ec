"""Settings as a plain tree: changing it by dotted keys, and validating it as a run's."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

from drlcli.algos.settings import AlgoSettings
from drlcli.base import user_code, yaml_text
from drlcli.base.errors import UserError
from drlcli.base.fields import Settings, merged
from drlcli.config.overrides import EPSILON, Override
from drlcli.config.validation import described, validated
from drlcli.training.settings import RunSettings

type Tree = dict[str, Any]


def overridden(tree: Tree, overrides: Sequence[Override]) -> Tree:
    tree, typed = copy.deepcopy(tree), {key for key, _ in overrides}
    for key, value in overrides:
        key = "eval.env.id" if key == "eval.env" and isinstance(value, str) else meant(key, tree)
        _put(tree, key, value)
        if key == "algo.lr":  # what is typed wins over an α or β from a file
            for name in ("alpha", "beta"):
                if name in tree["algo"] and f"algo.{name}" not in typed:
                    tree["algo"][name] = value
    return tree


def meant(key: str, tree: Tree) -> str:
    """The key itself, unless it is ε."""
    if key != EPSILON:
        return key
    return "algo.explore_end" if "explore_end" in tree["algo"] else "algo.clip_eps"


def lr_is_idle(flat: dict[str, Any]) -> bool:
    """Whether α and β both have values of their own, as when only `lr` is edited in config.yaml."""
    step_sizes = [flat[key] for key in ("algo.alpha", "algo.beta") if key in flat]
    return "algo.lr" in flat and bool(step_sizes) and flat["algo.lr"] not in step_sizes


def _put(tree: Tree, key: str, value: Any) -> None:
    *groups, name = key.split(".")
    if len(groups) + _depth(value) >= yaml_text.MOST_DEPTH:
        raise yaml_text.too_deep(f"{key:.60}")
    for group in groups:
        tree = tree.setdefault(group, {})
        if not isinstance(tree, dict):
            raise UserError(f"Cannot set {key}: {group} is one setting. Set it whole.")
    tree[name] = merged(tree.get(name), value)


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def algo_settings_class(tree: Tree) -> type[AlgoSettings]:
    target = tree["algo"].get("_target_") if isinstance(tree.get("algo"), dict) else None
    if not isinstance(target, str):
        raise UserError(
            "algo._target_ names no class. Start an algorithm's YAML with "
            "`defaults: [BUILT_IN_NAME, _self_]`, and a main one with `defaults: [train, _self_]`."
        )
    settings = getattr(user_code.load(target), "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, AlgoSettings)):
        raise UserError(
            f"{target} is not an algorithm: its `Settings` must derive from AlgoSettings."
        )
    return settings


def drop_newer_settings(tree: Tree, given: Collection[str]) -> None:
    """Leaves those not given to their fields' defaults, which do what was done before them."""
    groups = {name: field.annotation for name, field in RunSettings.model_fields.items()}
    for group, model in (groups | {"algo": algo_settings_class(tree), "": RunSettings}).items():
        values = tree.get(group) if group else tree
        if isinstance(model, type) and issubclass(model, Settings) and isinstance(values, dict):
            for name, field in model.model_fields.items():
                if not field.is_required() and f"{group}.{name}".lstrip(".") not in given:
                    values.pop(name, None)


def run_settings(tree: Tree, algo_class: type[AlgoSettings] | None = None) -> RunSettings:
    algo_class = algo_class or algo_settings_class(tree)
    algo_keys = tuple(key for key, _ in described(algo_class, "algo."))
    other_keys = tuple(key for key, _ in described(RunSettings))
    algo = validated(algo_class, tree["algo"], "algo.", other_keys)
    return validated(RunSettings, {**tree, "algo": algo}, also_known=algo_keys)
