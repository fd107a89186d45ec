"""What every algorithm is given, and what it has to provide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Protocol

import numpy as np
from pydantic import AfterValidator, Field

from drlcli.base.fields import Count, Fraction, Number, Positive, Settings
from drlcli.base.user_code import absolute
from drlcli.envs.actions import Actions
from drlcli.experience.collector import Collector
from drlcli.experience.replay import ReplaySettings
from drlcli.experience.rewards import Treatment
from drlcli.experience.source import Source
from drlcli.maths.schedules import Schedule
from drlcli.nets.compiling import Runtime
from drlcli.nets.dials import Dials
from drlcli.nets.metrics import Metrics
from drlcli.nets.model import Design, Model
from drlcli.nets.optimizer import Method, Optimizer, Weights
from drlcli.nets.update import StepFunction, Update


class AlgoSettings(Settings):
    plays_go: ClassVar[bool] = False
    distributes: ClassVar[bool] = False
    name: str
    """What the run is called in folders and tables."""
    target: Annotated[str, AfterValidator(absolute)] = Field(alias="_target_")
    """The algorithm's class. Name one of your own as path/to/file.py:Class."""
    gamma: Fraction
    """γ, the discount."""
    lr: Schedule
    """Sets the step sizes α and β together."""
    alpha: Schedule
    """α, the step size of the value or Q network."""
    optimizer: Method
    """sgd is the plain step of the equations. muon is Adam with orthogonal steps for matrices."""
    max_grad_norm: Positive | None
    """Each network's gradient is scaled down to this norm. null is off."""
    rewards: Treatment
    """What is done to rewards before they are learned from."""
    noise_hold: Annotated[Number, Field(ge=1)]
    """Mean steps for which exploration noise is kept. Above 1 it is correlated in time."""

    def update_rows(self, envs: int) -> int:
        """About how many steps each update learns from: `threads=auto` decides by it."""
        return 1

    def dial_values(self) -> dict[str, object]:
        """The real numbers and schedules among these become `Dials`, and schedules are logged."""
        return {name: value for name, value in self if name != "lr"}


class PolicyGradientSettings(AlgoSettings):
    beta: Schedule
    """β, the step size of the policy network, and of layers that both networks share."""
    entropy_coef: Schedule
    """Weight of the entropy bonus."""
    rewards: Literal["raw", "clipped", "scaled"]
    """Learn from rewards as they are, clipped to ±1, or scaled so that returns are near 1."""


class RolloutSettings(PolicyGradientSettings):
    rollout_steps: Count
    """Steps of each environment from one update to the next."""

    def update_rows(self, envs: int) -> int:
        return self.rollout_steps * envs


class OffPolicySettings(ReplaySettings, AlgoSettings):
    gamma: Fraction
    """γ, the discount."""
    rewards: Literal["auto", "raw", "clipped"]
    """Learn from rewards as they are, or clipped to ±1. auto rescales very small or large ones."""
    tau: Annotated[Fraction, Field(gt=0)]
    """τ: how far an averaged target network moves toward the learned one at each update."""

    def update_rows(self, envs: int) -> int:
        return self.batch_size


class AsynchronousSettings(Settings):
    """An algorithm with these settings is run by several processes on shared weights."""

    workers: Annotated[Count, Field(le=1024)]
    """Processes that learn at once, each with env.num_envs environments of its own."""


@dataclass
class Tools:
    settings: AlgoSettings
    runtime: Runtime
    seed: int

    def __post_init__(self) -> None:
        self.metrics = Metrics()
        self.dials = Dials(self.settings.dial_values(), self.runtime.device)
        self.rng = np.random.default_rng(self.seed)

    def optimizer(self, weights: Weights) -> Optimizer:
        limit = None if self.settings.max_grad_norm is None else self.dials.max_grad_norm
        return Optimizer(weights, self.settings.optimizer, limit)

    def update(self, step: StepFunction) -> Update:
        """`step`, callable on numpy batches, and compiled if the run is."""
        self.metrics.updates.append(Update(step, self.runtime))
        return self.metrics.updates[-1]


@dataclass
class Setup(Tools):
    actions: Actions
    model: Callable[[Design], Model]
    """Builds the networks, initialised and on the device."""


class Algorithm(Protocol):
    """Built as `Algorithm(settings, setup)`."""

    Settings: ClassVar[type[AlgoSettings]]
    saved: tuple[str, ...]
    """The attributes that change as it learns. Those of `Setup`, and the model, need no naming."""
    model: Model

    def source(self, collector: Collector) -> Source: ...

    def learn(self, batch: Any, steps: int) -> None:
        """`steps` is how many environment steps the run has taken."""
