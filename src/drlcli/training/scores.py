"""What came of an evaluation's episodes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from drlcli.envs.answers import missing_metric
from drlcli.envs.figures import mean_figure
from drlcli.runs.criterion import RETURN, Criterion


@dataclass(frozen=True)
class Score:
    returns: np.ndarray
    steps: int
    cut: int = 0
    """How many of the episodes had not ended at the cap."""
    sampled: bool = False
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """Each episode's `length`, and whether it `terminated` or was `cut`."""
    info: dict[str, np.ndarray] = field(default_factory=dict)
    """Figures from each episode's last step. NaN where `info` lacked one."""
    criterion: Criterion = field(default_factory=Criterion)

    def by(self, criterion: Criterion) -> Score:
        """The same episodes, scored so. To leave out those without the metric would flatter it."""
        for key in criterion.info_keys:
            if key not in self.info or not np.isfinite(self.info[key]).all():
                raise missing_metric(key)
        return replace(self, criterion=criterion)

    @property
    def values(self) -> np.ndarray:
        """Each episode's score."""
        return self.returns if self.criterion.metric == RETURN else self.info[self.criterion.metric]

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def std(self) -> float:
        return float(self.values.std())

    @property
    def standard_error(self) -> float:
        return standard_error(self.values)

    def lead_over(self, other: Score) -> float:
        return self.criterion.sign * (self.mean - other.mean)

    def joined(self, other: Score) -> Score:
        def both(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, np.ndarray]:
            return {key: np.concatenate([ours[key], theirs[key]]) for key in ours}

        return replace(
            self,
            returns=np.concatenate([self.returns, other.returns]),
            steps=self.steps + other.steps,
            cut=self.cut + other.cut,
            columns=both(self.columns, other.columns),
            info=both(self.info, other.info),
        )

    def means(self) -> dict[str, float]:
        """Of the return, and of each figure that an episode gave."""
        known = {key: values[np.isfinite(values)] for key, values in self.info.items()}
        means = {
            key: float(mean_figure(given.sum(), len(given), (given == 1).sum(), len(self.returns)))
            for key, given in known.items()
            if len(given)
        }
        return means | {RETURN: float(self.returns.mean())}

    def rows(self) -> Iterator[dict[str, Any]]:
        """One for each episode."""
        own = {"episode": np.arange(len(self.returns)), RETURN: self.returns, **self.columns}
        table = own | {f"info/{key}" if key in own else key: self.info[key] for key in self.info}
        for row in zip(*(column.tolist() for column in table.values()), strict=True):
            yield dict(zip(table, row, strict=True))

    def as_result(self) -> dict[str, Any]:
        """A final score's part of `result.json`."""
        return {
            "eval_score": self.mean,
            "eval_score_std": self.std,
            "eval_return": float(self.returns.mean()),
            "eval_return_std": float(self.returns.std()),
            "eval_actions": "sampled" if self.sampled else "greedy",
            "eval_episodes_cut": self.cut,
        }

    def interval(self) -> tuple[float, float] | None:
        """Where the mean lies, with 95% confidence. One episode gives none."""
        count = len(self.values)
        if count < 2:
            return None
        if self.criterion.metric != RETURN and np.isin(self.values, (0, 1)).all():
            return _wilson_interval(self.mean, count)
        margin = _student_quantile(count - 1) * self.standard_error
        return self.mean - margin, self.mean + margin


def standard_error(values: np.ndarray) -> float:
    return float(values.std()) / math.sqrt(max(len(values) - 1, 1))


_Z = 1.959963984540054
"""The normal distribution's 97.5% quantile."""


def _wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """Unlike Student's, it keeps its width when every episode has succeeded."""
    pull = _Z**2 / count
    centre, margin = rate + pull / 2, math.sqrt(pull * (rate * (1 - rate) + pull / 4))
    return max((centre - margin) / (1 + pull), 0.0), min((centre + margin) / (1 + pull), 1.0)


def _student_quantile(freedom: int) -> float:
    """At 97.5%, to three digits. From four degrees of freedom on, by Fisher's series in 1/ν."""
    if freedom < 4:
        return (12.706, 4.303, 3.182)[freedom - 1]
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
