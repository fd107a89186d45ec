"""What AlphaGo's stages and AlphaZero share: their settings, and the gradient step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Protocol

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from drlcli.algos.algorithm import Tools
from drlcli.algos.settings import AlgoSettings
from drlcli.base.fields import Count, Fraction, NonNegative, Number
from drlcli.go.games import Examples
from drlcli.go.network import NetEvaluator, Network, Networks
from drlcli.go.selfplay import GameTerms
from drlcli.maths.schedules import Schedule
from drlcli.nets.distributions import masked
from drlcli.nets.optimizer import descend

One = Annotated[Number, Field(ge=1, le=1)]


class GoSettings(AlgoSettings):
    plays_go = True
    gamma: One
    """Go has no discount."""
    rewards: Literal["raw"]
    """1 for a win, −1 for a loss."""
    noise_hold: One
    """Each move is drawn anew."""
    beta: Schedule
    """β, the step size of the policy, and of the layers that it shares with the value head."""
    liberty_planes: bool
    """Beside the 17 planes, show the network which stones have 1, 2 or 3 liberties."""
    batch_size: Annotated[Count, Field(le=65_536)]
    """Positions in each update."""
    value_coef: NonNegative
    """Weight of the value loss, the cross-entropy of the result."""
    owner_coef: NonNegative
    """Weight of predicting whose each point will be, which helps the value along."""
    mixing: Fraction
    """λ, with which the saved player values a leaf as (1 − λ)v + λr."""
    opponent_simulations: Annotated[Count, Field(le=100_000)]
    """Evaluation plays the bare policy against a search with this many random playouts a move."""


@dataclass(kw_only=True)
class GoSetup(Tools):
    networks: Networks
    terms: GameTerms
    total_steps: int

    def evaluator(self, network: Network) -> NetEvaluator:
        return NetEvaluator(network, None, self.runtime)


class GoAlgorithm(Protocol):
    """Built as `GoAlgorithm(settings, setup)`."""

    Settings: ClassVar[type[GoSettings]]
    saved: tuple[str, ...]

    def check_inputs(self) -> None:
        """Called before a run's first step, and before its folder is made."""

    def advance(self, steps: int) -> int:
        """Learns from some more positions, after the `steps` so far. Returns how many."""


class Trainer:
    """Steps one network down its policy loss, its value loss and its ownership loss."""

    saved = ("body", "head")

    def __init__(
        self,
        network: Network,
        setup: GoSetup,
        policy_loss: Callable[..., Tensor] | None,
        beta: Tensor,
        alpha: Tensor,
        value_coef: Tensor | float,
    ) -> None:
        """`policy_loss` takes log π, the examples' `target`, and whatever else `learn` is given."""
        self._network, self._setup, self._policy_loss = network, setup, policy_loss
        self._beta, self._alpha, self._value_coef = beta, alpha, value_coef
        named = list(network.named_parameters())
        self.body, self.head = (
            setup.optimizer(w for name, w in named if name.startswith("value") == in_head)
            for in_head in (False, True)
        )
        self._update = setup.update(self.step)

    def step(self, batch: Examples[Tensor], *extras: Tensor) -> dict[str, Tensor]:
        output = self._network.forward(batch.planes)
        known, outcome = (batch.outcome == batch.outcome).float(), batch.outcome.nan_to_num()
        value_loss = (known * _cross_entropy(output.win_logit, outcome)).mean()
        owner_loss = _cross_entropy(output.owner_logits, batch.owner).mean()
        loss = self._value_coef * value_loss + self._setup.dials.owner_coef * owner_loss
        metrics = {"value_loss": value_loss, "owner_loss": owner_loss}
        if self._policy_loss:
            log_probs = masked(output.logits, batch.sensible).log_softmax(1)
            metrics["policy_loss"] = self._policy_loss(log_probs, batch.target, *extras)
            metrics["entropy"] = -(log_probs.exp() * log_probs).sum(1).mean()
            loss = loss + metrics["policy_loss"]
        metrics["grad_norm"] = descend(loss, (self.body, self._beta), (self.head, self._alpha))
        with torch.no_grad():
            errors = known * (output.value - outcome).square()
            return metrics | {"value_error": errors.sum() / known.sum().clamp(min=1)}

    def learn(self, examples: Examples[np.ndarray], *extras: np.ndarray) -> None:
        self._update(examples, *extras)


def _cross_entropy(logit: Tensor, result: Tensor) -> Tensor:
    """`result` is from −1 to 1."""
    return binary_cross_entropy_with_logits(logit, (1 + result) / 2, reduction="none")


def move_cross_entropy(log_probs: Tensor, target: Tensor) -> Tensor:
    return -(target * log_probs).sum(1).mean()


def batches(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of shuffled indices. A few are used twice, so that every batch is whole."""
    return np.resize(rng.permutation(count), (-(-count // size), size))
