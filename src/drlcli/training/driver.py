"""What the loop asks of whatever it drives."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from torch import nn

from drlcli.training.scores import Score


class Evaluate(Protocol):
    is_cheap: bool
    can_sample: bool
    interrupted: str
    """Why its environments could not be restored, if they could not."""

    def __call__(
        self, episodes: int, seed: int, on_progress: Callable[[], None], sampled: bool
    ) -> Score: ...

    def settle(self) -> None:
        """An evaluation is complete, and may count in the next checkpoint."""


class Learned(Protocol):
    interrupted: str
    """Why a restore had to begin fresh episodes, if it did."""
    findings: dict[str, Any]
    """What it adds to `result.json`."""
    inputs: list[str | None]
    """Fingerprints of what no setting or code tells: the data, and the weights it began with."""

    @property
    def model(self) -> nn.Module: ...

    def as_policy(self) -> dict[str, Any]:
        """What the policy file holds."""

    def acting_as(self, policy: dict[str, Any]) -> AbstractContextManager[None]:
        """Within it, the model has the weights of a policy file."""

    def evaluator(self) -> Evaluate: ...


class Driver(Protocol):
    """It can also export and restore its state."""

    calls_users_code: bool
    """Whether `advance` may, other than through a compiled function."""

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

    def call_envs(self, call: str) -> list[str]:
        """As `Envs.call`, of all the environments that it trains in."""

    def close(self) -> None: ...
