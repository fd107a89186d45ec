"""Soft actor-critic, with a tuned temperature (Haarnoja et al. 2018)."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from drlcli.algos.setup import OffPolicySettings, Setup
from drlcli.base.fields import NonNegative, Number
from drlcli.experience.collector import Collector
from drlcli.experience.replay import PathReplay, Replay
from drlcli.experience.ring import Paths, Transitions
from drlcli.maths.losses import half_square, td_target
from drlcli.maths.schedules import Linear, Schedule
from drlcli.nets.model import Design
from drlcli.nets.optimizer import Weights, descend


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


class SAC:
    Settings = SACSettings
    saved = ("actor", "critic", "tuner", "target", "log_factor")

    def __init__(self, settings: SACSettings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(Design("squashed", "action", critics=2))
        self.target = self.model.target_copy()
        self.actor, self.critic = setup.optimizer(self.model.theta), setup.optimizer(self.model.w)
        self.log_factor = torch.zeros((), device=setup.runtime.device, requires_grad=True)
        self.tuner = setup.optimizer(Weights([self.log_factor]))
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Replay:
        replay = PathReplay if self.settings.n_step > 1 else Replay
        return replay(collector, self.settings, Linear(1.0, 1.0), self.setup.seed)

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

    def entropy_between(self, paths: Paths[Tensor], noise: Tensor) -> Tensor:
        """Σ_k γ^k H(π(·|s_{t+k})) for 0 < k < n, each H from one draw of today's π."""
        seen = self.model.see(paths.between_obs.transpose(0, 1).flatten(0, 1))
        _, log_prob = self.model.gaussian(seen).squashed_sample(noise.flatten(0, 1))
        return -(paths.between_discount.T * log_prob.view(len(noise), -1)).sum(0)

    def step(self, batch: Transitions[Tensor] | Paths[Tensor], noise: Tensor) -> dict[str, Tensor]:
        model, dials = self.model, self.dials
        seen, seen_next = model.see(batch.obs), model.see(batch.next_obs)
        with torch.no_grad():
            temperature, reward = self.temperature(), batch.reward
            if isinstance(batch, Paths):
                reward = reward + temperature * self.entropy_between(batch, noise[2:])
            next_action, next_log_prob = model.gaussian(seen_next).squashed_sample(noise[0])
            soft_value = self.target.q(seen_next, next_action).amin(0) - temperature * next_log_prob
        delta = model.q(seen, batch.action) - td_target(reward, batch.discount, soft_value)
        value_loss = half_square(delta).mean(1).sum()
        critic_norm = descend(value_loss, (self.critic, dials.alpha))

        action, log_prob = model.gaussian(seen).squashed_sample(noise[1])
        policy_loss = (temperature * log_prob - torch.minimum(*model.q(seen, action))).mean()
        actor_norm = descend(policy_loss, (self.actor, dials.beta))

        entropy = -log_prob.detach().mean()
        if self.settings.tune_temperature:
            surplus = entropy - self.target_entropy(action.shape[1])
            descend(self.log_factor * surplus, (self.tuner, dials.beta))
        self.target.w.follow(model.w, dials.tau)
        unit = model.value_scale
        return {
            "policy_loss": policy_loss * unit,
            "value_loss": value_loss * unit.square(),
            "td_error": delta.abs().mean() * unit,
            "entropy": entropy,
            "temperature": temperature * unit,
            "grad_norm": torch.hypot(actor_norm, critic_norm),
        }

    def learn(self, batch: Transitions[np.ndarray] | Paths[np.ndarray], steps: int) -> None:
        draws = 1 + self.settings.n_step  # at s′, at s, and at each state between
        self.update(batch, self.setup.rng.standard_normal((draws, *batch.action.shape), np.float32))
