"""Joining the curves of learners that run in several processes."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np


class Report(NamedTuple):
    steps: int
    episodes: float
    curves: dict[str, float]


class MeanMetrics:
    def __init__(self) -> None:
        self._totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, report: Report) -> None:
        for tag, value in report.curves.items():
            of_episodes = tag in ("train/return", "train/episode_length")
            weight = report.episodes if of_episodes else report.steps
            self._totals[tag] += value * weight, weight

    def drain(self) -> dict[str, float]:
        means = {tag: float(total / weight) for tag, (total, weight) in self._totals.items()}
        self._totals.clear()
        return means
