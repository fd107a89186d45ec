"""Soft actor-critic, with a tuned temperature (Haarnoja et al. 2018)."""

import numpy as np
import torch
from torch import Tensor

from drlcli.algos.setup import OffPolicySettings, Setup
from drlcli.base.fields import NonNegative, Number
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Replay
from drlcli.experience.ring import Transitions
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
    target_entropy: Number
    """For each dimension of the action."""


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
        return Replay(collector, self.settings, Linear(1.0, 1.0), self.setup.seed)

    def step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        model, dials = self.model, self.dials
        seen, seen_next = model.see(batch.obs), model.see(batch.next_obs)
        with torch.no_grad():
            temperature = dials.temperature * self.log_factor.exp()
            next_action, next_log_prob = model.gaussian(seen_next).squashed_sample(noise[0])
            soft_value = self.target.q(seen_next, next_action).amin(0) - temperature * next_log_prob
        delta = model.q(seen, batch.action) - td_target(batch.reward, batch.discount, soft_value)
        value_loss = half_square(delta).mean(1).sum()
        critic_norm = descend(value_loss, (self.critic, dials.alpha))

        action, log_prob = model.gaussian(seen).squashed_sample(noise[1])
        policy_loss = (temperature * log_prob - torch.minimum(*model.q(seen, action))).mean()
        actor_norm = descend(policy_loss, (self.actor, dials.beta))

        entropy = -log_prob.detach().mean()
        if self.settings.tune_temperature:
            surplus = entropy - dials.target_entropy * action.shape[1]
            descend(self.log_factor * surplus, (self.tuner, dials.beta))
        self.target.w.follow(model.w, dials.tau)
        return {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "td_error": delta.abs().mean(),
            "entropy": entropy,
            "temperature": temperature,
            "grad_norm": torch.hypot(actor_norm, critic_norm),
        }

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        self.update(batch, self.setup.rng.standard_normal((2, *batch.action.shape), np.float32))
