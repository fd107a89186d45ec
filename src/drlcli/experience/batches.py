"""On-policy batches: steps as rows, or for a model with memory as sequences."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from drlcli.base import ranks
from drlcli.experience.steps import Steps, as_rows
from drlcli.maths.returns import standardized
from drlcli.nets.columns import without_carries
from drlcli.nets.memory import Sequences


class OnPolicyBatch[Array](NamedTuple):
    """Steps as rows, each with how much better than expected it turned out."""

    obs: Array
    action: Array
    advantage: Array
    value_target: Array
    extras: Any
    """What `act` added, by name."""

    @classmethod
    def of(
        cls, steps: Steps, advantage: np.ndarray, value_target: np.ndarray
    ) -> OnPolicyBatch[np.ndarray]:
        obs, action, extras = map(as_rows, (steps.obs, steps.action, steps.extras))
        return OnPolicyBatch(obs, action, advantage, value_target, extras)


class OnPolicySequences[Array](NamedTuple):
    """The same columns as [sequences, time, ...], so that a minibatch is of whole sequences."""

    obs: Array
    action: Array
    advantage: Array
    value_target: Array
    extras: Any
    first: Array
    carry: Array

    @classmethod
    def of(
        cls, batch: OnPolicyBatch[np.ndarray], rows: np.ndarray
    ) -> OnPolicySequences[np.ndarray]:
        """`rows` is [sequences, time]."""
        obs, action, advantage, value_target = (column[rows] for column in batch[:4])
        extras, carry = (
            np.empty(rows.shape, without_carries(batch.extras.dtype)),
            batch.extras["carry"],
        )
        for name in extras.dtype.names or ():
            extras[name] = batch.extras[name][rows]
        first = ~carry.any(1)  # a carry is 0 when an episode starts
        return OnPolicySequences(
            obs, action, advantage, value_target, extras, first[rows], carry[rows[:, 0]]
        )

    def as_rows(self: Any) -> OnPolicyBatch[Any]:
        def rows(column: Tensor) -> Tensor:
            return column.transpose(0, 1).flatten(0, 1)

        obs, action, first = (
            column.transpose(0, 1) for column in (self.obs, self.action, self.first)
        )
        return OnPolicyBatch(
            Sequences(obs, action, first, self.carry),
            rows(self.action),
            rows(self.advantage),
            rows(self.value_target),
            {name: rows(column) for name, column in self.extras.items()},
        )


type AnyBatch = OnPolicyBatch[np.ndarray] | OnPolicySequences[np.ndarray]


def sequence_rows(steps: int, envs: int, longest: int) -> np.ndarray:
    """Cuts a rollout into equal sequences. If they do not divide it, the last overlaps a little."""
    pieces = math.ceil(steps / longest)
    length = math.ceil(steps / pieces)
    times = np.minimum(np.arange(pieces) * length, steps - length)[:, None] + np.arange(length)
    return (times[:, None] * envs + np.arange(envs)[:, None]).reshape(-1, length)


def with_standard_advantages(batch: AnyBatch) -> AnyBatch:
    """Standardised over the whole rollout, which may lie with several ranks."""
    return batch._replace(advantage=ranks.own_part(standardized(ranks.joined(batch.advantage))))
