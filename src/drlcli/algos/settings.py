"""The settings that algorithms share. Each derives its own from one of these."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from drlcli.base.fields import Count, Fraction, NonNegative, Number, Positive, Settings
from drlcli.base.user_code import absolute
from drlcli.experience.replay import ReplaySettings
from drlcli.experience.rewards import Treatment
from drlcli.maths.schedules import Schedule
from drlcli.nets.optimizer import Method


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

    def against_memory(self) -> str | None:
        """Why `net.memory` is refused, and what to do instead."""
        return f"{self.name} has no memory. Leave it out" if self.plays_go else None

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


class ReplayingSettings(ReplaySettings, AlgoSettings):
    gamma: Fraction
    """γ, the discount."""
    rewards: Literal["auto", "raw", "clipped"]
    """Learn from rewards as they are, or clipped to ±1. auto rescales very small or large ones."""

    def update_rows(self, envs: int) -> int:
        return self.batch_size

    def against_memory(self) -> str | None:
        return "hindsight changes what was remembered. Set algo.her=false" if self.her else None


class OffPolicySettings(ReplayingSettings):
    tau: Annotated[Fraction, Field(gt=0)]
    """τ: how far an averaged target network moves toward the learned one at each update."""


class TwinDelayedSettings(Settings):
    beta: Schedule
    """β, the step size of the policy network."""
    explore_noise: Schedule
    """Deviation of the noise on actions taken, in halves of each dimension's range."""
    target_noise: NonNegative
    """Deviation of the noise that smooths the target's action."""
    target_noise_clip: NonNegative
    """Where that noise is cut."""
    policy_delay: Count
    """Updates of the critics for each update of the policy, and of an averaged target network."""


class AsynchronousSettings(Settings):
    """An algorithm with these settings is run by several processes on shared weights."""

    workers: Annotated[Count, Field(le=1024)]
    """Processes that learn at once, each with env.num_envs environments of its own."""
