"""Which runs are seeds of one experiment, and a label that tells it from the others."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from drlcli.base import yaml_text
from drlcli.sweeps.results import Change, Scored

_NO_EFFECT_ON_LEARNING = ("checkpoint.", "log.", "env.workers", "env.import_path")
_PATHS: tuple[str, ...] = ("env.id", "env.wrappers", "net.module", "algo._target_", "init")
_PATHS += ("eval.env.id", "eval.env.wrappers", "callbacks")
_GROUND = ("eval.env.kwargs.", "eval.env.wrappers", "eval.env.max_episode_steps")
_OF_A_MEMORY = ("net.memory_size", "net.memory_steps", "net.burn_in")
_BEFORE_THEY_EXISTED: dict[str, Any] = {
    "callbacks": [],
    "eval.metric": "return",
    "eval.mode": "max",
    "algo.her": False,
    "algo.quantiles": None,
    "net.memory": None,
    "net.share_encoder": True,
}


def split(runs: Iterable[Scored], key: Callable[[Scored], Any]) -> list[list[Scored]]:
    parts = defaultdict(list)
    for run in runs:
        parts[key(run)].append(run)
    return list(parts.values())


def identity(run: Scored) -> str:
    """Runs with one identity differ only in their seed."""
    return f"{_as_declared(run)} {run.result.inputs}"


def ground(run: Scored) -> str:
    """The environment in which it was scored, with what `eval.env.*` changed of its task."""
    settings = run.settings
    keys = sorted(key for key in settings if key.startswith(_GROUND) and settings[key] is not None)
    return " ".join(
        [str(settings.get("eval.env.id") or settings["env.id"]), *_words(settings, keys)]
    )


def _as_declared(run: Scored) -> str:
    return repr((sorted(_compared(run).items()), run.result.code, _history(run)))


def in_one_project(runs: Iterable[Scored]) -> Iterator[Scored]:
    """The same code is the same experiment, also after its project was moved."""
    projects: dict[str | None, str] = {}
    for run in runs:
        own = str(run.settings.get("env.import_path"))
        first = projects.setdefault(run.result.code, own)
        if run.result.code and first != own:
            old, new = (json.dumps(f"{each}/")[:-1] for each in (own, first))
            paths = {key: run.settings[key] for key in _PATHS if key in run.settings}
            moved = json.loads(json.dumps(paths, default=str).replace(old, new))
            run = run._replace(settings=run.settings | moved)
        yield run


def _compared(run: Scored) -> dict[str, Any]:
    return {
        key: value
        for key, value in (_BEFORE_THEY_EXISTED | run.settings).items()
        if key != "seed" and not key.startswith(_NO_EFFECT_ON_LEARNING)
        if run.settings.get("net.memory") or key not in _OF_A_MEMORY
    }


def _history(run: Scored) -> list[tuple[int, str, Any]]:
    """The step, key and old value of each change that sets it apart from an unbroken run."""
    changes = [each for each in run.result.changes if _matters(each, run)]
    # Seeds that were extended together had each run a few steps past the old total.
    ends = {each.step: each.was for each in changes if each.key == "total_steps"}
    return [
        (min(each.step, ends.get(each.step, each.step)), each.key, each.was) for each in changes
    ]


def _matters(change: Change, run: Scored) -> bool:
    if not change.step or change.key.startswith(_NO_EFFECT_ON_LEARNING):
        return False
    if change.key.startswith("eval."):  # the final score is taken with the new settings
        return run.settings.get("stop.at_return") is not None or bool(run.settings.get("callbacks"))
    return not (change.key.startswith("stop.") and change.now is None)


def labels(runs: list[Scored], names: Mapping[Path, str]) -> list[str]:
    """What sets each apart, without all that follows from its algorithm and preset."""

    def differing(among: list[Scored]) -> list[str]:
        trees = [_compared(run) for run in among]
        keys = dict.fromkeys(key for tree in trees for key in tree)
        return [key for key in keys if len({repr(tree.get(key)) for tree in trees}) > 1]

    found = {}
    algorithms = split(runs, lambda run: run.settings["algo.name"])
    several_codes = len({run.result.code for run in runs}) > 1
    alike = {run.folder for part in split(runs, _as_declared) if len(part) > 1 for run in part}
    for algorithm in algorithms:
        presets = split(algorithm, lambda run: repr(run.settings.get("preset")))
        # Memory brings a preset, and does not follow from one.
        across = [key for key in differing(algorithm) if key in ("preset", "net.memory")]
        for family in presets:
            keys = [*across, *(key for key in differing(family) if key not in across)]
            for run in family:
                words = _words(run.settings, keys)
                if run.folder in names:
                    words = [names[run.folder]]
                elif len(algorithms) > 1 or not words:
                    words.insert(0, str(run.settings["algo.name"]))
                if several_codes and run.result.code:
                    words.append(f"code={run.result.code[:8]}")
                if run.folder in alike and run.result.inputs:
                    words.append(f"inputs={'+'.join(run.result.inputs)}")
                words += (
                    f"({key}={_text(was[:8] if key == 'code' and was else was)} until {step:,})"
                    for step, key, was in _history(run)
                )
                found[run.folder] = " ".join(words)
    return [found[run.folder] for run in runs]


def _words(settings: dict[str, Any], keys: list[str]) -> list[str]:
    def follows_lr(key: str) -> bool:
        is_step_size = key in ("algo.alpha", "algo.beta") and "algo.lr" in keys
        return is_step_size and settings[key] == settings.get("algo.lr")

    return [
        f"{key}={_text(settings[key])}" for key in keys if key in settings and not follows_lr(key)
    ]


def _text(value: Any) -> str:
    if isinstance(value, str) and value.isprintable() and yaml_text.word(value) == value:
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
