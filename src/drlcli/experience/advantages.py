"""Turning on-policy steps into advantages and value targets."""

import numpy as np
from torch import Tensor

from drlcli.experience.batches import AnyBatch, OnPolicyBatch, OnPolicySequences, sequence_rows
from drlcli.experience.steps import Steps
from drlcli.maths.returns import discounted_sums, td_residuals
from drlcli.nets.compiling import Runtime
from drlcli.nets.inference import Inference
from drlcli.nets.metrics import Metrics
from drlcli.nets.model import Model


class Advantages:
    """Generalised advantage estimation. λ = 1 gives the return so far as it was seen, less V.

    V(s) is the extra "value" that the model gave as it acted.
    """

    saved = ()

    def __init__(
        self, model: Model, gamma: float, gae_lambda: float, metrics: Metrics, runtime: Runtime
    ) -> None:
        self._model, self._runtime, self._metrics = model, runtime, metrics
        self._gamma, self._lambda = gamma, gae_lambda
        self._critic: Inference | None = None

    def __call__(self, steps: Steps) -> AnyBatch:
        """For a model with memory, in sequences."""
        batch, net = self.for_each_step(steps), self._model.net
        if not net.memory:
            return batch
        length, envs = steps.age.shape
        return OnPolicySequences.of(batch, sequence_rows(length, envs, net.memory_steps))

    def for_each_step(self, steps: Steps) -> OnPolicyBatch[np.ndarray]:
        value = steps.extras["value"]
        self._critic = self._critic or Inference(self._value, self._runtime, value.shape[1])
        # V(s′) is the next row's V(s), except where no such row follows.
        next_value, cut = np.empty_like(value), steps.truncated.copy()
        next_value[:-1], cut[-1] = value[1:], True
        next_value[cut] = self._critic(steps.next_obs[cut], steps.extras["next_carry"][cut])

        residual = td_residuals(steps.reward, steps.terminated, value, next_value, self._gamma)
        advantage = discounted_sums(residual, steps.ended, self._gamma * self._lambda).ravel()
        target = advantage + value.ravel()
        unit = self._model.value_scale.item()  # the TD error is logged in the environment's rewards
        self._metrics.note(td_error=unit * np.abs(residual).sum() / residual.size)
        if spread := _variance(target):
            self._metrics.note(explained_variance=1 - _variance(advantage) / spread)
        return OnPolicyBatch.of(steps, advantage, target)

    def _value(self, rows: Tensor, carry: Tensor) -> Tensor:
        model = self._model
        return model.value(model.after(carry, model.preprocess(rows)), carry)


def _variance(values: np.ndarray) -> float:
    return (
        float(np.square(values - values.sum() / values.size, dtype=np.float64).sum()) / values.size
    )
