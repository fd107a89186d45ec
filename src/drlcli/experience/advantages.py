"""Turning on-policy steps into advantages and value targets."""

from typing import NamedTuple

import numpy as np

from drlcli.base import ranks
from drlcli.experience.collector import Steps
from drlcli.maths.returns import discounted_sums, standardized, td_residuals
from drlcli.nets.compiling import Runtime
from drlcli.nets.inference import Inference
from drlcli.nets.metrics import Metrics
from drlcli.nets.model import Model


class Judged[Array](NamedTuple):
    """Steps as rows, each with how much better than expected it turned out."""

    obs: Array
    action: Array
    old_outputs: Array
    advantage: Array
    value_target: Array


def with_standard_advantages(batch: Judged[np.ndarray]) -> Judged[np.ndarray]:
    """Standardised over the whole rollout, which may lie with several ranks."""
    return batch._replace(advantage=ranks.own_part(standardized(ranks.joined(batch.advantage))))


class Advantages:
    """Generalised advantage estimation. λ = 1 gives the return so far as it was seen, less V."""

    def __init__(
        self, model: Model, gamma: float, gae_lambda: float, metrics: Metrics, runtime: Runtime
    ) -> None:
        self._critic = Inference(model, model.critic, 1024, runtime.without_builds())
        self._gamma, self._lambda, self._metrics = gamma, gae_lambda, metrics
        self._scale = model.value_scale  # the TD error is logged in the environment's rewards

    def __call__(self, steps: Steps) -> Judged[np.ndarray]:
        obs, action, outputs = map(as_rows, (steps.obs, steps.action, steps.outputs))
        self._critic.refresh()
        value = self._value(obs).reshape(steps.reward.shape)
        # V(s′) is the next row's V(s), except where no such row follows.
        next_value, cut = np.empty_like(value), steps.truncated.copy()
        next_value[:-1], cut[-1] = value[1:], True
        next_value[cut] = self._value(steps.next_obs[cut])

        residual = td_residuals(steps.reward, steps.terminated, value, next_value, self._gamma)
        ended = steps.terminated | steps.truncated
        advantage = discounted_sums(residual, ended, self._gamma * self._lambda).ravel()
        target = advantage + value.ravel()
        self._metrics.note(td_error=self._scale.item() * np.abs(residual).sum() / residual.size)
        if spread := _variance(target):
            self._metrics.note(explained_variance=1 - _variance(advantage) / spread)
        return Judged(obs, action, outputs, advantage, target)

    def _value(self, rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), 1), np.float32)
        self._critic(rows, values)
        return values[:, 0]


def as_rows(column: np.ndarray) -> np.ndarray:
    return column.reshape(-1, *column.shape[2:])


def _variance(values: np.ndarray) -> float:
    return (
        float(np.square(values - values.sum() / values.size, dtype=np.float64).sum()) / values.size
    )
