"""Soft actor-critic, with a tuned temperature (Haarnoja et al. 2018)."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from drlcli.algos.algorithm import Setup
from drlcli.algos.catalogue import require_bounded
from drlcli.algos.settings import OffPolicySettings
from drlcli.base.fields import NonNegative, Number
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Replay
from drlcli.experience.samplers import Transitions
from drlcli.maths.losses import half_square, td_target
from drlcli.maths.schedules import Schedule
from drlcli.nets.distributions import Gaussian
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Acted, Model, Noise
from drlcli.nets.networks import CriticKind, NetSpec
from drlcli.nets.optimizer import descend, polyak_update

LOG_STD_RANGE = -20.0, 2.0


class SACSettings(OffPolicySettings):
    beta: Schedule
    """β, the step size of the policy network and of the temperature."""
    temperature: NonNegative
    """The weight of entropy beside reward; its first value, if it is tuned."""
    tune_temperature: bool
    """Move the temperature so that the policy's entropy meets target_entropy."""
    target_entropy: Literal["auto"] | Number
    """Of the whole action. auto is minus its number of dimensions."""
    target_entropy_per_dimension: bool = True
    """Multiply a number given as target_entropy by the action's dimensions."""


class SquashedModel(Model):
    """π(a|s;θ) is the tanh of a Gaussian."""

    stochastic = True

    def __init__(self, spec: NetSpec, critic: CriticKind = "action", critics: int = 2) -> None:
        super().__init__(spec)
        require_bounded(spec.spaces.actions)
        self.critics = spec.critics(critic, critics)
        self.actor = spec.network(2 * spec.spaces.actions.continuous)

    def gaussian(self, obs: Obs) -> Gaussian:
        mean, log_std = self.actor(obs).chunk(2, dim=1)
        return Gaussian(mean, log_std.clamp(*LOG_STD_RANGE))

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        return self.gaussian(obs).sample(noise.scale * noise.normal).tanh(), carry, {}


class SAC:
    Settings = SACSettings
    Model = SquashedModel

    def __init__(self, settings: SACSettings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(self.Model)
        self.target = self.model.target_copy()
        self.actor_optimizer = setup.optimizer(self.model.actor.parameters())
        self.critic_optimizer = setup.optimizer(self.model.critics.parameters())
        self.log_factor = torch.zeros((), device=setup.runtime.device, requires_grad=True)
        self.temperature_optimizer = setup.optimizer([self.log_factor])
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Replay:
        return Replay(collector, self.settings, self.setup.seed, keeps_between=True)

    def temperature(self) -> Tensor:
        """In the critics' unit. A tuned one finds its own size; a fixed one is the user's."""
        if self.settings.tune_temperature:
            return self.dials.temperature * self.log_factor.exp()
        return self.dials.temperature / self.model.value_scale

    def target_entropy(self, dimensions: int) -> Tensor | int:
        if self.settings.target_entropy == "auto":
            return -dimensions
        per_dimension = self.settings.target_entropy_per_dimension
        return self.dials.target_entropy * (dimensions if per_dimension else 1)

    def entropy_between(self, batch: Transitions[Tensor], noise: Tensor) -> Tensor:
        """Σ_k γ^k H(π(·|s_{t+k})) for 0 < k < n, each H from one draw of today's π."""
        obs = self.model.preprocess(batch.between_obs)
        _, log_prob = self.model.gaussian(obs).squashed_sample(noise.flatten(0, 1))
        return -(batch.between_discount * log_prob.view(len(noise), -1)).sum(0)

    def critic_loss(self, batch: Transitions[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """And δ for each critic and row."""
        model = self.model
        with torch.no_grad():
            temperature, reward = self.temperature(), batch.reward
            if self.settings.n_step > 1:
                reward = reward + temperature * self.entropy_between(batch, noise[1:])
            next_obs = model.preprocess(batch.next_obs)
            next_action, next_log_prob = model.gaussian(next_obs).squashed_sample(noise[0])
            next_q = self.target.critics(next_obs, next_action).amin(0)
            soft_value = next_q - temperature * next_log_prob
        q = model.critics(model.preprocess(batch.obs), batch.action)
        delta = q - td_target(reward, batch.discount, soft_value)
        return half_square(delta).mean(1).sum(), delta

    def actor_loss(self, batch: Transitions[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """And the policy's entropy."""
        obs = self.model.preprocess(batch.obs)
        action, log_prob = self.model.gaussian(obs).squashed_sample(noise)
        q = self.model.critics(obs, action).amin(0)
        return (self.temperature().detach() * log_prob - q).mean(), -log_prob.detach().mean()

    def step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        dials, unit, temperature = self.dials, self.model.value_scale, self.temperature().detach()
        value_loss, delta = self.critic_loss(batch, noise[1:])
        critic_norm = descend(value_loss, (self.critic_optimizer, dials.alpha))
        policy_loss, entropy = self.actor_loss(batch, noise[0])
        actor_norm = descend(policy_loss, (self.actor_optimizer, dials.beta))
        if self.settings.tune_temperature:
            surplus = entropy - self.target_entropy(batch.action.shape[1])
            descend(self.log_factor * surplus, (self.temperature_optimizer, dials.beta))
        polyak_update(self.target.critics, self.model.critics, dials.tau)
        return {
            "policy_loss": policy_loss * unit,
            "value_loss": value_loss * unit.square(),
            "td_error": delta.abs().mean() * unit,
            "entropy": entropy,
            "temperature": temperature * unit,
            "grad_norm": torch.hypot(actor_norm, critic_norm),
        }

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        draws = 1 + self.settings.n_step  # at s, at s′, and at each state between
        self.update(batch, self.setup.rng.standard_normal((draws, *batch.action.shape), np.float32))
