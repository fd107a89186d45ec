"""What the learner makes of rewards. Logged returns and scores are always in raw rewards."""

from typing import Literal

import numpy as np

from drlcli.base import ranks
from drlcli.maths.returns import running_returns
from drlcli.nets.mirror import Mirror
from drlcli.nets.model import Model

type Treatment = Literal["raw", "clipped", "scaled"]


class Rewards:
    """`scaled` divides by the root mean square of the discounted return, so values are near 1.

    The usual standard deviation is 0 when every return is the same, and the scale then explodes.
    """

    saved = ("so_far", "moments")

    def __init__(self, treatment: Treatment, model: Model, gamma: float, envs: int) -> None:
        self._treatment, self._gamma = treatment, gamma
        self._value_scale = Mirror(model.value_scale)
        self.so_far = np.zeros(envs)
        self.moments = np.zeros(2)
        """How many returns have been seen, and the sum of their squares."""

    def transform(self, reward: np.ndarray, age: np.ndarray) -> None:
        if self._treatment == "clipped":
            reward.clip(-1, 1, out=reward)
        elif self._treatment == "scaled":
            returns = running_returns(reward, age == 0, self._gamma, self.so_far)[age >= 0]
            returns = ranks.joined(returns)
            self.moments += returns.size, np.square(returns).sum()
            reward /= self.publish()

    def publish(self) -> float:
        """Tells the model the current scale, so that it can undo it."""
        count, squares = self.moments.tolist()
        scale: float = (squares / count) ** 0.5 if squares and self._treatment == "scaled" else 1.0
        self._value_scale.array[...] = scale
        self._value_scale.push()
        return scale
