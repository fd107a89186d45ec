"""Grouping runs by the settings that differ, and ranking the groups."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from drlcli.sweeps import statistics
from drlcli.sweeps.results import Apart, Scored
from drlcli.training.events import read_curves

SEEDS_FOR_INTERVAL, SEEDS_TO_TELL = 3, 5
_NO_EFFECT_ON_LEARNING = ("checkpoint.", "log.", "env.workers", "env.import_path")


class Reaching(NamedTuple):
    """The medians count a seed that never got there as infinitely late."""

    seeds: int
    steps: float
    seconds: float


class Group(NamedTuple):
    label: str
    runs: list[Scored]
    score: float
    interval: tuple[float, float] | None
    reaching: Reaching | None
    beaten: float | None
    """The probability that a run of the best group beats one of this. None for the best."""
    verdict: str


class Table(NamedTuple):
    """Scores in different environments are never ranked against each other."""

    env: str
    threshold: float | None
    groups: list[Group]


class Comparison(NamedTuple):
    tables: list[Table]
    apart: list[Apart]


def compare(
    runs: Sequence[Scored | Apart],
    threshold: float | None = None,
    names: Mapping[Path, str] | None = None,
) -> Comparison:
    """A group is labelled by its settings, unless `names` has a name for its runs."""
    apart = [run for run in runs if isinstance(run, Apart)]
    scored: dict[str, Scored] = {}
    for run in (run for run in runs if isinstance(run, Scored)):
        # A repeat has the same score, and would pass for one more seed.
        first = scored.setdefault(f"{_identity(run)} {run.settings['seed']}", run)
        if first is not run:
            apart.append(Apart(run.folder, "repeated", f"same settings and seed as {first.folder}"))
    by_env = _split(scored.values(), lambda run: run.settings["env.id"])
    return Comparison([_table(each, threshold, names or {}) for each in by_env], apart)


def _split(runs: Iterable[Scored], key: Callable[[Scored], Any]) -> list[list[Scored]]:
    parts = defaultdict(list)
    for run in runs:
        parts[key(run)].append(run)
    return list(parts.values())


def _compared(run: Scored) -> dict[str, Any]:
    return {
        key: value
        for key, value in run.settings.items()
        if key != "seed" and not key.startswith(_NO_EFFECT_ON_LEARNING)
    }


def _identity(run: Scored) -> str:
    return repr(sorted(_compared(run).items()))


def _table(runs: list[Scored], threshold: float | None, names: Mapping[Path, str]) -> Table:
    env = str(runs[0].settings["env.id"])
    threshold = _usual_threshold(env, runs) if threshold is None else threshold
    parts = _split(runs, _identity)
    scores = [np.array([run.score for run in part]) for part in parts]
    means = [float(statistics.interquartile_mean(each)) for each in scores]
    reached = [None if threshold is None else _reaching(part, threshold) for part in parts]
    soonest = [each.steps if each else 0 for each in reached]
    order = sorted(range(len(parts)), key=lambda i: (-means[i], soonest[i]))
    labels, best = _labels([part[0] for part in parts]), order[0]
    groups = [
        Group(
            names.get(parts[i][0].folder, labels[i]),
            parts[i],
            means[i],
            statistics.bootstrap_interval(scores[i])
            if len(scores[i]) >= SEEDS_FOR_INTERVAL
            else None,
            reached[i],
            None if i == best else statistics.probability_of_beating(scores[best], scores[i]),
            "best" if i == best else _verdict(scores[best], scores[i], len(parts)),
        )
        for i in order
    ]
    return Table(env, threshold, groups)


def _verdict(best: np.ndarray, other: np.ndarray, groups: int) -> str:
    if min(len(best), len(other)) < SEEDS_TO_TELL:
        return "too few seeds"
    # The best was picked after looking, so in effect every pair was tested.
    clear = statistics.rank_test(best, other) < 0.05 / math.comb(groups, 2)
    ahead = statistics.probability_of_beating(best, other) > 0.5
    return "worse" if clear and ahead else "cannot tell"


def _labels(runs: list[Scored]) -> list[str]:
    """What sets each apart, without all that follows from its algorithm and preset."""

    def differing(among: list[Scored]) -> list[str]:
        trees = [_compared(run) for run in among]
        keys = dict.fromkeys(key for tree in trees for key in tree)
        return [key for key in keys if len({repr(tree.get(key)) for tree in trees}) > 1]

    labels = {}
    algorithms = _split(runs, lambda run: run.settings["algo.name"])
    for algorithm in algorithms:
        presets = _split(algorithm, lambda run: run.settings.get("preset"))
        for family in presets:
            keys = ["preset"] * (len(presets) > 1) + differing(family)
            for run in family:
                words = _words(run.settings, keys)
                named = len(algorithms) > 1 or not words
                labels[run.folder] = " ".join([str(run.settings["algo.name"])] * named + words)
    return [labels[run.folder] for run in runs]


def _words(settings: dict[str, Any], keys: list[str]) -> list[str]:
    def follows_lr(key: str) -> bool:
        is_step_size = key in ("algo.alpha", "algo.beta") and "algo.lr" in keys
        return is_step_size and settings[key] == settings.get("algo.lr")

    def text(value: Any) -> str:
        if isinstance(value, str) and value.isprintable():
            return value
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)

    return [
        f"{key}={text(settings[key])}" for key in keys if key in settings and not follows_lr(key)
    ]


def _usual_threshold(env: str, runs: list[Scored]) -> float | None:
    goals = {run.settings.get("stop.at_return") for run in runs}
    if len(goals) == 1 and None not in goals:
        return goals.pop()
    from gymnasium import registry

    return registry[env].reward_threshold if env in registry else None


def _reaching(runs: list[Scored], threshold: float) -> Reaching:
    firsts = []
    for run in runs:
        tag = "eval/return" if run.settings.get("eval.episodes") else "train/return"
        curve = read_curves(run.folder, only=tag).get(tag, [])
        # Curves are stored in single precision.
        reached = (point for point in curve if point.value >= np.float32(threshold))
        first = next(reached, None)
        firsts.append((first.step, first.seconds) if first else (math.inf, math.inf))
    steps, seconds = zip(*firsts, strict=True)
    return Reaching(sum(map(math.isfinite, steps)), median(steps), median(seconds))
