"""Advantage actor-critic (Mnih et al. 2016): environments in step, or asynchronous workers."""

from torch import Tensor

from drlcli.algos.algorithm import Setup
from drlcli.algos.policy_gradient import StochasticModel
from drlcli.algos.settings import AsynchronousSettings, RolloutSettings
from drlcli.base.fields import Fraction, NonNegative
from drlcli.experience.advantages import Advantages
from drlcli.experience.batches import OnPolicyBatch, with_standard_advantages
from drlcli.experience.collector import Collector
from drlcli.experience.rollouts import Rollouts
from drlcli.experience.steps import Steps
from drlcli.maths.losses import half_square, score_function
from drlcli.nets.optimizer import descend


class A2CSettings(RolloutSettings):
    distributes = True
    gae_lambda: Fraction
    """λ of generalised advantage estimation. 1 gives the n-step return."""
    normalize_advantages: bool
    """Standardise the advantages of each rollout."""
    value_coef: NonNegative
    """Weight of the value loss ½δ². It matters where the networks share layers."""


class A2C:
    Settings: type[A2CSettings] = A2CSettings
    Model = StochasticModel

    def __init__(self, settings: A2CSettings, setup: Setup) -> None:
        self.settings, self.dials = settings, setup.dials
        self.model = setup.model(self.Model)
        self.actor_optimizer = setup.optimizer(self.model.theta())
        self.critic_optimizer = setup.optimizer(self.model.w())
        self.advantages = Advantages(
            self.model, settings.gamma, settings.gae_lambda, setup.metrics, setup.runtime
        )
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Rollouts:
        return Rollouts(collector, self.settings.rollout_steps)

    def loss(self, batch: OnPolicyBatch[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        dials = self.dials
        policy, value = self.model.policy_and_value(self.model.preprocess(batch.obs))
        policy_loss = score_function(policy.log_prob(batch.action), batch.advantage).mean()
        value_loss = half_square(value - batch.value_target).mean()
        entropy = policy.entropy().mean()
        loss = policy_loss + dials.value_coef * value_loss - dials.entropy_coef * entropy
        return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}

    def step(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch)
        steps = (self.actor_optimizer, self.dials.beta), (self.critic_optimizer, self.dials.alpha)
        return metrics | {"grad_norm": descend(loss, *steps)}

    def learn(self, rollout: Steps, steps: int) -> None:
        batch = self.advantages(rollout)
        if self.settings.normalize_advantages:
            batch = with_standard_advantages(batch)
        self.update(batch)


class A3CSettings(AsynchronousSettings, A2CSettings):
    distributes = False


class A3C(A2C):
    """The same step, which `training/asynchronous.py` runs in each worker."""

    Settings = A3CSettings
