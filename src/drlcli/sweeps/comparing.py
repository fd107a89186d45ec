"""Grouping runs by the settings that differ, and ranking the groups."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from drlcli.runs.criterion import RETURN, Criterion
from drlcli.runs.events import Point, has_gap, last_step, read_curves
from drlcli.sweeps import statistics
from drlcli.sweeps.grouping import ground, identity, in_one_project, labels, split
from drlcli.sweeps.results import Apart, Scored

SEEDS_FOR_INTERVAL, SEEDS_TO_TELL = 3, 5


class Reaching(NamedTuple):
    """The medians count a seed that never got there as infinitely late."""

    seeds: int
    steps: float
    seconds: float
    of: int
    """How many seeds have their curve. The others are left out."""


class Group(NamedTuple):
    label: str
    runs: list[Scored]
    score: float
    interval: tuple[float, float] | None
    reaching: Reaching | None
    beaten: float | None
    """The probability that a run of the best group beats one of this. None for the best."""
    verdict: str

    @property
    def episodes_cut(self) -> int:
        return sum(run.result.eval_episodes_cut or 0 for run in self.runs)

    @property
    def seeds_sampled(self) -> int:
        return sum(run.result.eval_actions == "sampled" for run in self.runs)


class Ranking(NamedTuple):
    """Scores in different environments, or by different metrics, are never ranked together."""

    env: str
    criterion: Criterion
    threshold: float | None
    groups: list[Group]
    without_curves: list[Path]
    """Their scores count, but it is not known when they reached the threshold."""


class Comparison(NamedTuple):
    tables: list[Ranking]
    apart: list[Apart]


def compare(
    runs: Sequence[Scored | Apart],
    threshold: float | None = None,
    names: Mapping[Path, str] | None = None,
) -> Comparison:
    """A group is labelled by its settings, unless `names` has a name for its runs."""
    apart = [run for run in runs if isinstance(run, Apart)]
    scored: dict[str, Scored] = {}
    for run in in_one_project(run for run in runs if isinstance(run, Scored)):
        # A repeat has the same score, and would pass for one more seed.
        first = scored.setdefault(f"{identity(run)} {run.settings['seed']}", run)
        if first is not run:
            apart.append(
                Apart(run.folder, "repeated", f"same settings, code and seed as {first.folder}")
            )
    by_env = split(scored.values(), lambda run: (ground(run), run.criterion))
    return Comparison([_table(each, threshold, names or {}) for each in by_env], apart)


def _table(runs: list[Scored], threshold: float | None, names: Mapping[Path, str]) -> Ranking:
    env, criterion = ground(runs[0]), runs[0].criterion
    threshold = _usual_threshold(env, runs) if threshold is None else threshold
    parts = split(runs, identity)
    scores = [np.array([run.score for run in part]) for part in parts]
    means = [float(statistics.interquartile_mean(each)) for each in scores]
    merits = [criterion.sign * each for each in scores]
    firsts = {} if threshold is None else {run.folder: _first(run, threshold) for run in runs}
    reached = [_reaching([firsts.get(run.folder) for run in part]) for part in parts]
    soonest = [each.steps if each else math.inf for each in reached]
    order = sorted(range(len(parts)), key=lambda i: (-criterion.sign * means[i], soonest[i]))
    labelled, best = labels([part[0] for part in parts], names), order[0]
    groups = [
        Group(
            labelled[i],
            parts[i],
            means[i],
            statistics.bootstrap_interval(scores[i])
            if len(scores[i]) >= SEEDS_FOR_INTERVAL
            else None,
            reached[i],
            None if i == best else statistics.probability_of_beating(merits[best], merits[i]),
            "best" if i == best else _verdict(merits[best], merits[i], len(parts)),
        )
        for i in order
    ]
    return Ranking(
        env, criterion, threshold, groups, [run for run in firsts if firsts[run] is None]
    )


def _verdict(best: np.ndarray, other: np.ndarray, groups: int) -> str:
    if min(len(best), len(other)) < SEEDS_TO_TELL:
        return "too few seeds"
    if statistics.rank_test(best, other) < _level(groups):
        return "worse" if statistics.probability_of_beating(best, other) > 0.5 else "cannot tell"
    return "cannot tell" if _could_tell(len(best), len(other), groups) else "too few seeds"


def _level(groups: int) -> float:
    """The best was picked after looking, so in effect every pair was tested."""
    return 0.05 / max(math.comb(groups, 2), 1)


def _could_tell(ours: int, theirs: int, groups: int) -> bool:
    """Whether the test would pass if each of our runs beat each of theirs."""
    return statistics.rank_test(np.arange(ours) + theirs, np.arange(theirs)) < _level(groups)


def seeds_to_tell(groups: int) -> int:
    """The fewest in each group that can give a verdict."""
    return next(n for n in itertools.count(SEEDS_TO_TELL) if _could_tell(n, n, groups))


def _usual_threshold(env: str, runs: list[Scored]) -> float | None:
    goals = {run.settings.get("stop.at_return") for run in runs}
    if len(goals) == 1 and None not in goals:
        return goals.pop()
    if runs[0].criterion != Criterion():
        return None
    from gymnasium import registry

    return registry[env].reward_threshold if env in registry else None


def whole_curve(run: Scored, tag: str) -> list[Point] | None:
    """None if event files are missing or cut short."""
    logged = last_step(run.folder)
    if not logged or logged < run.result.steps or has_gap(run.folder):
        return None
    return read_curves(run.folder, only=tag).get(tag, [])


def _first(run: Scored, threshold: float) -> tuple[float, float] | None:
    """The step and the second at which it reached the threshold, if that is known."""
    metric = run.criterion.metric
    in_training = "train/return" if metric == RETURN else f"info/{metric}"
    tag = f"eval/{metric}" if run.settings.get("eval.episodes") else in_training
    if not (curve := whole_curve(run, tag)):
        return None
    # Curves are stored in single precision.
    goal = float(np.float32(threshold))
    first = next((point for point in curve if run.criterion.reaches(point.value, goal)), None)
    return (first.step, first.seconds) if first else (math.inf, math.inf)


def _reaching(firsts: list[tuple[float, float] | None]) -> Reaching | None:
    if not (known := [each for each in firsts if each]):
        return None
    steps, seconds = zip(*known, strict=True)
    return Reaching(sum(map(math.isfinite, steps)), median(steps), median(seconds), len(known))
