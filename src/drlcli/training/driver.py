"""What the loop asks of whatever it drives."""

from collections.abc import Callable
from typing import Any, Protocol

from torch import nn

from drlcli.training.evaluation import Score


class Evaluate(Protocol):
    is_cheap: bool

    def __call__(self, episodes: int, seed: int, on_progress: Callable[[], None]) -> Score: ...


class Learned(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def as_policy(self) -> dict[str, Any]:
        """What the policy file holds."""

    def evaluator(self) -> Evaluate: ...


class Driver(Protocol):
    """It can also export and restore its state."""

    @property
    def agent(self) -> Learned: ...

    @property
    def steps(self) -> int: ...

    def advance(self, progress: float) -> None:
        """Take some steps, and learn from them."""

    def check(self) -> None:
        """Raises `NotFinite` if a loss has been."""

    def drain(self) -> dict[str, float]:
        """Curves' values by tag, averaged since the last call."""

    def close(self) -> None: ...
